"""The rewrite engine. It visits each node once, after its producers, and offers it to the rules.

A rule looks back from a node at what made its inputs, and returns tensors to use in place of its outputs, or nothing.
The engine does the rest: it counts readers, removes what nobody reads, and carries names and backend hints along.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, cast

from neonsmith.errors import ModelError
from neonsmith.graph import Graph, Layer, Node, Shape, Tensor
from neonsmith.layers import Reshape
from neonsmith.spill import Spill

L = TypeVar("L", bound=Layer, covariant=True)
Kinds = type[L] | tuple[type[L], ...]
Replacement = Tensor | tuple[Tensor, ...] | None

_MOST_SOURCES = 200  # or a very long chain that collapses link by link would take quadratic time


@dataclass(frozen=True)
class Rewrite:
    """The record of a rule that fired, with the names of the user's layers that it touched."""

    rule: str
    layers: tuple[str, ...]


@dataclass(frozen=True)
class Rule:
    kinds: Kinds[Layer]
    function: Callable[["Site", Any], Replacement]


def rule(*kinds: type[Layer]) -> Callable[[Callable[["Site", Any], Replacement]], Rule]:
    """Make a rule of a function that takes a site and the layer there, which is of one of these kinds."""
    return lambda function: Rule(kinds, function)


class Match(Node, Generic[L]):
    """For type checkers: a node whose layer is known to be of some kind."""

    layer: L


