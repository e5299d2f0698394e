"""What a program must give for one input, and the verdict on what it gave."""

from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from neonsmith.checking.answers import answer_differences
from neonsmith.checking.differences import Difference
from neonsmith.checking.nans import explain_nan
from neonsmith.checking.ties import Ties, outputs_after_steps
from neonsmith.checking.tipping import unsure_outputs, widened
from neonsmith.checking.tolerances import Margins, output_shares
from neonsmith.codegen import WorkloadInfo
from neonsmith.graph import Array, Graph, Tensor, evaluate_all
from neonsmith.graph import evaluate as evaluate_graph
from neonsmith.network import Network
from neonsmith.optimizer import OptimizedNetwork
from neonsmith.rewrites import with_integer_layers
from neonsmith.spill import Spill
from neonsmith.tasks.framing import decoder_of
from neonsmith.toolchain.tensors import fitted_inputs


@dataclass(frozen=True)
class Divergence:
    workload: WorkloadInfo
    difference: Difference | None  # none if it overflowed half precision

    def __str__(self) -> str:
        workload = self.workload
        subject = f"{workload.name!r} ({workload.backend}, {workload.kernel}; layers {', '.join(workload.layers)})"
        if self.difference:
            return f"The first workload that leaves the reference is {subject}: it is {self.difference}."
        return f"The first workload whose output is not finite is {subject}. Keep its layers in float32."


@dataclass(frozen=True)
class Verdict:
    outputs: Mapping[str, Difference]
    divergence: Divergence | None = None  # is looked for only if an output is wrong
    nan: str | None = None  # where the model itself makes NaN, if it does

    @property
    def passed(self) -> bool:
        return not self.nan and not any(difference.wrong for difference in self.outputs.values())

    def __str__(self) -> str:
        if self.nan:
            return self.nan
        lines = [f"The output {name!r} is {difference}." for name, difference in self.outputs.items()]
        if not self.passed:
            blame = "Each workload follows the rewritten graph, so the difference comes from a rewrite or adds up."
            lines.append(str(self.divergence or blame))
        return "\n".join(lines)


@dataclass(frozen=True)
class _Steps:
    """What it takes to run the reference again, if an output that comes after a step does not fit."""

    graph: Graph
    given: Mapping[Tensor, Array]  # the inputs and the state
    shares: Mapping[str, float]  # of those outputs

    def differences(
        self, outputs: Mapping[str, Array], allowed: Mapping[str, Array]
    ) -> Iterator[tuple[str, Difference]]:
        """Yield each output's difference from the right answer that it fits, if there is one."""
        values = evaluate_all(self.graph, {x.name: self.given[x] for x in self.graph.inputs}, dict(self.given))
        for name, actual in outputs.items():
            ties = Ties(self.graph, values, self.graph.outputs[name], self.shares[name])
            answer = ties.answer_for(actual, allowed[name])
            yield name, Difference.between(actual, answer, ties.margin_of(answer, allowed[name]))


@dataclass(frozen=True)
class Expectation:
    """It holds nothing of the program, nor of a model without steps, and so may outlive them."""

    outputs: Mapping[str, Array]
    allowed: Mapping[str, Array]  # the error of each value
    nan: str | None  # where the model itself makes NaN. No outputs pass then
    decoder: Graph | None = None  # if one is compiled in. Its answers must follow from the other outputs
    steps: _Steps | None = None

    @staticmethod
    def of(
        network: Network | Graph,
        optimized: OptimizedNetwork,
        inputs: Mapping[str, ArrayLike],
        state: MutableMapping[Tensor, Array] | None = None,
    ) -> "Expectation":
        """Expect what `evaluate` gives, as closely as the arithmetic of `optimized` can give it."""
        return Expectation.from_values(*reference(network, inputs, state), optimized)

    @staticmethod
    def from_values(graph: Graph, values: Mapping[Tensor, Array], optimized: OptimizedNetwork) -> "Expectation":
        """Do so with what `reference` has returned."""
        margins, shares = Margins(graph, values), output_shares(optimized)
        decoder = decoder_of(optimized.network)
        own = {name: tensor for name, tensor in graph.outputs.items() if not decoder or name not in decoder.outputs}
        allowed = {tensor: margins.of(tensor, shares[name]) for name, tensor in own.items()}
        unsure = (own[name] for name in unsure_outputs(optimized) if name in own)
        allowed |= widened(graph, values, {tensor: allowed[tensor] for tensor in unsure})
        after_steps = {name: shares[name] for name in outputs_after_steps(optimized) if name in own}
        given = {x: values[x] for x in (*graph.inputs, *(state.before for state in graph.states))}
        return Expectation(
            {name: values[tensor] for name, tensor in own.items()},
            {name: allowed[tensor] for name, tensor in own.items()},
            explain_nan(graph, values),
            decoder,
            _Steps(graph, given, after_steps) if after_steps else None,
        )

    def moved_to(self, spill: Spill) -> "Expectation":
        return replace(self, outputs=spill.hold_all(self.outputs), allowed=spill.hold_all(self.allowed))

    def judge(self, outputs: Mapping[str, Array]) -> Verdict:
        differences = {
            name: Difference.between(outputs[name], expected, self.allowed[name])
            for name, expected in self.outputs.items()
        }
        if self.steps and (unfit := {name: outputs[name] for name in self.steps.shares if differences[name].wrong}):
            differences.update(self.steps.differences(unfit, self.allowed))
        return Verdict(differences | answer_differences(self.decoder, outputs), nan=self.nan)


def reference(
    network: Network | Graph, inputs: Mapping[str, ArrayLike], state: MutableMapping[Tensor, Array] | None = None
) -> tuple[Graph, dict[Tensor, Array]]:
    """Return the graph that programs are held to, with no rewrite but that to integer layers, and all its values."""
    graph, fitted = _held_to(network, inputs)
    return graph, evaluate_all(graph, fitted, state)


def evaluate(
    network: Network | Graph, inputs: Mapping[str, ArrayLike], state: MutableMapping[Tensor, Array] | None = None
) -> dict[str, Array]:
    """Return the numpy reference's outputs. Pass the same `state`, empty at first, to carry it between inferences."""
    return evaluate_graph(*_held_to(network, inputs), state)


def _held_to(network: Network | Graph, inputs: Mapping[str, ArrayLike]) -> tuple[Graph, dict[str, Array]]:
    graph = with_integer_layers(network.graph if isinstance(network, Network) else network)
    return graph, fitted_inputs({tensor.name: tensor.info for tensor in graph.inputs}, inputs)
