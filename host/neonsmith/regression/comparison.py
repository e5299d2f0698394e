"""Holds one inference's outputs to the expected ones, as real values, with a suite's tolerance."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from neonsmith.checking.differences import Difference
from neonsmith.checking.expectation import reference
from neonsmith.checking.ties import Ties, outputs_after_steps
from neonsmith.checking.tipping import unsure_outputs, widened
from neonsmith.checking.tolerances import Margins, ceiling, has_magnitude, output_shares, sizes
from neonsmith.graph import Array, Graph, Tensor
from neonsmith.regression import boxes
from neonsmith.regression.subject import Arrays, Trial
from neonsmith.tasks.preparation import Placement
from neonsmith.tasks.values import to_real


def is_alike(actual: Arrays, expected: Arrays) -> bool:
    """Whether they have the same names and shapes."""
    return {name: x.shape for name, x in actual.items()} == {name: x.shape for name, x in expected.items()}


class Comparison:
    """The reference runs only if it is what is expected, or if it has to say how large the likes of a value are."""

    def __init__(self, trial: Trial, run_reference: Callable[[], tuple[Graph, dict[Tensor, Array]]]) -> None:
        self._trial, self._run_reference = trial, run_reference

    @staticmethod
    def of(trial: Trial, inputs: Arrays, state: dict[Tensor, Array] | None = None) -> "Comparison":
        return Comparison(trial, partial(reference, trial.network, inputs, state))

    def reference_outputs(self) -> Arrays:
        graph, values = self._reference
        return {name: to_real(values[graph.outputs[name]], info) for name, info in self._trial.outputs.items()}

    def problems(self, actual: Arrays, expected: Arrays, placement: Placement | None = None) -> Iterator[str]:
        """Yield a clause for each. A detector's boxes are spelt in the pixels of the picture with this placement."""
        matched: tuple[str, ...] = ()
        if is_alike(actual, expected):
            yield from boxes.problems(self._trial, actual, expected, placement)
            matched = boxes.matched_outputs(self._trial, expected)
        for name in dict.fromkeys([*actual, *expected]):
            if name not in actual or name not in expected:
                yield f"the output {name!r} is {'new' if name in actual else 'gone'}"
            elif (shape := actual[name].shape) != expected[name].shape:
                yield f"the output {name!r} has the shape {list(shape)}, not {list(expected[name].shape)}"
            elif name not in matched and (difference := self._difference(name, actual[name], expected[name])).wrong:
                yield f"the output {name!r} is {difference}"

    def _difference(self, name: str, actual: Array, expected: Array) -> Difference:
        model, info = self._trial.model, self._trial.program.interface.outputs[name]
        step = info.quantization.broadcast(actual.ndim)[0] if info.quantization else None
        is_amount = has_magnitude(self._trial.network.graph.outputs[name])
        if given := model.tolerance:
            share, most = given.relative, given.relative * float(sizes(expected).max(initial=0))
            # Half a step more, so that the rounding of real values cannot tip a whole number of steps over.
            extra = given.absolute + ((given.steps + 0.5) * step if given.steps and step is not None else 0)
        else:
            share, extra = output_shares(self._trial.program.optimized)[name], 0
            most = ceiling(expected, share) if is_amount or not share else np.inf
            if share and step is not None:
                most = max(most, 1.5 * float(step.max()))

        def within(allowed: Array | float) -> Difference:
            return Difference.between(actual, expected, allowed + extra, allow_nan=model.allow_non_finite)

        own = share * sizes(expected) * bool(is_amount or given)
        if not (closest := within(own)).wrong:
            return closest
        is_unsure = not given and name in unsure_outputs(self._trial.program.optimized)
        has_steps = not given and name in outputs_after_steps(self._trial.program.optimized)
        if (furthest := within(most)).wrong and not is_unsure and not has_steps:
            return furthest
        graph, values = self._reference
        margins = Margins(graph, values).of(graph.outputs[name], share)
        if step is not None:
            margins = (np.floor(margins) + 0.5) * step
        margins, tensor = np.clip(margins, own, most), graph.outputs[name]
        if (found := within(margins)).wrong and is_unsure:
            return within(widened(graph, values, {tensor: margins})[tensor])
        if not found.wrong or not has_steps:
            return found
        # A golden comes from a program, which had ties of its own.
        ties = Ties(graph, values, tensor, share)
        now, then = ties.answer_for(actual, margins), ties.answer_for(expected, margins)
        drift = np.subtract(expected, then, out=np.zeros_like(then), where=expected != then)
        tipped = np.where(now == then, expected, now + drift)
        return Difference.between(actual, tipped, ties.margin_of(now, margins), allow_nan=model.allow_non_finite)

    @cached_property
    def _reference(self) -> tuple[Graph, dict[Tensor, Array]]:
        return self._run_reference()
