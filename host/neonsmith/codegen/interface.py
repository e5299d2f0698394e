"""What callers know about a compiled model."""

from collections.abc import Mapping
from dataclasses import dataclass

from neonsmith.graph import TensorInfo


@dataclass(frozen=True)
class WorkloadInfo:
    name: str  # unique in its model
    backend: str
    kernel: str
    layers: tuple[str, ...]
    macs: int


@dataclass(frozen=True)
class Interface:
    symbol: str  # the start of every name in C
    inputs: Mapping[str, TensorInfo]
    outputs: Mapping[str, TensorInfo]
    workloads: tuple[WorkloadInfo, ...]
    arena_bytes: int
    state_bytes: int
    scratch_bytes: int  # for each thread
    weight_bytes: int
