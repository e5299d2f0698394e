"""What a backend offers to the partitioner."""

from collections.abc import Sequence
from typing import Protocol

from neonsmith.backends.workload import Workload
from neonsmith.graph import Graph, Node
from neonsmith.target import Target


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    def supports(self, node: Node, target: Target) -> str | None:
        """Return nothing to claim a layer, or the reason why not."""

    def lower(self, subgraph: Graph, target: Target) -> Sequence[Workload]:
        """Return workloads that compute the subgraph's outputs from its inputs, in the order in which they run."""
