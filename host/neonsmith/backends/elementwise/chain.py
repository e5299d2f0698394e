"""Finds the elementwise layers that can run as one loop, keeping only the last one's output in memory."""

from collections.abc import Callable, Sequence

from neonsmith.backends.elementwise.expression import suffix
from neonsmith.backends.families import Lowering
from neonsmith.graph import Node, Tensor
from neonsmith.layers.elementwise import Elementwise

_LONGEST = 32  # bounds the size of a loop's body, and the search

Chain = tuple[Node, ...]  # in running order


def chain_from(node: Node, lowering: Lowering) -> Chain:
    """Return the largest chain that includes a node."""
    chains = _candidates(node.output, lowering)
    return max((chain for chain in chains if node in chain), key=len, default=(node,))


def chains_after(tensor: Tensor, lowering: Lowering, accept: Callable[[Tensor], bool]) -> list[Chain]:
    """Return the chains that include every user of a tensor, and whose other operands are accepted, largest first."""

    def closed(chain: Chain) -> bool:
        known = {tensor, *(node.output for node in chain)}
        operands = (operand for node in chain for operand in node.inputs if operand not in known)
        return set(lowering.graph.users(tensor)) <= set(chain) and all(map(accept, operands))

    producer = lowering.graph.producer(tensor)
    chains = [] if tensor in lowering.graph.results else _candidates(tensor, lowering, producer)
    return sorted(filter(closed, chains), key=len, reverse=True)


def _candidates(tensor: Tensor, lowering: Lowering, excluded: Node | None = None) -> list[Chain]:
    """Return one chain for each node that a loop over the tensor could end with."""
    graph = lowering.graph

    def joins(node: Node) -> bool:
        # A layer that a later one broadcasts would be computed many times over.
        fits = isinstance(node.layer, Elementwise) and node.output.info.size == tensor.info.size
        return lowering.fuse and fits and node not in lowering.taken and node is not excluded

    def ending_with(last: Node) -> Chain:
        members = [last]
        for member in members:
            for operand in member.inputs:
                producer = graph.producer(operand)
                private = operand not in graph.results and all(user in members for user in graph.users(operand))
                if producer and private and producer not in members and joins(producer) and len(members) < _LONGEST:
                    members.append(producer)
        return tuple(reversed(members))

    ends = list(filter(joins, graph.users(tensor)))
    for end in ends:
        if len(ends) < _LONGEST:
            ends += [user for user in graph.users(end.output) if user not in ends and joins(user)]
    return [ending_with(end) for end in ends]


def describe(chain: Sequence[Node]) -> str:
    """Name a chain's type and operations, for a kernel's name."""
    names = [
        getattr(node.layer, "operation", None) or getattr(node.layer, "function", type(node.layer).__name__.lower())
        for node in chain
    ]
    return "_".join(
        [suffix(chain[-1].output.dtype), *names[:4], *([f"and_{len(names) - 4}_more"] if names[4:] else [])]
    )
