"""Runs a graph in numpy. This is the meaning that every backend is held to."""

from collections.abc import Callable, Mapping, MutableMapping

import numpy as np

from neonsmith.errors import UsageError
from neonsmith.graph.graph import Graph
from neonsmith.graph.tensor import Array, Tensor
from neonsmith.spill import Spill

_KEPT_BYTES = 8 << 20  # of the values that no later layer reads


def evaluate_all(
    graph: Graph, inputs: Mapping[str, Array], state: MutableMapping[Tensor, Array] | None = None
) -> dict[Tensor, Array]:
    """Return the value of every tensor. Pass the same `state`, empty at first, to carry it between inferences."""
    return _run(graph, inputs, state, Spill(_KEPT_BYTES).hold)


def evaluate(
    graph: Graph, inputs: Mapping[str, Array], state: MutableMapping[Tensor, Array] | None = None
) -> dict[str, Array]:
    """Return the graph's outputs by name. Other values go once they have been read."""
    values = _run(graph, inputs, state, None)
    return {name: values[tensor] for name, tensor in graph.outputs.items()}


def _run(
    graph: Graph,
    inputs: Mapping[str, Array],
    state: MutableMapping[Tensor, Array] | None,
    keep: Callable[[Array], Array] | None,
) -> dict[Tensor, Array]:
    """`keep` takes each inner value when no later layer needs it."""
    state, outputs = {} if state is None else state, set(graph.outputs.values())
    values = {tensor: inputs[tensor.name] for tensor in graph.inputs}
    values |= {kept.before: state.get(kept.before, kept.initial) for kept in graph.states}
    values |= {tensor: tensor.value for tensor in graph.results if tensor.is_constant}
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            given = [t if t.is_constant else Tensor(t.name, t.info, values[t]) for t in node.inputs]
            values.update(zip(node.outputs, (result.value for result in node.layer.fold(given)), strict=True))
            for tensor in graph.last_used_by(node):
                if keep and tensor not in outputs:
                    values[tensor] = keep(values[tensor])
                elif tensor not in graph.results:
                    del values[tensor]
    if failed := [kept.failure for kept in graph.states if kept.failure and values[kept.after]]:
        raise UsageError(failed[0])
    state.update({kept.before: values[kept.after] for kept in graph.states})
    return values
