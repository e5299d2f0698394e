"""NaN is never an answer. This finds the layer that makes one, even if no output shows it."""

from collections.abc import Iterator, Mapping

import numpy as np

from neonsmith import layers
from neonsmith.graph import Array, Graph, Node, Tensor
from neonsmith.sizes.extents import counts_in, find_extents, part_in_use
from neonsmith.spill import will_read


def holds_nan(values: Array) -> bool:
    will_read(values.nbytes)
    return values.dtype.kind == "f" and bool(np.isnan(values.max(initial=0)))


def has_nan_constant(graph: Graph) -> bool:
    return any(holds_nan(operand.value) for node in graph for operand in node.inputs if operand.is_constant)


def may_hide_nan(graph: Graph) -> bool:
    """Whether outputs that are all finite are no proof: a weight is NaN already, or a layer would hide one."""
    return any(_hides_nan(graph, node) for node in graph) or has_nan_constant(graph)


def explain_nan(graph: Graph, values: Mapping[Tensor, Array]) -> str | None:
    """Say where a NaN comes from, if one spoils an output of an inference, whose every value is given."""
    extents = find_extents(graph)
    counts = {count: int(values[count]) for needed in extents.values() for count in counts_in(needed)}
    for tensor, effect in _exits(graph):
        if holds_nan(
            tensor.value if tensor.is_constant else part_in_use(values[tensor], extents.get(tensor, {}), counts)
        ):
            return f"{effect}. {_origin(graph, values, tensor)}."
    return None


def _exits(graph: Graph) -> Iterator[tuple[Tensor, str]]:
    """Yield the tensors that must hold no NaN. One elsewhere may be meant, and be dropped by a later selection."""
    for name, tensor in graph.outputs.items():
        yield tensor, f"The output {name!r} holds NaN"
    for state in graph.states:
        yield state.after, f"The state {state.before.name!r} holds NaN"
    for node in graph:
        for operand in node.inputs if _hides_nan(graph, node) else ():
            yield operand, f"The layer {node.name!r} turns NaN into an answer that does not show it"
    for node in graph:
        for operand in node.inputs:
            if operand.is_constant and node.macs:
                yield operand, "A weight is NaN"


def _hides_nan(graph: Graph, node: Node) -> bool:
    """Whether it makes integers, boxes or a decision of floats. Other comparisons may be there to drop a NaN."""
    if not any(operand.dtype.kind == "f" and not operand.is_constant for operand in node.inputs):
        return False
    if isinstance(node.layer, layers.Length):
        return False
    if isinstance(node.layer, layers.Comparison):
        decides = node.output in graph.results or any(
            isinstance(n.layer, layers.Cast) for n in graph.users(node.output)
        )
        return decides and node.inputs[0] is not node.inputs[1]
    return isinstance(node.layer, layers.DetectionPostProcess) or any(t.dtype.kind in "iu" for t in node.outputs)


def _origin(graph: Graph, values: Mapping[Tensor, Array], tensor: Tensor) -> str:
    def spoilt(operand: Tensor) -> bool:
        return holds_nan(operand.value if operand.is_constant else values[operand])

    node = next(iter(graph.users(tensor)), None) if tensor.is_constant else None
    while producer := graph.producer(tensor):
        node = producer
        operands = sorted(filter(spoilt, node.inputs), key=lambda operand: operand.is_constant)
        if not operands:
            return f"The first layer that makes one is {_named(node)}"
        tensor = operands[0]
    if not tensor.is_constant:
        return f"It comes from the input {tensor.name!r}"
    source = f"the constant {tensor.name!r}"
    return f"The first layer that makes one is {_named(node)}, from {source}" if node else f"It is in {source}"


def _named(node: Node) -> str:
    return f"{node.name!r} ({type(node.layer).__name__})"
