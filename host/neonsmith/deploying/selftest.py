"""Holds a version's shared library, on the board, to the numpy reference."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np

from neonsmith.boards import Board
from neonsmith.boards.protocol import describe_end
from neonsmith.boards.shell import script
from neonsmith.boards.transfer import seconds_for
from neonsmith.checking.expectation import Expectation
from neonsmith.checking.inputs import default_inputs
from neonsmith.errors import BoardError, NeonsmithError, UsageError, about
from neonsmith.graph import Array, Graph, Tensor, TensorInfo, evaluate_all
from neonsmith.optimizer import OptimizedNetwork
from neonsmith.sizes.extents import cache_lengths
from neonsmith.spill import Spill
from neonsmith.toolchain.tensors import fitted_inputs, joined_inputs, read_outputs

Arrays = Mapping[str, Array]
_LIBRARY_FAILED = 1  # an exit status of device/selftest/call.c
_CANNOT_START = (126, 127)  # a shell's
_OUTPUT_BYTES_IN_MEMORY = 8 << 20
_ADVICE = " If the model is not meant for made-up inputs, give a real one with -i."


class SelfTestError(NeonsmithError):
    """A new version does not load or gives wrong results, and was not installed."""

    exit_status = 1


@dataclass(frozen=True)
class _Inference:
    subject: str  # the input, as a message names it
    inputs: Arrays
    expectation: Expectation


class SelfTest:
    """Known inputs and their answers. State carries from each to the next, so that its path is tested too."""

    def __init__(self, optimized: OptimizedNetwork, given: Arrays | None) -> None:
        self._advice = "" if given else _ADVICE
        self._infos: dict[str, TensorInfo] = {name: tensor.info for name, tensor in optimized.graph.outputs.items()}
        self._ports = {tensor.name: tensor.info for tensor in optimized.graph.inputs}
        self._halved = optimized.graph if optimized.options.fp16 else None  # otherwise it holds on to no weights
        self._inferences: list[_Inference] = []
        state: dict[Tensor, Array] = {}
        spill = Spill()
        try:
            for subject, inputs in _known_inputs(optimized, given):
                expectation = Expectation.of(optimized.network, optimized, inputs, state).moved_to(spill)
                if expectation.nan:
                    raise SelfTestError(
                        f"The model gives no answer for {subject}, so nothing changed. {expectation.nan}{self._advice}"
                    )
                self._inferences.append(_Inference(subject, spill.hold_all(inputs), expectation))
        except UsageError as error:
            if self._inferences and cache_lengths(optimized.graph):  # which take only what follows on, and fill up
                return
            raise UsageError(f"The self-test cannot run: {str(error).rstrip('.')}.{self._advice}") from None

    def run(self, board: Board, symbol: str, folder: str) -> None:
        """Load the library in a folder on the board, and raise an error unless it gives every answer."""
        with about("Cannot keep the self-test's outputs"), SpooledTemporaryFile(_OUTPUT_BYTES_IN_MEMORY) as stream:
            answers = self._outputs(board, symbol, folder, stream)
        self.judge(answers, board.name)

    def judge(self, answers: Iterable[Arrays], board_name: str) -> None:
        for index, (inference, outputs) in enumerate(zip(self._inferences, answers, strict=True)):
            for name, difference in inference.expectation.judge(outputs).outputs.items():
                if difference.wrong:
                    so_far = (earlier.inputs for earlier in self._inferences[: index + 1])
                    cause = _overflow(self._halved, so_far) if self._halved else ""
                    problem = f"For {inference.subject}, the output {name!r} is {difference}."
                    raise _failure(board_name, f"{problem}{cause}{self._advice}")

    def _outputs(self, board: Board, symbol: str, folder: str, stream: IO[bytes]) -> list[dict[str, Array]]:
        assert board.machine
        threads = board.default_threads or len(board.machine.big_cores)
        sent = b"".join(part for each in self._inferences for part in joined_inputs(self._ports, each.inputs.values()))
        size, count = sum(info.nbytes for info in self._infos.values()), len(self._inferences)
        limit = count * board.default_timeout + seconds_for(len(sent) + count * size)
        command = script("selftest", folder, board.machine.libc, symbol, threads, count)
        ended = board.execute(command, sent, timeout=limit, sink=stream)
        complaint = " ".join(ended.errors.split())
        if ended.status == _LIBRARY_FAILED:
            raise _failure(board.name, complaint)
        if ended.status in _CANNOT_START:
            raise _failure(
                board.name,
                f"A program that is linked as the library is does not start ({complaint}). "
                "If the board has neither glibc nor musl, name its own compiler with --toolchain.",
            )
        spill = Spill()
        stream.seek(0)
        with suppress(ValueError):
            answers = [spill.hold_all(read_outputs(self._infos, stream)) for _ in range(count)]
            if not ended.status and not stream.read(1):
                return answers
        raise BoardError(f"Nothing changed on {board.name}, since the new version's self-test {describe_end(ended)}")


def _known_inputs(optimized: OptimizedNetwork, given: Arrays | None) -> Iterator[tuple[str, Arrays]]:
    ports = {tensor.name: tensor.info for tensor in optimized.graph.inputs}
    if given:
        yield "the given input", fitted_inputs(ports, given)
        if optimized.graph.states:
            yield "the given input's second turn", fitted_inputs(ports, given)
    else:
        for name, inputs in default_inputs(optimized.network, optimized):
            yield f"the made-up input {name!r}", fitted_inputs(ports, inputs)


def _overflow(graph: Graph, inferences: Iterable[Arrays]) -> str:
    """Name the first layer that passes the range of half precision, if one does."""
    state: dict[Tensor, Array] = {}
    for inputs in inferences:
        values = evaluate_all(graph, inputs, state)
        for node in graph:
            if any(tensor.dtype == np.float16 and not np.isfinite(values[tensor]).all() for tensor in node.outputs):
                return f" The layer {node.name!r} overflows half precision. Exempt it with --keep-float32."
    return ""


def _failure(board_name: str, reason: str) -> SelfTestError:
    return SelfTestError(f"The new version failed its self-test on {board_name}, so nothing changed. {reason}")
