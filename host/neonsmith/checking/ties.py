"""The right answers of a float model with steps inside, such as a threshold or a floor.

Among a million sums, a few lie within their last bits of a step, and a right program may put them on its other side.
More room would hide faults. So the reference tips the ties that the program seems to have tipped, and the margins stay.
"""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from neonsmith import layers
from neonsmith.checking.differences import Difference
from neonsmith.checking.tolerances import LOOSE_TOLERANCE, Margins, is_product, moves_within, output_shares, sizes
from neonsmith.graph import Array, Graph, Node, Tensor
from neonsmith.optimizer import OptimizedNetwork

_REACHES = (0.004, 0.02, 0.1)  # parts of a sum's margin. The last is several times what the order of its terms changes
_MOST_TIES = 0.01  # of a step's values. More are no accident
_MOST_MARGIN = 0.01  # of a tipped value or of 1, so one that was masked does not keep the mask's
_MOST_TRIALS = 100
_MOST_PLACES = 10_000  # of the wrong values, by which ties are told apart
_STEPS = {
    layers.Comparison: ("less", "less_or_equal", "greater", "greater_or_equal"),
    layers.ElementwiseUnary: ("ceil", "floor", "round", "round_away", "sign"),
}


def outputs_after_steps(optimized: OptimizedNetwork) -> list[str]:
    """Return the float outputs that a step leads to, but for those that have the loose tolerance anyway."""
    graph = optimized.network.graph
    after = _downstream(graph, _steps(graph))
    close = {name for name, share in output_shares(optimized).items() if share < LOOSE_TOLERANCE}
    return [name for name, y in graph.outputs.items() if name in close and y in after and y.dtype.kind == "f"]


class _Tie(NamedTuple):
    result: Tensor  # of a step
    place: int  # flat
    other_side: float


