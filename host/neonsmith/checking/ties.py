"""Room for a float model with steps inside, such as a threshold or a floor.

Among a million sums, a few lie within their last bits of a step, and a right program may put them on its other side.
So the reference does that too, and only the outputs which that moves get more room.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np

from neonsmith import layers
from neonsmith.checking.tolerances import LOOSE_TOLERANCE, is_product, output_shares, sizes
from neonsmith.graph import Array, Graph, Node, Tensor
from neonsmith.optimizer import OptimizedNetwork

_WINDOW = 1e-5  # of a value's size or its tensor's mean size: several times what the order of a sum changes
_MOST_NEAR, _MOST_EXACT = 1e-2, 1e-4  # shares of a tensor. More ties are no accident, as with the zeros of a ReLU
_FEW_OUTPUTS = 1e-2
_GAIN = 2  # the effects of several ties partly cancel
_MOST_ADDED = 0.25  # of a value's size or of 1, so a score that is gone is still wrong
_STEPS = {
    layers.Comparison: ("less", "less_or_equal", "greater", "greater_or_equal"),
    layers.ElementwiseUnary: ("ceil", "floor", "round", "round_away", "sign"),
}


def outputs_after_steps(optimized: OptimizedNetwork) -> list[str]:
    """Return the float outputs that a step leads to, but for those that have the loose tolerance anyway."""
    graph = optimized.network.graph
    after = _downstream(graph, set(_steps(graph)))
    close = {name for name, share in output_shares(optimized).items() if share < LOOSE_TOLERANCE}
    return [name for name, y in graph.outputs.items() if name in close and y in after and y.dtype.kind == "f"]


@np.errstate(all="ignore")
def room_for_ties(graph: Graph, values: Mapping[Tensor, Array], output: Tensor) -> Array:
    """Return what each of an output's values may be off by, on top of its margin."""
    value = values[output]
    distances = [sizes(_with_ties_tipped(graph, values, output, direction) - value) for direction in (-1, 1)]
    moved_by = np.maximum(*distances)
    room = (moved_by > 0) * _GAIN * moved_by.max(initial=0)
    capped = np.minimum(room, _MOST_ADDED * np.maximum(sizes(value), 1))
    if np.count_nonzero(moved_by) <= _FEW_OUTPUTS * value.size:  # as in a mask, and the rest still vouch for the model
        return np.asarray(np.maximum(capped, moved_by))
    return np.asarray(capped)


def _steps(graph: Graph) -> dict[Node, Tensor]:
    """Return the steps that are taken on floats from a product, each with that operand."""
    steps = [node for node in graph if getattr(node.layer, "operation", None) in _STEPS.get(type(node.layer), ())]
    inexact = _downstream(graph, set(filter(is_product, graph))) if steps else set()
    return {node: x for node in steps for x in node.inputs if x in inexact and x.dtype.kind == "f"}


def _downstream(graph: Graph, sources: set[Node]) -> set[Tensor]:
    found: set[Tensor] = set()
    for node in graph:
        if node in sources or not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found


def _with_ties_tipped(graph: Graph, values: Mapping[Tensor, Array], output: Tensor, direction: int) -> Array:
    """Return an output, after evaluating again only the layers that a tipped tie reaches."""
    steps, needed = _steps(graph), {output}
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
    changed: dict[Tensor, Array] = {}
    for node in graph:
        if not needed.isdisjoint(node.outputs) and (node in steps or not changed.keys().isdisjoint(node.inputs)):
            operands = {x: changed.get(x, values[x]) for x in node.inputs if not x.is_constant}
            results = [_tipped(node, operands, steps[node], direction)] if node in steps else _results(node, operands)
            changed |= {y: new for y, new in zip(node.outputs, results, strict=True) if (new != values[y]).any()}
        for tensor in set(graph.last_used_by(node)) - {output}:
            changed.pop(tensor, None)
    return changed.get(output, values[output])


def _tipped(node: Node, operands: Mapping[Tensor, Array], inexact: Tensor, direction: int) -> Array:
    """Return a step's result if its near ties go up or down."""
    x, step = operands[inexact], partial(_step_at, node, operands, inexact)
    usual, size = step(x), sizes(x)
    pushed = step(x + direction * _WINDOW * np.maximum(size, size.mean()))
    near = pushed != usual
    exact = step(np.nextafter(x, direction * np.inf, dtype=x.dtype)) != usual
    # A value and the maximum that it was among are equal in any program.
    if len(operands) > 1 or np.count_nonzero(exact) > _MOST_EXACT * usual.size:
        near &= ~exact
    return np.where(near, pushed, usual) if np.count_nonzero(near) <= max(_MOST_NEAR * usual.size, 1) else usual


def _step_at(node: Node, operands: Mapping[Tensor, Array], inexact: Tensor, x: Array) -> Array:
    return _results(node, {**operands, inexact: np.asarray(x, inexact.dtype)})[0]


def _results(node: Node, operands: Mapping[Tensor, Array]) -> list[Array]:
    given = [x if x.is_constant else Tensor(x.name, x.info, operands[x]) for x in node.inputs]
    return [result.value for result in node.layer.fold(given)]
