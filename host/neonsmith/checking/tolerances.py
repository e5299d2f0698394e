"""How far each value may lie from the reference.

A share of a value's own size is too little for a sum that happens to cancel. A share of its tensor's largest value lets
a mask or a pixel coordinate hide all the rest. So the model itself says how large the likes of a value are: the last
layers are evaluated again with their data moved by the share, and a value may be off by as much as that moves it.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from neonsmith.graph import Array, Composite, Graph, Layer, Node, Tensor
from neonsmith.graph.layer import bare
from neonsmith.layers import BlockwiseFullyConnected, Narrow
from neonsmith.optimizer import OptimizedNetwork
from neonsmith.spill import piecewise, side_by_side

FLOAT_TOLERANCE = 1e-4
FAST_MATH_TOLERANCE = 2e-3
LOOSE_TOLERANCE = 5e-2  # half precision, and floats that were rounded to integers, where a last bit can tip a step

FUNCTION_ERROR = 4e-6  # absolute, of functions such as GELU and the sine near their zeros
_DEPTH = 16  # the most layers that are followed back from a tensor
_RANDOM_MOVES = 6
_SUM_GAIN = 4  # random moves mostly cancel in a long sum, and the errors of earlier layers may not


def shares(optimized: OptimizedNetwork) -> dict[Tensor, float]:
    """Return each computed tensor's relative tolerance, which grows with the inexact steps that lead to it."""
    float_tolerance = FAST_MATH_TOLERANCE if optimized.fast_math else FLOAT_TOLERANCE
    inherited: dict[Tensor, float] = {}
    for node in optimized:
        before = max((inherited.get(tensor, 0.0) for tensor in node.inputs), default=0.0)
        from_floats = any(tensor.dtype.kind == "f" and not tensor.is_constant for tensor in node.inputs)
        for tensor in node.outputs:
            # A truth value is no rounding. Most pick between equal values at a tie, or only guard against NaN.
            if tensor.dtype == np.float16 or (before and (tensor.dtype.kind in "iu" or rounds_inside(node))):
                inherited[tensor] = max(before, LOOSE_TOLERANCE)
            else:
                inherited[tensor] = max(before, float_tolerance if from_floats and tensor.dtype.kind == "f" else 0)

    sums = {tensor for node in optimized if node.macs for tensor in node.outputs}

    def own(tensor: Tensor, share: float) -> float:
        if tensor.dtype.kind == "f":
            return max(share, float_tolerance)
        is_amount = has_magnitude(tensor) or tensor in sums
        return share if is_amount else min(share, float_tolerance)  # only a near tie moves an index

    return {tensor: own(tensor, share) for tensor, share in inherited.items()}


def rounds_inside(node: Node) -> bool:
    """Whether it rounds its data to integers that are no tensor."""
    return isinstance(node.layer, BlockwiseFullyConnected) and node.layer.quantizes_data


def output_shares(optimized: OptimizedNetwork) -> dict[str, float]:
    of_tensor = shares(optimized)
    return {name: of_tensor.get(tensor, 0) for name, tensor in optimized.graph.outputs.items()}


def has_magnitude(tensor: Tensor) -> bool:
    """Whether its values stand for amounts, and not for indices or truths."""
    return tensor.dtype.kind == "f" or tensor.quantization is not None or tensor.dtype in (np.int8, np.uint8)


def ceiling(values: Array, share: float) -> float:
    """The most that any of a tensor's values may be off. Scores that all lie near 0 are still on a scale of 1."""
    return share * max(_largest(values), 1)


def _largest(values: Array) -> float:
    return max((float(sizes(piece).max()) for (piece,) in side_by_side(values)), default=0)


def sizes(values: Array) -> Array:
    """Return the magnitudes, with 0 for what is not finite."""
    magnitudes = np.array(values, np.float32)
    np.abs(magnitudes, out=magnitudes)
    magnitudes[~np.isfinite(magnitudes)] = 0
    return magnitudes


