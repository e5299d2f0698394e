"""A family: the kernels for a few kinds of layer, and what they may ask of the lowering that calls them."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, TypeVar

from neonsmith.graph import Graph, Layer, Node, Tensor
from neonsmith.kernels.gemm.operands import Operands
from neonsmith.kernels.movement.strided import View
from neonsmith.rendering import render
from neonsmith.sizes.extents import Extents
from neonsmith.spill import Spill
from neonsmith.target import Target
from neonsmith.workload import Workload


class Candidate(Protocol):
    """One of the ways to compute a problem. It is a frozen value, which packs and renders only if it is selected."""

    @property
    def key(self) -> str:
        """Its settings, as words. Tuning records hold it, so it changes only if the code that it stands for does."""

    @property
    def cycles(self) -> float:
        """Modelled, for the target."""


C = TypeVar("C", bound=Candidate)


def cheapest_first(*rankings: Iterable[C]) -> Iterator[C]:
    """Merge rankings into one. Among equals, an earlier ranking wins."""
    return heapq.merge(*rankings, key=lambda candidate: candidate.cycles)


def repriced(ranking: Iterable[C], price: Callable[[C], float]) -> Iterator[tuple[C, float]]:
    """Pair candidates with their cycles as a part of something larger, which adds to each what it adds to the first."""
    added = None
    for candidate in ranking:
        added = price(candidate) - candidate.cycles if added is None else added
        yield candidate, candidate.cycles + added


class Select(Protocol):
    def __call__(self, problem: str, candidates: Iterable[C]) -> C:
        """Pick one of the candidates, which come cheapest first and are made only as far as they are asked for.

        `problem` gives, in words, all that makes one of them faster than another on the same core.
        """


class Body(NamedTuple):
    """The step of a loop, lowered."""

    graph: Graph
    workloads: Sequence[Workload]
    backends: Sequence[str]


Gaps = Mapping[Tensor, int]  # the elements that lie between one pixel's last channel and the next pixel's first


class Strided(NamedTuple):
    """A workload's offer to reach some of its tensors through strides, so that they can lie in wider ones."""

    tensors: Collection[Tensor]
    remake: Callable[[Gaps], Workload]


class Stretch(NamedTuple):
    """Channels that a workload copies in every pixel: from `first` on in the source, and from `to` on in its output."""

    source: Tensor
    first: int
    channels: int
    to: int


@dataclass(frozen=True)
class Lowering:
    """A subgraph on its way to workloads."""

    graph: Graph
    target: Target
    fuse: bool
    fast_math: bool
    select: Select
    lower_body: Callable[[Graph], Body]
    sketch: bool = False  # only plans and costs are wanted, so a family need not write its C or pack
    extents: Mapping[Tensor, Extents] = field(default_factory=dict)  # of the tensors that are needed only in part
    spill: Spill = field(default_factory=Spill)
    taken: set[Node] = field(default_factory=set)
    views: dict[Tensor, View] = field(default_factory=dict)  # tensors left unwritten, for their users to compose with
    strided: dict[Workload, Strided] = field(default_factory=dict)
    stretches: dict[Workload, Sequence[Stretch]] = field(default_factory=dict)  # of those that do nothing else
    _operands: dict[Node, Operands] = field(default_factory=dict)

    def operands(self, node: Node) -> Operands:
        """Return those of a weighted layer, which is looked at once for each way to fuse it."""
        if node not in self._operands:
            self._operands[node] = Operands.of(node, self.spill)
        return self._operands[node]

    def source(self, template: str, /, **description: Any) -> str:
        """Render a workload's C, unless this is a sketch."""
        return '#error "This network was only sketched."' if self.sketch else render(template, **description)

    def follower(self, tensor: Tensor) -> Node | None:
        """Return the node that a tensor's workload may take in, since nothing else needs the tensor."""
        user = self.graph.sole_user(tensor)
        return user if self.fuse and user not in self.taken else None


@dataclass(frozen=True)
class Family:
    """`lower` may take in later nodes too, if only the last of them has an output that others need."""

    layers: tuple[type[Layer], ...]
    lower: Callable[[Node, Lowering], Workload | Sequence[Workload]]
    refusal: Callable[[Node, Target], str | None] = lambda node, target: None

    def preferring(self, fused: Callable[[Node, Lowering], Workload | None]) -> "Family":
        """Return the family with a way to fuse that it tries first."""

        def lower(node: Node, lowering: Lowering) -> Workload | Sequence[Workload]:
            return (fused(node, lowering) if lowering.fuse else None) or self.lower(node, lowering)

        return replace(self, lower=lower)
