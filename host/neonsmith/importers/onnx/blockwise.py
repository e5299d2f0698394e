"""Converts ONNX Runtime's operators on weights of a few bits, which have a scale for each block of a row."""

import numpy as np

from neonsmith import layers
from neonsmith.alignment import ceil_div
from neonsmith.errors import require
from neonsmith.graph import Shape, Tensor
from neonsmith.graph.axes import positive_axis
from neonsmith.importers.blocks import Blocks
from neonsmith.importers.converting import known
from neonsmith.importers.onnx.operation import Operation, converts
from neonsmith.importers.onnx.quantization import real_values

_INT8_DATA = 4  # the accuracy level that allows it


@converts("com.microsoft.MatMulNBits")
def blockwise_product(
    op: Operation,
    x: Tensor,
    weights: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    groups: None = None,
    bias: Tensor | None = None,
) -> Tensor:
    quantizes_data = op.integer("accuracy_level", 0) == _INT8_DATA
    op.only("weight_prepacked", 0)
    shape, block = (op.integer("N"), op.integer("K")), op.integer("block_size")
    require(block > 0, f"its attribute block_size is {block}")
    nbytes = shape[0] * ceil_div(shape[1], block) * ceil_div(block * _bits(op), 8)
    require(weights.info.size == nbytes, f"its attributes describe {nbytes:,} bytes of weights, and not {weights.info}")
    scales = op.reshape(scales, (shape[0], ceil_div(shape[1], block)))
    if zero_points and zero_points.dtype.kind == "f":
        zero_points = op.reshape(zero_points, scales.shape)
    else:
        zero_points = _zero_points(op, zero_points, scales.shape)
    if blocks := _blocks(op, weights, shape, scales, zero_points, block):
        return blocks.multiply(op, x, bias, quantizes_data)
    real = real_values(op, _unpacked(op, weights, shape), scales, zero_points, 1, block)
    return op.add(layers.FullyConnected(), x, real, *filter(None, [bias]))


@converts("com.microsoft.GatherBlockQuantized", recoded=True)
def blockwise_gather(
    op: Operation, table: Tensor, indices: Tensor, scales: Tensor, zero_points: Tensor | None = None
) -> Tensor:
    bits, block = _bits(op), op.integer("block_size", 128)
    gathered = positive_axis(op.integer("gather_axis", 0), table.rank)
    quantized = positive_axis(op.integer("quantize_axis", 1), table.rank)
    by_rows = (gathered, quantized) == (0, 1)
    if table in op.walk.constants.recoded:
        blocks = Blocks.of(table, scales, zero_points, 4, block, op.walk.builder.spill) if by_rows else None
    else:
        shape = (*table.shape[:-1], table.shape[-1] * 8 // bits)
        zero_points = _zero_points(op, zero_points, scales.shape)
        blocks = _blocks(op, table, shape, scales, zero_points, block) if by_rows else None
        table = table if blocks else _unpacked(op, table, shape)
    if blocks:
        return blocks.look_up(op, indices)
    return op.add(layers.Gather(gathered), real_values(op, table, scales, zero_points, quantized, block), indices)


def _blocks(
    op: Operation, packed: Tensor, shape: Shape, scales: Tensor, zero_points: Tensor, block: int
) -> Blocks | None:
    """Whole blocks of 4 or 8 bits are already as the layers take them."""
    if len(shape) != 2:
        return None
    (channels, depth), bits, spill = shape, _bits(op), op.walk.builder.spill
    rows = op.reshape(packed, (channels, packed.info.size // max(channels, 1)))
    as_stored = Blocks.of_packed(rows, depth, scales, zero_points, bits, block, spill)
    return as_stored or Blocks.of(_unpacked(op, packed, shape), scales, zero_points, bits, block, spill)


def _bits(op: Operation) -> int:
    bits = op.integer("bits", 4)
    require(bits in (2, 4, 8), f"its attribute bits is {bits}, and not 2, 4 or 8")
    return bits


def _zero_points(op: Operation, packed: Tensor | None, shape: Shape) -> Tensor:
    """Without any, zero is the middle of the range."""
    return _unpacked(op, packed, shape) if packed else Tensor.constant(np.uint8(1 << _bits(op) - 1))


def _unpacked(op: Operation, packed: Tensor, shape: Shape) -> Tensor:
    """Each row starts on a new byte, and each byte holds its first value in its lowest bits."""
    bits = _bits(op)
    require(packed.dtype == np.uint8, f"{packed.name!r} must be uint8, and is {packed.dtype}")
    stored, mask = known(packed, "weights"), (1 << bits) - 1
    values = np.stack([stored >> shift & mask for shift in range(0, 8, bits)], -1)
    rows = values.reshape(*shape[:-1], -1)[..., : shape[-1]]
    require(rows.shape == shape, f"{packed.info} does not hold {list(shape)} values of {bits} bits")
    return Tensor.constant(rows, name=packed.name)