class Site:
    """A node as one rule sees it. What the rule adds is thrown away unless it returns a replacement."""

    def __init__(self, node: Node, sweep: "_Sweep") -> None:
        self.node = node
        self.inputs = node.inputs
        self.output = node.output
        self.added: list[Node] = []
        self.matched: list[Node] = []  # those that the rewrite removes pass their names on
        self.moved: list[Node] = []
        self._sweep = sweep

    def peek(self, tensor: Tensor, kinds: Kinds[L]) -> Match[L] | None:
        """Return the node that makes a tensor, if it is of one of these kinds."""
        node = self._sweep.producers.get(tensor)
        return cast("Match[L]", node) if node and isinstance(node.layer, kinds) else None

    def producer(self, tensor: Tensor, kinds: Kinds[L]) -> Match[L] | None:
        """Return the producer for the replacement to read past. It stays for as long as others need it."""
        if node := self.peek(tensor, kinds):
            self.matched.append(node)
        return node

    def is_inner(self, tensor: Tensor, kinds: Kinds[Layer]) -> bool:
        """Tell whether a producer could be taken in: it has no other reader, and no other hint."""
        node = self.peek(tensor, kinds)
        return bool(node and node.backend == self.node.backend and sum(self._sweep.reads[t] for t in node.outputs) == 1)

    def inner(self, tensor: Tensor, kinds: Kinds[L]) -> Match[L] | None:
        """Return the producer for the replacement to take in."""
        return self.producer(tensor, kinds) if self.is_inner(tensor, kinds) else None

    def twin(self) -> Node | None:
        """Return an earlier node with the same layer, inputs and hint."""
        return self._sweep.twins.get(_signature(self.node))

    def accepts(self, layer: Layer, *inputs: Tensor) -> bool:
        try:
            layer.output_infos(inputs)
        except ModelError:
            return False
        return True

    def add(self, layer: Layer, *inputs: Tensor) -> Tensor:
        return self.add_all(layer, *inputs)[0]

    def add_all(self, layer: Layer, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Add a layer that stands for this node and for the matched ones."""
        return self._add(self.node, layer, inputs, sources=())

    def attempt(self, layer: Layer, *inputs: Tensor) -> Tensor | None:
        """Add a layer, unless it refuses its attributes or these inputs."""
        return self.add(layer, *inputs) if self.accepts(layer, *inputs) else None

    def move(self, origin: Node, layer: Layer, x: Tensor) -> Tensor:
        """Add a layer that stands only for `origin`, which has moved here."""
        self.moved.append(origin)
        return self._add(origin, layer, [x], origin.sources)[0]

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        return x if x.shape == shape else self.add(Reshape(shape), x)

    def _add(
        self, origin: Node, layer: Layer, inputs: Sequence[Tensor], sources: tuple[str, ...]
    ) -> tuple[Tensor, ...]:
        node = Node.create(self._sweep.unused(f"{origin.sources[0]}/{type(layer).__name__}"), layer, inputs)
        self.added.append(replace(node, sources=sources, backend=origin.backend))
        return node.outputs


def apply(graph: Graph, rules: Sequence[Rule], log: list[Rewrite]) -> Graph:
    """Apply rules to each node, and to each node that they add, and drop the nodes that no result needs."""
    return _Sweep(graph, rules, log).run()


class _Sweep:
    def __init__(self, graph: Graph, rules: Sequence[Rule], log: list[Rewrite]) -> None:
        self.graph, self.rules, self.log = graph, rules, log
        self.reads = Counter(graph.results)  # by nodes, by the graph's results, and by entries of `replaced`
        self.replaced: dict[Tensor, Tensor] = {}
        self.placed: dict[Node, None] = {}  # in running order
        self.producers: dict[Tensor, Node] = {}
        self.twins: dict[object, Node] = {}
        self.names = Counter([*(node.name for node in graph), *(tensor.name for tensor in graph.inputs)])
        self.pending: list[Node] = []  # the next is last
        self.spill = Spill()
        self._schedule(graph.nodes)
        alive = set(self.pending)
        log.extend(Rewrite("remove_dead_layer", node.sources) for node in graph.nodes if node not in alive)

    def run(self) -> Graph:
        while self.pending:
            node = self._with_current_inputs(self.pending.pop())
            if not any(self._fires(candidate, node) for candidate in self.rules):
                self.placed[node] = None
                self.producers.update(dict.fromkeys(node.outputs, node))
                self.twins[_signature(node)] = node
        outputs = {name: self._current(tensor) for name, tensor in self.graph.outputs.items()}
        states = tuple(replace(state, after=self._current(state.after)) for state in self.graph.states)
        return Graph(self.graph.inputs, outputs, tuple(self.placed), states)

    def _schedule(self, nodes: Sequence[Node]) -> None:
        for node in reversed(nodes):
            if any(self.reads[tensor] for tensor in node.outputs):
                self.reads.update(node.inputs)
                self.pending.append(node)

    def _current(self, tensor: Tensor) -> Tensor:
        while tensor in self.replaced:
            tensor = self.replaced[tensor]
        return tensor

    def _with_current_inputs(self, node: Node) -> Node:
        inputs = tuple(map(self._current, node.inputs))
        if inputs == node.inputs:
            return node
        self.reads.update(inputs)
        self._release(node.inputs)
        return replace(node, inputs=inputs)

    def _release(self, tensors: Iterable[Tensor]) -> None:
        """Take one read from each tensor, and forget whatever is then unread, so that folded data is freed at once."""
        released = list(tensors)
        while released:
            tensor = released.pop()
            self.reads[tensor] -= 1
            if self.reads[tensor]:
                continue
            del self.reads[tensor]
            if tensor in self.replaced:
                released.append(self.replaced.pop(tensor))
            elif (node := self.producers.get(tensor)) and not any(self.reads[t] for t in node.outputs):
                del self.placed[node]
                self.twins.pop(_signature(node), None)
                for output in node.outputs:
                    del self.producers[output]
                released.extend(node.inputs)

    def _fires(self, candidate: Rule, node: Node) -> bool:
        if not isinstance(node.layer, candidate.kinds):
            return False
        site = Site(node, self)
        result = candidate.function(site, node.layer)
        if result is None:
            return False
        results = result if isinstance(result, tuple) else (result,)
        name = candidate.function.__name__
        assert [t.info for t in results] == [t.info for t in node.outputs], f"{name} changed the type of {node.name!r}"
        for tensor in (*results, *(x for new in site.added for x in new.inputs)):
            if tensor not in self.reads:
                tensor.move_to(self.spill)
        added = self._take_over(node.outputs, results, site.added)
        first = len(self.pending)
        self._schedule(added)
        self._release(node.inputs)
        gone = [*(old for old in reversed(dict.fromkeys(site.matched)) if old not in self.placed), node]
        sources = _sources([old for old in gone if old not in site.moved] or gone)
        self.pending[first:] = _named(self.pending[first:], gone, sources)
        self.log.append(Rewrite(name, sources))
        return True

    def _take_over(self, outputs: Sequence[Tensor], results: Sequence[Tensor], added: list[Node]) -> list[Node]:
        """Let the added nodes write the old tensors, which so keep their names, and redirect the other readers."""
        fresh = {tensor for node in added for tensor in node.outputs}
        kept: dict[Tensor, Tensor] = {}
        for old, new in zip(outputs, results, strict=True):
            if new in fresh and new not in kept:
                kept[new] = old
            elif self.reads[old]:
                self.replaced[old] = kept.get(new, new)
                self.reads[self.replaced[old]] += 1
        return [node.rewired(kept) for node in added]

    def unused(self, wanted: str) -> str:
        name = wanted
        while name in self.names:
            name = f"{wanted}_{self.names[wanted]}"
            self.names[wanted] += 1
        self.names[name] = 1
        return name


def _sources(nodes: Iterable[Node]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(source for node in nodes for source in node.sources))
    return names if len(names) <= _MOST_SOURCES else (*names[: _MOST_SOURCES - 1], names[-1])


def _named(added: list[Node], gone: list[Node], sources: tuple[str, ...]) -> list[Node]:
    """Give each added node its sources, and the name of a removed node of its kind if there is one."""
    vacant = {type(old.layer): old.name for old in gone}
    if len(added) == 1:
        vacant.setdefault(type(added[0].layer), gone[-1].name)
    return [replace(n, name=vacant.pop(type(n.layer), n.name), sources=n.sources or sources) for n in added]


def _signature(node: Node) -> object:
    """Small constants count by their values, since model files often repeat them."""
    inputs = tuple((t.info, t.value.tobytes()) if t.is_constant and t.info.size <= 16 else t for t in node.inputs)
    return node.layer, inputs, node.backend


def scalar(x: Tensor) -> float | None:
    """The value of a constant that has one element."""
    return float(x.value.item()) if x.is_constant and x.info.size == 1 else None
