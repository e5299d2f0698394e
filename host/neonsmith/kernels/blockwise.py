"""Products with block-quantised weights, and look-ups in them. kernels_c/blockwise.h describes their packing.

That packing is the same for every number of rows and every core. So a table of embeddings that is also a model's last
product is stored once.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from neonsmith.alignment import LINE_BYTES, ceil_div, round_up
from neonsmith.cost import Cost, Traffic, Tuning, issue_cycles
from neonsmith.graph import Array, Node, Tensor
from neonsmith.kernels.family import Family, Lowering
from neonsmith.kernels.varying.needs import HEADERS, Need
from neonsmith.kernels.varying.rows import only_needed
from neonsmith.layers.blockwise import Blockwise, BlockwiseFullyConnected, BlockwiseGather
from neonsmith.numerics.halves import as_exact_bfloat16
from neonsmith.rendering import render
from neonsmith.spill import Spill
from neonsmith.target import Target
from neonsmith.workload import Workload, packed_weights

PANEL = 8  # rows of the weights
_HEADER_BYTES = 32  # of a block of staged data
_MOST_STAGED_ROWS = 64
_STAGED_SHARE = 1 / 8  # of the last cache, for each of several threads


@dataclass(frozen=True)
class Matrix:
    """Packed weights, with the fields of the C type `block_matrix`."""

    packed: Tensor
    channels: int
    blocks: int
    block_size: int
    bits: int
    scale_bytes: int
    zero_point_bytes: int

    @staticmethod
    def of(node: Node, spill: Spill) -> "Matrix":
        layer, (_, weights, scales, *zero_points) = node.layer, node.inputs
        assert isinstance(layer, Blockwise)
        middle = 1 << layer.bits - 1
        # Scales that were bfloat16 before they were exported lose nothing by being so again.
        short_scales = as_exact_bfloat16(scales.value)
        fields = [scales.value if short_scales is None else short_scales]
        fields += [x.value - np.array(middle, x.dtype) for x in zero_points]
        (channels, blocks), stored = scales.shape, weights.value

        def pack(panels: slice) -> Array:
            rows = slice(PANEL * panels.start, PANEL * panels.stop)
            parts = [_interleaved(stored[rows], layer.bits, blocks), *(_by_panels(field[rows]) for field in fields)]
            return np.concatenate(parts, -1)

        block_bytes = layer.block_size * layer.bits + PANEL * sum(field.itemsize for field in fields)
        packed = packed_weights(spill.make((ceil_div(channels, PANEL), blocks, block_bytes), np.uint8, pack))
        zero_point_bytes = fields[1].itemsize if zero_points else 0
        return Matrix(packed, channels, blocks, layer.block_size, layer.bits, fields[0].itemsize, zero_point_bytes)

    @property
    def panels(self) -> int:
        return ceil_div(self.channels, PANEL)


def _whole_panels(rows: Array) -> Array:
    return np.pad(rows, [(0, -len(rows) % PANEL), (0, 0)]).reshape(-1, PANEL, rows.shape[1])


def _by_panels(values: Array) -> Array:
    """Turn [channel, block] into the bytes of [panel, block, channel]."""
    return np.ascontiguousarray(_whole_panels(values).mT).view(np.uint8)


def _interleaved(weights: Array, bits: int, blocks: int) -> Array:
    """Return the bytes of [panel, block], in which each channel in turn has four consecutive weights."""
    panels = _whole_panels(weights)
    if bits == 8:
        signed = panels ^ 0x80
    else:
        low, high = panels[:, :4], panels[:, 4:] ^ 0x88
        signed = np.stack([low & 0x0F | high << 4, low >> 4 | high & 0xF0], -1).reshape(len(panels), 4, -1)
    fours = np.ascontiguousarray(signed).view(np.uint32)
    return np.ascontiguousarray(fours.mT).view(np.uint8).reshape(len(panels), blocks, -1)


@dataclass(frozen=True)
class Product:
    matrix: Matrix
    method: str  # of multiplying: sdot, smlal, fma or plain
    rows: int  # of the data, at most
    tallest: int  # tile
    tuning: Tuning

    @staticmethod
    def of(node: Node, matrix: Matrix, target: Target, neon: bool) -> "Product":
        assert isinstance(node.layer, BlockwiseFullyConnected)
        wide = target.architecture == "aarch64"
        integers = "sdot" if wide and "dotprod" in target.features else "smlal"
        method = "plain" if not neon else integers if node.layer.quantizes_data else "fma"
        tallest = 1 if not neon else 2 if not wide else 8 if method == "fma" else 4
        return Product(matrix, method, math.prod(node.output.shape[:-1]), tallest, target.tuning)

    @property
    def heights(self) -> list[int]:
        return [height for height in (8, 4, 2, 1) if height <= min(self.tallest, self.rows)]

    @property
    def row_bytes(self) -> int:
        """Of one staged row of data."""
        value_bytes = 1 if self.method in ("sdot", "smlal") else 4
        return self.matrix.blocks * (_HEADER_BYTES + self.matrix.block_size * value_bytes)

    @property
    def staged_rows(self) -> int:
        """Those that go through all the weights together."""
        fitting = int(_STAGED_SHARE * 1024 * self.tuning.l2_kib / self.row_bytes) // self.tallest * self.tallest
        return min(max(fitting, self.tallest), _MOST_STAGED_ROWS, self.rows)

    @property
    def cost(self) -> Cost:
        matrix, left, issue, tiles = self.matrix, self.rows, 0.0, 0
        for height in self.heights:
            count, left = divmod(left, height)
            issue += count * matrix.panels * matrix.blocks * self._block_cycles(height)
            tiles += count
        vectors = self.rows * matrix.blocks * matrix.block_size / 4
        staging = issue_cycles(
            self.tuning, multiplies=vectors, vector=5 * vectors, loads=2 * vectors, stores=vectors / 2
        )
        weights, staged = matrix.packed.info.nbytes, self.staged_rows * self.row_bytes
        passes, near = ceil_div(self.rows, self.staged_rows), staged + weights / matrix.panels
        traffic = (
            Traffic("weights", weights, prefetched=1),
            Traffic("weights", weights * (passes - 1), weights + staged, prefetched=1),
            Traffic("weights", weights * (tiles - passes), weights / matrix.panels + self.tallest * self.row_bytes),
            Traffic("scratch", self.rows * self.row_bytes * matrix.panels, near),
        )
        return Cost(issue + staging, traffic, repeated_issue=staging, shared="input")

    def _block_cycles(self, height: int) -> float:
        """For one block of one panel."""
        matrix = self.matrix
        steps, nibbles, zeros = matrix.block_size / 4, matrix.bits == 4, bool(matrix.zero_point_bytes)
        loads = steps * (1 if nibbles else 2) + 2 + 2 * height
        scalar = 4 + matrix.packed.info.nbytes / matrix.panels / matrix.blocks / LINE_BYTES
        price = partial(issue_cycles, self.tuning, scalar=scalar)
        scaling = (2 + 2 * zeros) * height
        if self.method == "sdot":
            multiplies, vector = (2 * steps + 2) * height + scaling, nibbles * (steps + height)
            return price(multiplies=multiplies, vector=vector, half_rate=2 * height, loads=loads + steps / 4 * height)
        if self.method == "smlal":
            widening, sums = 4 * steps * height, (6 if nibbles else 2 * steps + 2) * height
            vector = 3 * nibbles * steps + sums + steps * height
            return price(multiplies=scaling, widening=widening, vector=vector, half_rate=2 * height, loads=loads)
        if self.method == "fma":
            multiplies, vector = 8 * steps * height + scaling, (12 + 3 * nibbles) * steps
            return price(multiplies=multiplies, vector=vector, half_rate=8 * steps, loads=loads + steps * height)
        return issue_cycles(self.tuning, scalar=4 * PANEL * matrix.block_size)


def _lower_product(node: Node, lowering: Lowering, neon: bool) -> Workload:
    x, y, matrix = node.inputs[0], node.output, Matrix.of(node, lowering.spill)
    product, need = Product.of(node, matrix, lowering.target, neon), Need.of(y, lowering).in_whole_pixels
    return Workload(
        f"f32_blockwise_{matrix.bits}bit_{product.heights[0]}x{PANEL}_{product.method}",
        (node,),
        (x, matrix.packed, *need.counts),
        (y,),
        render("blockwise/product.c.j2", layer=node.layer, product=product, matrix=matrix, x=x, y=y, need=need),
        headers=(*HEADERS, "blockwise_neon.h" if neon else "blockwise.h"),
        rows=matrix.panels,
        scratch_bytes=round_up(product.staged_rows * product.row_bytes),
        cost=product.cost,
    )


def _lower_gather(node: Node, lowering: Lowering) -> Workload:
    indices, y, matrix = node.inputs[0], node.output, Matrix.of(node, lowering.spill)
    read = min(indices.info.size / matrix.panels, 1) * matrix.packed.info.nbytes
    whole = Workload(
        f"f32_blockwise_{matrix.bits}bit_gather",
        (node,),
        (indices, matrix.packed),
        (y,),
        render("blockwise/gather.c.j2", matrix=matrix, indices=indices),
        headers=("blockwise.h",),
        rows=indices.info.size,
        cost=Cost(issue_cycles(lowering.target.tuning, scalar=8 * y.info.size), (Traffic("weights", read),)),
    )
    return only_needed(whole, Need.of(y, lowering), [(indices.info.size, y.shape[-1])])


def blockwise_families(neon: bool) -> tuple[Family, Family]:
    return Family((BlockwiseFullyConnected,), partial(_lower_product, neon=neon)), Family(
        (BlockwiseGather,), _lower_gather
    )
