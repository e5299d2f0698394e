"""Convolutions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neonsmith.errors import require
from neonsmith.graph import Array, Tensor, TensorInfo
from neonsmith.layers.layout import Spatial
from neonsmith.layers.weighted import Weighted, centred
from neonsmith.layers.window import Padding, Window, taps, windows


@dataclass(frozen=True)
class Sliding(Spatial, Weighted):
    """Weights that slide over the spatial axes of the data."""

    stride: tuple[int, ...] = (1, 1)
    padding: Padding = "valid"
    dilation: tuple[int, ...] = (1, 1)

    def geometry(self, x: Tensor, weights: Tensor) -> tuple[Window, ...]:
        """Return the windows over channels-last data."""
        return windows(x.shape[1:-1], weights.shape[1:-1], self.stride, self.dilation, self.padding)


@dataclass(frozen=True)
class Convolution2d(Sliding):
    """Weights are [outputs, height, width, inputs / groups], or [outputs, inputs / groups, height, width] for NCHW."""

    groups: int = 1

    def follows_layout(self, index: int) -> bool:
        return index < 2

    def infer_last(self, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> TensorInfo:
        require(x.rank == weights.rank == 4, "the data and the weights must have 4 axes")
        outputs, inputs = weights.shape[0], weights.shape[-1]
        require(self.groups >= 1 and outputs % self.groups == 0, f"{outputs} outputs do not make {self.groups} groups")
        require(inputs * self.groups == x.shape[-1], f"the weights are for {inputs * self.groups} input channels")
        shape = (x.shape[0], *(window.count for window in self.geometry(x, weights)), outputs)
        return self.result(shape, x, weights, bias, channel_axis=0)

    def evaluate_last(self, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Array:
        output, kernel = self.infer_last(x, weights, bias), centred(weights)
        inputs, outputs = weights.shape[-1], weights.shape[0] // self.groups
        sums = np.zeros((self.groups, output.size // weights.shape[0], outputs))
        for tap, data in taps(centred(x), self.geometry(x, weights)):
            matrices = np.moveaxis(kernel, 0, -2)[tap].reshape(self.groups, outputs, inputs).transpose(0, 2, 1)
            sums += data.reshape(-1, self.groups, inputs).transpose(1, 0, 2) @ matrices
        return self.finish(sums.transpose(1, 0, 2).reshape(output.shape), x, weights, bias, output)

    def macs(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        return outputs[0].info.size * inputs[1].info.size // inputs[1].shape[0]


@dataclass(frozen=True)
class DepthwiseConvolution2d(Sliding):
    """Weights are [1, height, width, inputs * multiplier] in either layout. Output c reads input c // multiplier."""

    def infer_last(self, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> TensorInfo:
        require(x.rank == weights.rank == 4, "the data and the weights must have 4 axes")
        fits = weights.shape[0] == 1 and x.shape[3] > 0 and weights.shape[3] % x.shape[3] == 0
        require(fits, f"the weights must be [1, height, width, a multiple of {x.shape[3]}]")
        shape = (x.shape[0], *(window.count for window in self.geometry(x, weights)), weights.shape[3])
        return self.result(shape, x, weights, bias, channel_axis=3)

    def evaluate_last(self, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Array:
        output, kernel = self.infer_last(x, weights, bias), centred(weights)[0]
        repeated = centred(x).repeat(weights.shape[3] // x.shape[3], axis=3)
        sums = np.zeros(output.shape)
        for tap, data in taps(repeated, self.geometry(x, weights)):
            sums += data * kernel[tap]
        return self.finish(sums, x, weights, bias, output)

    def macs(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        return outputs[0].info.size * inputs[1].shape[1] * inputs[1].shape[2]
