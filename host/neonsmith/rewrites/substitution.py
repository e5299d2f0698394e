"""Replaces chosen nodes of a graph with others."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from neonsmith.errors import ModelError, require
from neonsmith.graph import Graph, Layer, Node, Tensor
from neonsmith.layers import Reshape
from neonsmith.network import Network


def substitute(graph: Graph, nodes: Iterable[Node], replacement: Layer | Network | Graph, *constants: Tensor) -> Graph:
    """Return the graph with a layer, or a whole network, in place of some nodes.

    The replacement has the inputs and outputs of `graph.subgraph(nodes)`, in their order. A layer takes `constants`
    after those inputs. Hints are kept if the nodes all have the same.
    """
    chosen = set(nodes)
    old = graph.subgraph([node for node in graph if node in chosen])
    require(chosen and len(old.nodes) == len(chosen), "The nodes to substitute must be one or more of the graph's own.")
    if isinstance(replacement, Layer):
        node = Node.create(old.nodes[-1].name, replacement, (*old.inputs, *constants))
        replacement = Graph(old.inputs, {tensor.name: tensor for tensor in node.outputs}, (node,))
    new = replacement.graph if isinstance(replacement, Network) else replacement
    _require_alike("inputs", old.inputs, new.inputs)
    _require_alike("outputs", tuple(old.outputs.values()), tuple(new.outputs.values()))
    require(not new.states, "A replacement must have no states.")

    sources = tuple(dict.fromkeys(source for node in old for source in node.sources))
    hint = old.nodes[0].backend if len({node.backend for node in old}) == 1 else None
    taken = {node.name for node in graph if node not in chosen}
    added = []
    for node in _connected(new, old):
        name = node.name
        while name in taken:
            name += "'"
        taken.add(name)
        added.append(replace(node, name=name, sources=sources, backend=node.backend or hint))
    spliced = [n for node in graph for n in (added if node is old.nodes[-1] else [] if node in chosen else [node])]
    return replace(graph, nodes=_in_running_order(replace(graph, nodes=tuple(spliced))))


def _require_alike(what: str, old: Sequence[Tensor], new: Sequence[Tensor]) -> None:
    if [tensor.info for tensor in old] != [tensor.info for tensor in new]:
        wanted, given = (", ".join(f"{t.info} {t.quantization or ''}".strip() for t in side) for side in (old, new))
        raise ModelError(f"The replacement's {what} must be ({wanted}), not ({given}).")


def _connected(new: Graph, old: Graph) -> list[Node]:
    """Return copies of the new nodes that read the old subgraph's inputs and write its outputs."""
    tensors = {tensor: replace(tensor) for node in new for tensor in node.outputs}
    tensors |= dict(zip(new.inputs, old.inputs, strict=True))
    unclaimed = {tensor for node in new for tensor in node.outputs}
    passed = []
    for result, wanted in zip(new.outputs.values(), old.outputs.values(), strict=True):
        if result in unclaimed:
            unclaimed.remove(result)
            tensors[result] = wanted
        else:
            passed.append(Node(wanted.name, Reshape(wanted.shape), (tensors.get(result, result),), (wanted,), ()))
    return [*new.rewired(tensors), *passed]


def _in_running_order(graph: Graph) -> tuple[Node, ...]:
    position = {node: index for index, node in enumerate(graph)}
    waiting = Counter(user for node in graph for tensor in node.outputs for user in graph.users(tensor))
    ready = [position[node] for node in graph if not waiting[node]]
    ordered = []
    while ready:
        ordered.append(graph.nodes[heapq.heappop(ready)])
        for user in (user for tensor in ordered[-1].outputs for user in graph.users(tensor)):
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, position[user])
    require(len(ordered) == len(position), "A path leaves the chosen nodes and comes back. Substitute its nodes too.")
    return tuple(ordered)
