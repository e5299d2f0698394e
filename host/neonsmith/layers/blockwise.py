"""Layers on a matrix of 4-bit or 8-bit weights that has a scale for each block of a row. The weights stay packed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neonsmith.alignment import ceil_div
from neonsmith.errors import require
from neonsmith.graph import Array, Layer, Tensor, TensorInfo
from neonsmith.spill import slabs

BLOCK_SIZES = range(16, 4097, 16)
LEAST_PEAK = 1e-30  # of a block of data, so that one of zeros has a scale too


@dataclass(frozen=True)
class Blockwise(Layer):
    """The constant weights are uint8 [rows, bytes], in whole blocks. A byte of two has the first in its low bits.

    The float32 scales are [rows, blocks], and so are the zero points, which are uint8 or float32. Without any, zero is
    the middle of the range.
    """

    bits: int = 4
    block_size: int = 32

    def check(self, weights: Tensor, scales: Tensor, zero_points: Tensor | None) -> None:
        require(self.bits in (4, 8), f"the weights must have 4 or 8 bits, not {self.bits}")
        require(self.block_size in BLOCK_SIZES, f"the block size must be a multiple of 16, up to {BLOCK_SIZES[-1]}")
        constants = [weights, scales, *filter(None, [zero_points])]
        plain = all(x.is_constant and not x.quantization for x in constants)
        require(plain, "the weights, scales and zero points must be constants, with no quantization of their own")
        require(
            scales.dtype == np.float32 and scales.rank == 2 and scales.info.size, "the scales must be a float32 matrix"
        )
        rows, blocks = scales.shape
        wanted = TensorInfo((rows, blocks * self.block_size * self.bits // 8), np.uint8)
        require(weights.info == wanted, f"the weights must be {wanted} for these scales, not {weights.info}")
        fits = not zero_points or (zero_points.shape == scales.shape and zero_points.dtype.name in ("uint8", "float32"))
        require(fits, "the zero points must be uint8 or float32, and have the shape of the scales")

    def real_rows(self, rows: Array | slice, weights: Tensor, scales: Tensor, zero_points: Tensor | None) -> Array:
        stored, factors = weights.value[rows], scales.value[rows][..., None]
        steps = np.stack([stored & 15, stored >> 4], -1) if self.bits == 4 else stored
        blocks = steps.reshape(*factors.shape[:-1], self.block_size).astype(np.float32)
        blocks -= zero_points.value[rows][..., None] if zero_points else 1 << self.bits - 1
        return np.asarray(blocks * factors).reshape(*stored.shape[:-1], scales.shape[1] * self.block_size)


@dataclass(frozen=True)
class BlockwiseFullyConnected(Blockwise):
    """A FullyConnected of float32 data, whose last axis may end within the last block.

    With `quantizes_data`, each block of the data is first rounded to 127 steps of its largest magnitude.
    """

    quantizes_data: bool = False

    def infer(self, x: Tensor, weights: Tensor, scales: Tensor, zero_points: Tensor | None = None) -> TensorInfo:
        self.check(weights, scales, zero_points)
        require(x.rank and x.dtype == np.float32, "the data must be float32, with at least 1 axis")
        fits = ceil_div(x.shape[-1], self.block_size) == scales.shape[1]
        require(fits, f"the data's last axis must fill {scales.shape[1]} blocks of {self.block_size}")
        return TensorInfo((*x.shape[:-1], weights.shape[0]), np.float32)

    def evaluate(self, x: Tensor, weights: Tensor, scales: Tensor, zero_points: Tensor | None = None) -> Array:
        depth = x.shape[-1]
        data = self._rounded(x.value, scales.shape[1]) if self.quantizes_data else x.value.astype(np.float64)
        sums = np.empty((*x.shape[:-1], weights.shape[0]), np.float32)
        for rows in slabs((weights.shape[0], depth)):
            sums[..., rows] = data @ self.real_rows(rows, weights, scales, zero_points)[:, :depth].astype(np.float64).T
        return sums

    def _rounded(self, data: Array, blocks: int) -> Array:
        *outer, depth = data.shape
        padded = np.pad(data, [*[(0, 0)] * len(outer), (0, blocks * self.block_size - depth)])
        values = padded.reshape(*outer, blocks, self.block_size)
        peaks = np.maximum(np.abs(values).max(-1, keepdims=True), np.float32(LEAST_PEAK))
        steps = np.rint(values * (127 / peaks))
        return np.asarray(steps.astype(np.float64) * (peaks / 127)).reshape(padded.shape)[..., :depth]

    def macs(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        return outputs[0].info.size * inputs[0].shape[-1]


@dataclass(frozen=True)
class BlockwiseGather(Blockwise):
    """Gives the rows at some indices, as float32. A negative index counts from the end, and any is clamped."""

    def infer(self, indices: Tensor, weights: Tensor, scales: Tensor, zero_points: Tensor | None = None) -> TensorInfo:
        self.check(weights, scales, zero_points)
        require(indices.dtype.kind in "iu", f"the indices must be integers, not {indices.dtype}")
        return TensorInfo((*indices.shape, scales.shape[1] * self.block_size), np.float32)

    def evaluate(self, indices: Tensor, weights: Tensor, scales: Tensor, zero_points: Tensor | None = None) -> Array:
        given, count = indices.value.astype(np.int64), weights.shape[0]
        return self.real_rows(np.clip(given + (given < 0) * count, 0, count - 1), weights, scales, zero_points)
