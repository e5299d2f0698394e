"""Backends claim layers, and lower subgraphs of them to workloads."""

from neonsmith.backends.backend import Backend, Buffers
from neonsmith.backends.workload import Copy, Workload

__all__ = ["Backend", "Buffers", "Copy", "Workload"]
