"""Layers for plug-in backends: what they claim, what they make of it, and the borders of their own memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from neonsmith.errors import ModelError, require
from neonsmith.graph import Array, Graph, Layer, Tensor, TensorInfo, evaluate


@dataclass(frozen=True)
class StandIn(Layer):
    """An operator that neonsmith does not know, for a plug-in backend to claim by its name."""

    opaque = True

    operation: str
    outputs: tuple[TensorInfo, ...]

    def infer(self, *inputs: Tensor) -> tuple[TensorInfo, ...]:
        require(self.outputs, "it needs the TensorInfo of at least one output")
        return self.outputs

    def evaluate(self, *inputs: Tensor) -> tuple[Array, ...]:
        raise ModelError(f"The stand-in for {self.operation!r} has no reference: only its backend knows what it means.")


@dataclass(frozen=True)
class PreCompiled(Layer):
    """A subgraph with C that computes it, which follows the contract of a Workload's `source`.

    It takes the subgraph's inputs, and then any constants that the C needs, such as packed weights.
    """

    opaque = True

    subgraph: Graph  # its meaning, which the reference runs
    source: str
    kernel: str = "precompiled"  # the name in profiles
    rows: int = 1
    scratch_bytes: int = 0

    def infer(self, *inputs: Tensor) -> tuple[TensorInfo, ...]:
        wanted = [tensor.info for tensor in self.subgraph.inputs]
        fits = [tensor.info for tensor in inputs[: len(wanted)]] == wanted
        require(fits, f"its first inputs must be its subgraph's, which are {', '.join(map(str, wanted))}")
        require(not self.subgraph.states, "its subgraph must have no states")
        return tuple(tensor.info for tensor in self.subgraph.outputs.values())

    def evaluate(self, *inputs: Tensor) -> tuple[Array, ...]:
        given = dict(zip(self.subgraph.inputs, inputs, strict=False))
        return tuple(evaluate(replace(self.subgraph.rewired(given), inputs=()), {}).values())

    def macs(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        return sum(node.macs for node in self.subgraph)


@dataclass(frozen=True)
class Border(Layer):
    """Passes a tensor on unchanged. The kinds differ only in what happens to its memory."""

    opaque = True

    def infer(self, x: Tensor) -> TensorInfo:
        return x.info

    def evaluate(self, x: Tensor) -> Array:
        return x.value


class MemCopy(Border):
    """Copies a tensor into another buffer."""


class MemImport(Border):
    """Shares a tensor's buffer, with no copy."""


class Map(Border):
    """Hands a backend's own buffer to the host."""


class Unmap(Border):
    """Hands a backend's own buffer back to it."""
