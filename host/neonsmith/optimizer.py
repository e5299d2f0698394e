"""The first half of the compiler: from a network to the workloads of each backend."""

from collections.abc import Sequence
from dataclasses import dataclass

from neonsmith.backends import Backend, Workload
from neonsmith.backends.neon import NeonBackend
from neonsmith.backends.partition import Fallback, assign, partition
from neonsmith.backends.portable import PortableBackend
from neonsmith.graph import Graph
from neonsmith.network import Network
from neonsmith.rewrites import Rewrite, rewrite
from neonsmith.target import Target


@dataclass(frozen=True, eq=False)
class Subgraph:
    """Connected layers that one backend runs."""

    backend: str
    graph: Graph
    workloads: tuple[Workload, ...]


@dataclass(frozen=True, eq=False)
class OptimizedNetwork:
    name: str
    target: Target
    graph: Graph  # after the rewrites
    subgraphs: tuple[Subgraph, ...]  # in running order
    fallbacks: tuple[Fallback, ...]
    rewrites: tuple[Rewrite, ...]

    @property
    def workloads(self) -> tuple[Workload, ...]:
        """Every workload, in running order."""
        return tuple(workload for subgraph in self.subgraphs for workload in subgraph.workloads)

    @property
    def messages(self) -> tuple[str, ...]:
        """A sentence for each fallback, with its reason."""
        return tuple(map(str, self.fallbacks))


def optimize(
    network: Network | Graph,
    target: Target,
    backends: Sequence[str] = ("neon", "portable"),
    *,
    fp16: bool = False,
    fast_math: bool = False,
    fuse: bool = True,
) -> OptimizedNetwork:
    """Rewrite a network, give each layer to the first of `backends` that takes it, and lower them to workloads."""
    name, graph = (network.name, network.graph) if isinstance(network, Network) else ("model", network)
    log: list[Rewrite] = []
    graph = rewrite(graph, fuse=fuse, log=log)
    made: dict[str, Backend] = {kind.name: kind(fuse, fast_math) for kind in (NeonBackend, PortableBackend)}
    chosen, fallbacks = assign(graph, made, backends, target)
    subgraphs = tuple(
        Subgraph(backend, part, tuple(made[backend].lower(part, target))) for backend, part in partition(graph, chosen)
    )
    return OptimizedNetwork(name, target, graph, subgraphs, tuple(fallbacks), tuple(log))
