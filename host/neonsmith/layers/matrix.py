"""Products of matrices."""

from collections.abc import Sequence
from dataclasses import dataclass

from neonsmith.errors import require
from neonsmith.graph import Array, Tensor, TensorInfo
from neonsmith.layers.weighted import Weighted, centred


@dataclass(frozen=True)
class FullyConnected(Weighted):
    """Weights are [outputs, inputs]. They act on the last axis of the data, and its other axes stay."""

    def infer(self, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> TensorInfo:
        require(x.rank >= 1 and weights.rank == 2, "the data needs at least 1 axis, and the weights 2")
        require(x.shape[-1] == weights.shape[1], f"the data's last axis must be {weights.shape[1]}, as the weights'")
        return self.result((*x.shape[:-1], weights.shape[0]), x, weights, bias, channel_axis=0)

    def evaluate(self, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Array:
        return self.finish(centred(x) @ centred(weights).T, x, weights, bias, self.infer(x, weights, bias))

    def macs(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        return outputs[0].info.size * inputs[1].shape[1]