class Ties:
    """The values that could fall on either side of a step, on the way to one output of one inference."""

    def __init__(self, graph: Graph, values: dict[Tensor, Array], output: Tensor, share: float) -> None:
        self._graph, self._values, self._output, self._share = graph, values, output, share
        self._nodes = graph.leading_to([output])
        self._steps = _steps(graph).intersection(self._nodes)
        before_steps = graph.leading_to([step.output for step in self._steps], back_to=is_product)
        self._after_sums = [node for node in before_steps if not is_product(node)]
        sums = [y for node in filter(is_product, before_steps) for y in node.outputs if _is_rounded(values[y])]
        margins = Margins(graph, values)
        of_sums = {y: margins.of(y, share) * (values[y] != 0) for y in sums}  # a sum of zeros is exact
        self._by_reach = [self._within({y: reach * margin for y, margin in of_sums.items()}) for reach in _REACHES]

    @np.errstate(all="ignore")
    def answer_for(self, actual: Array, margin: Array) -> Array:
        """Return the right answer that `actual` fits, or the usual one if a short search finds none."""
        usual = self._values[self._output]
        if actual.shape != usual.shape:
            return usual
        wrong = np.flatnonzero((actual != usual) & ~(np.abs(actual - usual) <= margin))
        if not wrong.size:
            return usual
        apart = (self._causes(ties, wrong) for ties in self._by_reach)
        answers = map(self._tipped, chain(apart, self._guesses(actual, margin, wrong)))
        return next((answer for answer in answers if self._fits(actual, answer, margin)), usual)

    def margin_of(self, answer: Array, margin: Array) -> Array:
        """Return the usual margin, which follows a value that a tie has made much larger or smaller."""
        size = sizes(answer)
        followed = np.clip(margin, self._share * size, _MOST_MARGIN * np.maximum(size, 1))
        return np.where(answer == self._values[self._output], margin, followed)

    def _fits(self, actual: Array, answer: Array, margin: Array) -> bool:
        return not Difference.between(actual, answer, self.margin_of(answer, margin)).wrong

    def _causes(self, ties: Sequence[_Tie], places: Array) -> list[_Tie]:
        """Return the ties that alone move one of these values. Each run tips those with one bit of their number set."""
        usual, with_all = self._values[self._output].flat[places], self._tipped(ties).flat[places]
        has_one_cause, numbers = with_all != usual, np.zeros(places.size, np.int64)
        for bit in range(len(ties).bit_length()):
            with_some = self._tipped(tie for number, tie in enumerate(ties) if number >> bit & 1).flat[places]
            has_one_cause &= (with_some == usual) | (with_some == with_all)
            numbers += (with_some != usual) << bit
        return [ties[number] for number in np.unique(numbers[has_one_cause]) if number < len(ties)]

    def _guesses(self, actual: Array, margin: Array, wrong: Array) -> Iterator[list[_Tie]]:
        """Tip the closer ties one at a time, and yield those whose effects add up to the error, by least squares."""
        usual, places = self._values[self._output], wrong[:: 1 + wrong.size // _MOST_PLACES]

        def in_margins(answer: Array) -> Array:
            moved_by = (answer.flat[places] - usual.flat[places]) / margin.flat[places].astype(np.float64)
            return np.asarray(np.nan_to_num(moved_by, posinf=0, neginf=0))

        effects: dict[_Tie, Array] = {}
        for ties in self._by_reach:
            for tie in [tie for tie in ties if tie not in effects][: _MOST_TRIALS - len(effects)]:
                effects[tie] = in_margins(answer := self._tipped([tie]))
                if self._fits(actual, answer, margin):
                    yield [tie]
            if effects:
                weights = np.linalg.lstsq(np.stack(list(effects.values()), axis=1), in_margins(actual))[0]
                yield list(compress(effects, weights > 0.5))

    @np.errstate(all="ignore")
    def _within(self, reaches: Mapping[Tensor, Array]) -> list[_Tie]:
        """Return the ties that tip if the sums before them move so far, which a clipped value never does."""
        values, found = self._values, dict[_Tie, None]()
        for moves in moves_within(list(reaches.values()), random_moves=1):  # at random for sums that meet
            changed = {y: np.asarray(values[y] + move, y.dtype) for y, move in zip(reaches, moves, strict=True)}
            for node in self._after_sums:
                if changed.keys().isdisjoint(node.inputs):
                    continue
                results = node.evaluate(ChainMap(changed, values))
                if node in self._steps:
                    usual, moved = values[node.output], results[node.output]
                    if len(node.inputs) == 2 and all(x in changed for x in node.inputs):  # equal sums stay equal
                        moved = np.where(values[node.inputs[0]] == values[node.inputs[1]], usual, moved)
                    found |= dict.fromkeys(_ties(node.output, usual, moved))
                else:
                    changed |= results
                for tensor in self._graph.last_used_by(node):
                    changed.pop(tensor, None)
        return list(found)

    def _tipped(self, ties: Iterable[_Tie]) -> Array:
        """Return the output, after evaluating again only the layers that these ties reach."""
        by_result: dict[Tensor, list[_Tie]] = {}
        for tie in ties:
            by_result.setdefault(tie.result, []).append(tie)
        changed: dict[Tensor, Array] = {}
        for node in self._nodes:
            if not changed.keys().isdisjoint(node.inputs):
                changed |= node.evaluate(ChainMap(changed, self._values))
            if own := by_result.get(node.output):
                changed[node.output] = result = np.array(changed.get(node.output, self._values[node.output]))
                result.put([tie.place for tie in own], [tie.other_side for tie in own])
            for tensor in set(self._graph.last_used_by(node)) - {self._output}:
                changed.pop(tensor, None)
        return changed.get(self._output, self._values[self._output])


def _is_rounded(sums: Array) -> bool:
    """Sums that all leave their last bits unused, as those of whole numbers do, are exact in any order."""
    return sums.dtype.kind == "f" and bool((np.asarray(sums, np.float32).view(np.uint32) & 0xF).any())


def _ties(result: Tensor, usual: Array, moved: Array) -> list[_Tie]:
    places = np.flatnonzero((moved != usual) & np.isfinite(moved) & np.isfinite(usual))
    if places.size > max(_MOST_TIES * usual.size, 1):
        return []
    return [_Tie(result, int(place), float(moved.flat[place])) for place in places]


def _steps(graph: Graph) -> set[Node]:
    """Return the steps that are taken on floats from a product."""
    steps = [node for node in graph if getattr(node.layer, "operation", None) in _STEPS.get(type(node.layer), ())]
    inexact = _downstream(graph, set(filter(is_product, graph))) if steps else set()
    return {node for node in steps if any(x in inexact and x.dtype.kind == "f" for x in node.inputs)}


def _downstream(graph: Graph, sources: set[Node]) -> set[Tensor]:
    found: set[Tensor] = set()
    for node in graph:
        if node in sources or not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found
