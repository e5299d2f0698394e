"""Graph rewrites, and the one order in which they run."""

from neonsmith.graph import Graph
from neonsmith.rewrites.constants import fold_constants, lower
from neonsmith.rewrites.engine import Rewrite, apply

__all__ = ["Rewrite", "rewrite"]


def rewrite(graph: Graph, *, fuse: bool = True, log: list[Rewrite] | None = None) -> Graph:
    """Return a graph of primitive, channels-last layers with the same results. `log` gains what was done."""
    graph = apply(graph, [lower, fold_constants], [] if log is None else log)
    graph.verify()
    return graph