class Margins:
    """What each value of one inference may be off by, in the units in which it is stored."""

    def __init__(self, graph: Graph, values: Mapping[Tensor, Array]) -> None:
        self._graph, self._values = graph, values
        self._known: dict[float, dict[Tensor, Array]] = {}  # by share

    def least(self, tensor: Tensor, share: float) -> Array:
        """Return a bound below `of`, which takes no evaluating."""
        return share * self._sizes(tensor) * has_magnitude(tensor)

    def of(self, tensor: Tensor, share: float) -> Array:
        if not share or not self._graph.producer(tensor):
            return self.least(tensor, share)
        known = self._known.setdefault(share, {})
        last = self._last_layers(tensor, known)
        with np.errstate(all="ignore"):
            for node in self._graph:
                if node in last:
                    known.update(zip(node.outputs, self._of_results(node, share), strict=True))
        return known[tensor]

    def _last_layers(self, tensor: Tensor, known: Mapping[Tensor, Array]) -> set[Node]:
        """Return the layers that lead to a tensor, back to the last products, which mix all that came before."""
        last: set[Node] = set()
        wanted = [tensor]
        for _ in range(_DEPTH):
            found = {node for t in wanted if t not in known and (node := self._graph.producer(t))} - last
            last |= found
            wanted = [operand for node in found if not is_product(node) for operand in node.inputs]
        return last

    def _of_results(self, node: Node, share: float) -> Iterator[Array]:
        for result, margin in zip(node.outputs, self._moved_by(node, share), strict=True):
            values = self._values[result]
            if result.dtype.kind == "f":
                yield _of_floats(margin, values, share)
            elif has_magnitude(result):
                yield np.minimum(np.maximum(margin, share * self._sizes(result)), max(ceiling(values, share), 1))
            else:
                yield margin

    def _moved_by(self, node: Node, share: float) -> list[Array]:
        """Return how far each result goes when the operands move within their margins."""
        margins = [self._of_operand(operand, share, is_product(node)) for operand in node.inputs]
        if isinstance(node.layer, Narrow):  # whose sizes are right or wrong
            margins[1:] = [None] * len(margins[1:])
            if margins[0] is not None and node.output.dtype.kind == "f":
                return [margins[0][tuple(map(slice, self._values[node.output].shape))]]
        furthest = [np.zeros(self._values[result].shape, np.float32) for result in node.outputs]
        for moves in moves_within(margins, _RANDOM_MOVES):
            moved = node.layer.fold([self._moved(x, move) for x, move in zip(node.inputs, moves, strict=True)])
            for so_far, after, result in zip(furthest, moved, node.outputs, strict=True):
                piecewise(_further, so_far, after.value, self._values[result], out=so_far)
        return furthest

    def _of_operand(self, operand: Tensor, share: float, of_product: bool) -> Array | None:
        known = self._known[share]
        if operand.is_constant:
            return None
        if operand in known and not of_product:
            return known[operand]
        if not has_magnitude(operand):
            return None
        own = self._sizes(operand)
        if not of_product:
            return share * own
        typical = float(np.median(own[own > 0])) if own.any() else 0
        margin: Array = _SUM_GAIN * share * np.maximum(own, typical)
        may_tip = operand.dtype.kind != "f" and share > FAST_MATH_TOLERANCE
        return np.maximum(margin, 1) if may_tip else margin

    def _moved(self, operand: Tensor, move: Array | None) -> Tensor:
        if operand.is_constant:
            return operand
        value = self._values[operand]
        if move is not None and operand.dtype.kind == "f":
            value = value + move
        elif move is not None:
            limits = (0, 1) if operand.dtype.kind == "b" else (np.iinfo(operand.dtype).min, np.iinfo(operand.dtype).max)
            value = np.clip(value.astype(np.int64) + np.rint(move).astype(np.int64), *limits)
        return Tensor(operand.name, operand.info, np.asarray(value, operand.dtype))

    def _sizes(self, tensor: Tensor) -> Array:
        value = self._values[tensor]
        return sizes(value - tensor.quantization.broadcast(tensor.rank)[1] if tensor.quantization else value)


def _further(so_far: Array, moved: Array, value: Array) -> Array:
    return np.asarray(np.maximum(so_far, sizes(moved.astype(np.float32) - value)))


def _of_floats(moved_by: Array, values: Array, share: float) -> Array:
    least, most = FUNCTION_ERROR * min(_largest(values), 1), ceiling(values, share)
    return piecewise(lambda moved, own: np.clip(np.maximum(moved, share * sizes(own)), least, most), moved_by, values)


def moves_within(margins: Sequence[Array | None], random_moves: int) -> Iterator[list[Array | None]]:
    """Yield a move for each operand: all the way up, then at random, and each one backwards too."""
    if all(margin is None for margin in margins):
        return
    generator = np.random.default_rng(0)

    def part_of(margin: Array) -> Array:
        return margin * (2 * generator.random(margin.shape, np.float32) - 1)

    for trial in range(1 + random_moves):
        moves = [part_of(margin) if trial and margin is not None else margin for margin in margins]
        yield moves
        yield [None if move is None else -move for move in moves]


def is_product(node: Node) -> bool:
    """Whether it multiplies and sums, itself or in the layers that it stands for."""
    counts = [node.macs]

    def add(layer: Layer, /, *operands: Tensor) -> Tensor:
        results = tuple(Tensor(node.name, info) for info in layer.output_infos(operands))
        counts.append(layer.macs(operands, results))
        return bare(results)

    if isinstance(node.layer, Composite):
        node.layer.expand(add, *node.inputs)
    return any(counts)
