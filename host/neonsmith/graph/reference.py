"""Runs a graph in numpy. This is the meaning that every backend is held to."""

from collections.abc import Callable, Mapping, MutableMapping

import numpy as np

from neonsmith.errors import UsageError
from neonsmith.graph.graph import Graph
from neonsmith.graph.tensor import Array, Tensor
from neonsmith.spill import Spill

Values = dict[Tensor, Array]

# Of the values that no later layer reads. To spill them takes time, which pays only where the weights take longer.
_KEPT_BYTES, _KEPT_BYTES_OF_SMALL_MODELS = 8 << 20, 256 << 20
_SMALL_MODEL_BYTES = 16 << 20


def evaluate_all(
    graph: Graph, inputs: Mapping[str, Array], state: MutableMapping[Tensor, Array] | None = None
) -> dict[Tensor, Array]:
    """Return the value of every tensor. Pass the same `state`, empty at first, to carry it between inferences."""
    spill = Spill(_KEPT_BYTES_OF_SMALL_MODELS if graph.constant_bytes < _SMALL_MODEL_BYTES else _KEPT_BYTES)
    outputs = set(graph.outputs.values())

    def set_aside(values: Values, tensor: Tensor) -> None:
        if tensor not in outputs:
            values[tensor] = spill.hold(values[tensor])

    return _run(graph, inputs, state, set_aside)


def evaluate(
    graph: Graph, inputs: Mapping[str, Array], state: MutableMapping[Tensor, Array] | None = None
) -> dict[str, Array]:
    """Return the graph's outputs by name. Other values go once they have been read."""

    def forget(values: Values, tensor: Tensor) -> None:
        if tensor not in graph.results:
            del values[tensor]

    values = _run(graph, inputs, state, forget)
    return {name: values[tensor] for name, tensor in graph.outputs.items()}


def _run(
    graph: Graph,
    inputs: Mapping[str, Array],
    state: MutableMapping[Tensor, Array] | None,
    after_last_use: Callable[[Values, Tensor], None],
) -> Values:
    state = {} if state is None else state
    values = {tensor: inputs[tensor.name] for tensor in graph.inputs}
    values |= {kept.before: state.get(kept.before, kept.initial) for kept in graph.states}
    values |= {tensor: tensor.value for tensor in graph.results if tensor.is_constant}
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            values |= node.evaluate(values)
            for tensor in graph.last_used_by(node):
                after_last_use(values, tensor)
    if failed := [kept.failure for kept in graph.states if kept.failure and values[kept.after]]:
        raise UsageError(failed[0])
    state.update({kept.before: values[kept.after] for kept in graph.states})
    return values
