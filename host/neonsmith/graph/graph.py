"""Graphs: nodes in an order in which they can run. Nothing here is ever changed in place."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from neonsmith.errors import ModelError, require
from neonsmith.graph.attributes import attributes_of, construct
from neonsmith.graph.layer import Layer
from neonsmith.graph.tensor import Array, Tensor


@dataclass(frozen=True, eq=False)
class Node:
    """One use of a layer, compared by identity."""

    name: str
    layer: Layer
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    sources: tuple[str, ...]  # the names of the user's layers that this one stands for
    backend: str | None = None  # tried before the list of preference

    @staticmethod
    def create(name: str, layer: Layer, inputs: Sequence[Tensor], backend: str | None = None) -> "Node":
        """Validate a layer against its inputs, and give it new output tensors."""
        try:
            layer = construct(type(layer), attributes_of(layer))
            infos = layer.output_infos(inputs)
        except ModelError as error:
            given = ", ".join(str(tensor.info) for tensor in inputs) or "no inputs"
            raise ModelError(f"Layer {name!r} ({type(layer).__name__} of {given}): {error}.") from None
        outputs = tuple(Tensor(f"{name}:{index}" if index else name, info) for index, info in enumerate(infos))
        return Node(name, layer, tuple(inputs), outputs, (name,), backend)

    def rewired(self, tensors: Mapping[Tensor, Tensor]) -> "Node":
        """Return the node with some tensors, read or written, exchanged for others."""
        inputs, outputs = (tuple(tensors.get(t, t) for t in side) for side in (self.inputs, self.outputs))
        return replace(self, inputs=inputs, outputs=outputs)

    def evaluate(self, values: Mapping[Tensor, Array]) -> dict[Tensor, Array]:
        """Return the values of the outputs, given those of the inputs that are not constants."""
        given = [x if x.is_constant else Tensor(x.name, x.info, values[x]) for x in self.inputs]
        return {y: result.value for y, result in zip(self.outputs, self.layer.fold(given), strict=True)}

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def macs(self) -> int:
        return self.layer.macs(self.inputs, self.outputs)


@dataclass(frozen=True, eq=False)
class State:
    """A value that lasts between inferences: `before` holds what `after` held at the end of the last one."""

    before: Tensor
    after: Tensor
    initial: Array
    failure: str = ""  # if given, the state is one bool, and an inference that makes it true fails with this message


@dataclass(frozen=True, eq=False)
class Graph:
    """Inputs go by their tensors' names. An output has a name of its own, and may be any tensor, even a constant."""

    inputs: tuple[Tensor, ...]
    outputs: Mapping[str, Tensor]
    nodes: tuple[Node, ...]
    states: tuple[State, ...] = ()

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    @cached_property
    def results(self) -> frozenset[Tensor]:
        """The tensors that are needed after the last node has run."""
        return frozenset([*self.outputs.values(), *(state.after for state in self.states)])

    @cached_property
    def constant_bytes(self) -> int:
        return sum(tensor.info.nbytes for tensor in self._users if tensor.is_constant)

    def producer(self, tensor: Tensor) -> Node | None:
        return self._producers.get(tensor)

    def users(self, tensor: Tensor) -> Sequence[Node]:
        return self._users.get(tensor, ())

    def sole_user(self, tensor: Tensor) -> Node | None:
        """Return the node that reads a tensor, if nothing else needs it."""
        users = self.users(tensor)
        return users[0] if len(users) == 1 and tensor not in self.results else None

    def last_used_by(self, node: Node) -> Sequence[Tensor]:
        """Return the tensors that nodes make, and that none after this one reads."""
        return self._last_uses.get(node, ())

    def leading_to(self, tensors: Iterable[Tensor], back_to: Callable[[Node], bool] = lambda node: False) -> list[Node]:
        """Return the nodes that lead to some tensors, in order. The search goes no further than those of `back_to`."""
        needed, found = set(tensors), []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                found.append(node)
                needed.update(() if back_to(node) else node.inputs)
        return found[::-1]

    def subgraph(self, nodes: Sequence[Node]) -> "Graph":
        """Return some of the nodes as a graph: it takes what they read from outside, and gives what others need."""
        inside = set(nodes)
        read = dict.fromkeys(tensor for node in nodes for tensor in node.inputs if not tensor.is_constant)
        outputs: dict[str, Tensor] = {}
        for tensor in (tensor for node in nodes for tensor in node.outputs):
            if tensor in self.results or not inside.issuperset(self.users(tensor)):
                outputs[f"{tensor.name}#{len(outputs)}" if tensor.name in outputs else tensor.name] = tensor
        return Graph(tuple(tensor for tensor in read if self.producer(tensor) not in inside), outputs, tuple(nodes))

    def rewired(self, tensors: Mapping[Tensor, Tensor]) -> "Graph":
        """Return the graph with some tensors exchanged for others, wherever they appear."""
        return Graph(
            tuple(tensors.get(tensor, tensor) for tensor in self.inputs),
            {name: tensors.get(tensor, tensor) for name, tensor in self.outputs.items()},
            tuple(node.rewired(tensors) for node in self.nodes),
            tuple(
                replace(s, before=tensors.get(s.before, s.before), after=tensors.get(s.after, s.after))
                for s in self.states
            ),
        )

    def verify(self) -> None:
        """Check that each tensor is made once, before it is read, with the type that its layer gives it."""
        known = {*self.inputs, *(state.before for state in self.states)}
        for node in self.nodes:
            for tensor in node.inputs:
                require(tensor.is_constant or tensor in known, f"{node.name!r} reads {tensor.name!r} before it exists.")
            infos = tuple(tensor.info for tensor in node.outputs)
            require(node.layer.output_infos(node.inputs) == infos, f"The outputs of {node.name!r} have the wrong type.")
            require(known.isdisjoint(node.outputs), f"An output of {node.name!r} is made twice.")
            known.update(node.outputs)
        for tensor in self.results:
            require(tensor.is_constant or tensor in known, f"No layer makes {tensor.name!r}.")

    @cached_property
    def _producers(self) -> dict[Tensor, Node]:
        return {tensor: node for node in self.nodes for tensor in node.outputs}

    @cached_property
    def _last_uses(self) -> dict[Node, list[Tensor]]:
        uses = defaultdict(list)
        for tensor, producer in self._producers.items():
            uses[self._users.get(tensor, [producer])[-1]].append(tensor)
        return uses

    @cached_property
    def _users(self) -> dict[Tensor, list[Node]]:
        users = defaultdict(list)
        for node in self.nodes:
            for tensor in dict.fromkeys(node.inputs):
                users[tensor].append(node)
        return users
