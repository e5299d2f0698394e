"""A matrix of weights with a scale for each block of a row, on its way from any format to the blockwise layers."""

from dataclasses import dataclass

import numpy as np

from neonsmith import layers
from neonsmith.alignment import ceil_div, round_up
from neonsmith.errors import require
from neonsmith.graph import Array, Shape, Tensor
from neonsmith.importers import limits
from neonsmith.importers.converting import OperatorBuilder
from neonsmith.layers.blockwise import BLOCK_SIZES, Blockwise
from neonsmith.spill import Spill


@dataclass(frozen=True)
class Blocks:
    constants: tuple[Tensor, ...]  # as the layers take them
    bits: int
    size: int
    depth: int  # of a row, which may end within its last block
    spill: Spill

    @staticmethod
    def of(
        steps: Tensor, scales: Tensor, zero_points: Tensor | None, bits: int, size: int, spill: Spill
    ) -> "Blocks | None":
        """Pack a matrix that has a byte for each weight, or return None if the layers cannot take it."""
        if not steps.is_constant or steps.dtype.itemsize != 1 or not _fit(steps.shape, scales, zero_points, size):
            return None
        (rows, depth), values, bits = steps.shape, steps.value, max(bits, 4)
        offset = 1 << bits - 1 if steps.dtype == np.int8 else 0

        def packed(part: slice) -> Array:
            padded = np.pad(_unsigned(values[part], offset), [(0, 0), (0, -depth % size)])
            return padded[:, ::2] | padded[:, 1::2] << 4 if bits == 4 else padded

        stored = spill.make((rows, round_up(depth, size) * bits // 8), np.uint8, packed)
        zeros = Tensor.constant(_unsigned(zero_points.value if zero_points else np.zeros((), np.uint8), offset))
        return Blocks.of_packed(Tensor.constant(stored, name=steps.name), depth, scales, zeros, bits, size, spill)

    @staticmethod
    def of_packed(
        stored: Tensor, depth: int, scales: Tensor, zero_points: Tensor, bits: int, size: int, spill: Spill
    ) -> "Blocks | None":
        """Take unsigned rows as they are, if they are packed as the layers have them."""
        if not stored.is_constant or stored.dtype != np.uint8 or stored.rank != 2 or bits not in (4, 8):
            return None
        rows, nbytes = stored.shape
        if not _fit((rows, depth), scales, zero_points, size) or nbytes * 8 != round_up(depth, size) * bits:
            return None
        constants = [stored, Tensor.constant(spill.hold(scales.value.astype(np.float32, copy=False)))]
        if (zero_points.value != 1 << bits - 1).any():
            constants.append(Tensor.constant(np.broadcast_to(zero_points.value, scales.shape)))
        return Blocks(tuple(constants), bits, size, depth, spill)

    @property
    def shape(self) -> Shape:
        return self.constants[0].shape[0], self.depth

    def multiply(self, op: OperatorBuilder, x: Tensor, bias: Tensor | None, quantizes_data: bool) -> Tensor:
        require(x.shape[-1:] == (self.depth,), f"the data's last axis must be {self.depth}, as the weights'")
        product = op.add(layers.BlockwiseFullyConnected(self.bits, self.size, quantizes_data), x, *self.constants)
        require(not bias or bias.shape == product.shape[-1:], f"the bias must have the shape [{product.shape[-1]}]")
        return op.step(layers.ElementwiseBinary("add"), product, bias) if bias else product

    def look_up(self, op: OperatorBuilder, indices: Tensor) -> Tensor:
        rows = op.add(layers.BlockwiseGather(self.bits, self.size), indices, *self.constants)
        if rows.shape[-1] == self.depth:
            return rows
        return op.step(layers.StridedSlice.along(rows.rank - 1, 0, self.depth), rows)

    def real(self) -> Tensor:
        """Return the weights as float32, for an operator that takes no others."""
        weights, scales, *zero_points = self.constants
        limits.check_tensor(weights.name, self.shape, 4)
        layer, zeros = Blockwise(self.bits, self.size), next(iter(zero_points), None)

        def real_rows(rows: slice) -> Array:
            return layer.real_rows(rows, weights, scales, zeros)[:, : self.depth]

        return Tensor.constant(self.spill.make(self.shape, np.float32, real_rows), name=weights.name)


def _fit(shape: Shape, scales: Tensor, zero_points: Tensor | None, size: int) -> bool:
    if len(shape) != 2 or size not in BLOCK_SIZES or scales.shape != (shape[0], ceil_div(shape[1], size)):
        return False
    if zero_points and zero_points.info.size != 1 and zero_points.shape != scales.shape:
        return False
    return all(x.is_constant and x.info.size for x in filter(None, [scales, zero_points]))


def _unsigned(values: Array, offset: int) -> Array:
    return values if values.dtype.kind == "f" else np.asarray(values.view(np.uint8) + np.uint8(offset))
