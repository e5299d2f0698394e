"""Room for a model that rounds computed floats to integers, as dynamic quantisation does at every layer.

A last bit tips one rounding, which tips others. In a deep model a few outputs then move further than its last layers
would suggest, in any right program. So the reference runs again with some last bits changed, and shows how far.
"""

from collections.abc import Mapping

import numpy as np

from neonsmith import layers
from neonsmith.checking.tolerances import LOOSE_TOLERANCE, output_shares, rounds_inside, shares, sizes
from neonsmith.graph import Array, Graph, State, Tensor, evaluate
from neonsmith.optimizer import OptimizedNetwork
from neonsmith.spill import piecewise, side_by_side

_NUDGE = 1e-6  # relative
_MOST_TRIALS = 3
_GAIN = 3  # the furthest value of one trial differs much from that of the next
_MOST_TIMES = 10
_MOST_ADDED = 0.25  # of a value's size or of 1, so a score that is gone is still wrong
_SUMS_GAIN = 1.5  # times the furthest that any sum moved. With 3, a language model's damaged layer can pass
_ARRANGING = (layers.Narrow, layers.Prefix, layers.Reshape, layers.Transpose)


def may_tip(optimized: OptimizedNetwork) -> bool:
    """Whether computed floats are rounded to integers, so that a last bit on another core can tip a step."""
    to_integers = any(share and tensor.dtype.kind != "f" for tensor, share in shares(optimized).items())
    return to_integers or any(map(rounds_inside, optimized))


def unsure_outputs(optimized: OptimizedNetwork) -> list[str]:
    """Return the float outputs that come after such a rounding."""
    loose = [name for name, share in output_shares(optimized).items() if share >= LOOSE_TOLERANCE]
    return [name for name in loose if optimized.graph.outputs[name].dtype.kind == "f"] if may_tip(optimized) else []


def widened(graph: Graph, values: Mapping[Tensor, Array], margins: Mapping[Tensor, Array]) -> dict[Tensor, Array]:
    """Return float outputs' margins, which grow only where the reference itself comes near to leaving them."""
    inner = _first_inexact(graph, values) if margins else []
    if not margins or not (inner or any(tensor.dtype.kind == "f" for tensor in graph.inputs)):
        return dict(margins)
    given = (State(tensor, tensor, values[tensor]) for tensor in inner)
    unchanged = (State(state.before, state.before, values[state.before]) for state in graph.states)
    judged = {str(index): tensor for index, tensor in enumerate(margins)}
    rest = Graph(graph.inputs, judged, tuple(n for n in graph if n.output not in inner), (*unchanged, *given))
    generator, times = np.random.default_rng(0), dict.fromkeys(margins, 1.0)
    distances = dict.fromkeys(margins, 0.0)
    for _ in range(_MOST_TRIALS):
        inputs = {tensor.name: _nudged(values[tensor], generator) for tensor in graph.inputs}
        moved = evaluate(rest, inputs, {tensor: _nudged(values[tensor], generator) for tensor in inner})
        for name, tensor in judged.items():
            distance, furthest = _furthest(moved.pop(name), values[tensor], margins[tensor])
            distances[tensor] = max(distances[tensor], distance)
            times[tensor] = max(times[tensor], min(_GAIN * furthest, _MOST_TIMES))
        if max(times.values()) == 1:
            break

    def grown(tensor: Tensor, margin: Array) -> Array:
        for_any_sum = _SUMS_GAIN * distances[tensor] if _is_sums(graph, tensor) else 0

        def of_piece(usual: Array, value: Array) -> Array:
            added = np.maximum(_MOST_ADDED * np.maximum(sizes(value), 1), for_any_sum)
            return np.asarray(np.minimum(usual * times[tensor], usual + added))

        return piecewise(of_piece, margin, values[tensor])

    return {tensor: grown(tensor, margin) for tensor, margin in margins.items()}


@np.errstate(all="ignore")
def _furthest(moved: Array, value: Array, margin: Array) -> tuple[float, float]:
    """Return the most that any value moved, and the most in its own margins."""
    distance = in_margins = 0.0
    for after, before, allowed in side_by_side(moved, value, margin):
        moved_by = sizes(after - before)
        distance = max(distance, float(moved_by.max()))
        in_margins = max(in_margins, float(sizes(moved_by / allowed).max()))
    return distance, in_margins


def _is_sums(graph: Graph, tensor: Tensor) -> bool:
    """The sums of one product, such as a language model's logits, are all equally unsure, whatever their sizes."""
    while (node := graph.producer(tensor)) and isinstance(node.layer, _ARRANGING):
        tensor = node.inputs[0]
    return bool(node and node.macs)


def _first_inexact(graph: Graph, values: Mapping[Tensor, Array]) -> list[Tensor]:
    """Return where integer inputs first become floats with fractions, as tokens do in a table. A mask stays whole."""
    inexact, first = {tensor for tensor in graph.inputs if tensor.dtype.kind == "f"}, []
    from_inputs = set(graph.inputs)
    for node in graph:
        if from_inputs.isdisjoint(node.inputs):
            continue
        from_inputs.update(node.outputs)
        y = node.output
        if not inexact.isdisjoint(node.inputs):
            inexact.update(node.outputs)
        elif len(node.outputs) == 1 and y.dtype.kind == "f" and (sizes(values[y]) % 1).any():
            inexact.add(y)
            first.append(y)
    return first


def _nudged(values: Array, generator: np.random.Generator) -> Array:
    if values.dtype.kind != "f":
        return values
    return np.asarray(values * (1 + _NUDGE * generator.standard_normal(values.shape)), values.dtype)
