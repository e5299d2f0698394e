"""Makes a Scan of a network that is one iteration of a loop. What need not wait for the states is done before it."""

from collections.abc import Mapping, Sequence

from neonsmith import layers
from neonsmith.graph import Node, Tensor
from neonsmith.importers.converting import OperatorBuilder
from neonsmith.layers.elementwise import Elementwise
from neonsmith.network import Network


def add_scan(
    op: OperatorBuilder,
    step: Network,
    outer: Mapping[Tensor, Tensor],
    elements: Sequence[Tensor],
    states: Sequence[Tensor],
    results: Sequence[Tensor],
) -> tuple[Tensor, ...]:
    """Return the first of `results` from every iteration, and the last states, whose updates are the other results.

    `outer` gives what the step's inputs stand for: a whole sequence, a first state, or a value that never changes.
    """
    outer, sequences, waiting = dict(outer), dict.fromkeys(elements), set(states)
    inside: list[Node] = []
    for node in step.graph.leading_to(results):
        varying = [x for x in node.inputs if x in sequences]
        if waiting.isdisjoint(node.inputs) and (not varying or _takes_all_times(node, varying)):
            made = op.builder.add_all(node.name, node.layer, *(outer.get(x, x) for x in node.inputs))
            outer.update(zip(node.outputs, made, strict=True))
            sequences.update(dict.fromkeys(node.outputs if varying else ()))
        else:
            inside.append(node)
            waiting.update(node.outputs)

    read = dict.fromkeys([*(x for node in inside for x in node.inputs), *results])
    scanned = [x for x in read if x in sequences] or [elements[0]]
    inputs = [*scanned, *states, *(x for x in read if x not in sequences and x not in waiting)]
    numbers = {x: number for number, x in enumerate([*inputs, *(x for node in inside for x in node.outputs)])}
    steps = tuple((node.layer, tuple(numbers[x] for x in node.inputs)) for node in inside)
    layer = layers.Scan(steps, tuple(numbers[x] for x in results), len(scanned))
    return op.add_all(layer, *(outer.get(x, x) for x in inputs))


def _takes_all_times(node: Node, varying: Sequence[Tensor]) -> bool:
    """Tell whether a layer, given these inputs with a first axis of time, gives its output with that axis."""
    layer, output = node.layer, node.output
    if any(x.quantization and x.quantization.axis is not None for x in (*varying, output)):
        return False
    if isinstance(layer, layers.Gather):
        return layer == layers.Gather() and varying == [node.inputs[1]]
    if isinstance(layer, layers.FullyConnected):
        return varying == [node.inputs[0]]
    if isinstance(layer, layers.Reduce):
        return layer.axes == (-1,)
    return isinstance(layer, Elementwise) and all(x.rank == output.rank for x in varying)
