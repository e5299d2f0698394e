"""Checks of a program on a board."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from neonsmith.boards import Board
from neonsmith.checking.differences import Difference
from neonsmith.checking.expectation import Divergence, Expectation, Verdict, reference
from neonsmith.checking.inputs import default_inputs
from neonsmith.checking.nans import explain_nan, holds_nan, may_hide_nan
from neonsmith.checking.tolerances import Margins, shares
from neonsmith.errors import NeonsmithError
from neonsmith.graph import Array, Graph, Tensor, evaluate, evaluate_all
from neonsmith.network import Network
from neonsmith.toolchain import Program

Steps = Iterable[Mapping[str, Array]]  # the inputs of one inference after another. It can be gone through again


class NoAnswerError(NeonsmithError):
    """A model gave NaN, or an infinity that the float model does not."""

    exit_status = 1


def check(
    board: Board,
    program: Program,
    network: Network | Graph,
    inputs: Mapping[str, Array],
    outputs: Mapping[str, Array] | None = None,
    *,
    threads: int | None = None,
) -> Verdict:
    """Compare a first inference with that of `network`, with no rewrite but that to integer layers.

    Pass its `outputs` if it has run already.
    """
    outputs = board.run(program, inputs, threads=threads).outputs if outputs is None else outputs
    verdict = Expectation.of(network, program.optimized, inputs).judge(outputs)
    if verdict.passed or verdict.nan:
        return verdict
    return replace(verdict, divergence=first_divergence(board, program, inputs, threads=threads))


def check_defaults(
    board: Board, program: Program, network: Network, *, threads: int | None = None
) -> dict[str, Verdict]:
    """Return the verdict on each default input, up to the first that fails. State carries from one to the next."""
    verdicts: dict[str, Verdict] = {}
    state: dict[Tensor, Array] = {}
    with board.load(program, threads=threads) as running:
        for name, inputs in default_inputs(network, program.optimized):
            verdicts[name] = verdict = Expectation.of(network, program.optimized, inputs, state).judge(running(inputs))
            if not verdict.passed:
                break
    if not verdict.passed and not verdict.nan:
        verdicts[name] = replace(verdict, divergence=first_divergence(board, program, inputs, threads=threads))
    return verdicts


def first_divergence(
    board: Board,
    program: Program,
    inputs: Mapping[str, Array],
    *,
    earlier: Steps = (),
    threads: int | None = None,
) -> Divergence | None:
    """Return the first workload whose output leaves the rewritten graph's reference, or overflows half precision.

    The `earlier` inferences run first, to make the state.
    """
    graph = program.optimized.graph
    state: dict[Tensor, Array] = {}
    for before in earlier:
        evaluate(graph, before, state)
    expected, share_of = evaluate_all(graph, inputs, state), shares(program.optimized)
    margins = Margins(graph, expected)
    found: list[Divergence] = []

    def compare(index: int, tensor: Tensor, value: Array) -> None:
        workload = program.interface.workloads[index]
        if tensor.dtype == np.float16 and not np.isfinite(value).all():
            found.append(Divergence(workload, None))
        elif tensor in expected and not found:  # a backend's own tensors have no reference
            computed = tuple(map(slice, value.shape))
            for margin in (margins.least, margins.of):
                allowed = np.broadcast_to(margin(tensor, share_of.get(tensor, 0)), tensor.shape)[computed]
                difference = Difference.between(value, expected[tensor][computed], allowed, allow_nan=True)
                if not difference.wrong:
                    return
            found.append(Divergence(workload, difference))

    with board.session(program, threads=threads) as session:
        for before in earlier:
            session.run(before)
        session.run(inputs, observer=compare)
    return found[0] if found else None


def explain_non_finite(
    board: Board,
    program: Program,
    network: Network,
    inputs: Mapping[str, Array],
    outputs: Mapping[str, Array],
    *,
    inside: bool = True,
    allow_own_nan: bool = False,
    threads: int | None = None,
) -> str | None:
    """Say which layer made a NaN, or an infinity where the float model has none. Finite outputs cost next to nothing.

    With `inside`, it also looks for a NaN that would not show in them. `allow_own_nan` lets one by that the float model
    makes too.
    """
    suspect = [name for name, output in outputs.items() if not np.isfinite(output).all()]
    if not suspect and not (inside and may_hide_nan(network.graph)):
        return None
    graph, values = reference(network, inputs)
    if not allow_own_nan and (nan := explain_nan(graph, values)):
        return nan
    for name in suspect:
        output, expected = outputs[name], values[graph.outputs[name]]
        same = output.shape == expected.shape and (output == expected) | (np.isnan(output) & np.isnan(expected))
        if not (np.isfinite(output) | same).all():
            divergence = first_divergence(board, program, inputs, threads=threads)
            found = "NaN" if holds_nan(output) else "an infinity"
            return f"The output {name!r} holds {found} where the float model has none. {divergence or ''}".rstrip()
    return None
