"""Converts QuantizeLinear and DequantizeLinear. The rewrites turn the float layers between them into integer ones."""

import numpy as np
from onnx import TensorProto

from neonsmith import layers
from neonsmith.alignment import ceil_div
from neonsmith.errors import require
from neonsmith.graph import Quantization, Tensor
from neonsmith.graph.axes import positive_axis, resized
from neonsmith.importers.blocks import Blocks
from neonsmith.importers.onnx.constants import computed_type
from neonsmith.importers.onnx.operation import Operation, along, converts


@converts("QuantizeLinear", "com.microsoft.QuantizeLinear", note="to 8 or 16 bits", recoded=True)
def quantize_linear(op: Operation, x: Tensor, scale: Tensor, zero_point: Tensor | None = None) -> Tensor:
    op.implied("saturate")  # of 8-bit floats, which are refused
    require(computed_type(op.integer("precision", 0) or 1).kind == "f", "its attribute precision is not a float type")
    code = op.integer("output_dtype", 0) or TensorProto.UINT8
    zero_point = zero_point or _zero(op, code)
    result = quantize(op, op.cast(x, "float32"), scale, zero_point, op.integer("axis", 1), op.integer("block_size", 0))
    if zero_point in op.walk.constants.recoded:
        require(zero_point.dtype == np.int16, "it quantises to 2 or 4 bits, which only weights may have")
        op.walk.constants.recoded.add(result)
    return result


@converts(
    "DequantizeLinear", "com.microsoft.DequantizeLinear", note="weights may have 2 or 4 bits", scaled=True, recoded=True
)
def dequantize_linear(op: Operation, x: Tensor, scale: Tensor, zero_point: Tensor | None = None) -> Tensor:
    require(computed_type(op.integer("output_dtype", 0) or 1).kind == "f", "its attribute output_dtype is not a float")
    if x in op.walk.constants.recoded and x.dtype == np.int16:
        zero_point = zero_point or _zero(op, TensorProto.UINT16)
    axis, block = op.integer("axis", 1), op.integer("block_size", 0)
    _check_types(x, zero_point)
    if block and x.rank == scale.rank == 2 and x.is_constant:
        axis, bits = positive_axis(axis, 2), 4 if x in op.walk.constants.recoded else 8
        rows = [
            op.move_axis(part, axis, 1) if part.rank == 2 else part for part in filter(None, (x, scale, zero_point))
        ]
        if blocks := Blocks.of(rows[0], rows[1], rows[2] if zero_point else None, bits, block, op.walk.builder.spill):
            result = op.move_axis(blocks.real(), 1, axis)
            op.walk.constants.blocks[result, axis] = blocks
            return result
    return dequantize(op, x, scale, zero_point, axis, block)


def _zero(op: Operation, code: int) -> Tensor:
    return op.walk.constants.tensor(TensorProto(name="zero point", data_type=code, int32_data=[0]))


def quantize(op: Operation, x: Tensor, scale: Tensor, zero_point: Tensor, axis: int = 1, block: int = 0) -> Tensor:
    """Only a tensor that comes at run time and has one scale keeps it, since layers could not move any other."""
    dtype = zero_point.dtype
    require(dtype.kind in "iu", f"its zero point must be an integer, and is {dtype}")
    if quantization := _fixed(x, scale, zero_point, axis, block):
        layer = layers.Quantize(dtype.name, quantization, "even")
        if x.is_constant:
            return op.reinterpret(layer.fold([x])[0], None)
        result = op.step(layer, x)
        return result if quantization.axis is None else op.reinterpret(result, None)
    steps = op.unary("round", op.binary("divide", x, _spread(op, x, scale, axis, block)))
    return op.cast(op.binary("add", steps, _spread(op, x, op.cast(zero_point, "float32"), axis, block)), dtype)


def dequantize(
    op: Operation, x: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int = 1, block: int = 0
) -> Tensor:
    _check_types(x, zero_point)
    if quantization := _fixed(x, scale, zero_point, axis, block):
        return op.step(layers.Dequantize(), op.reinterpret(x, quantization))
    return real_values(op, x, scale, zero_point, axis, block)


def _check_types(x: Tensor, zero_point: Tensor | None) -> None:
    require(x.dtype.kind in "iu", f"its data must be integers, and is {x.dtype}")
    require(not zero_point or zero_point.dtype == x.dtype, f"its zero point must be {x.dtype}, as its data is")


def real_values(op: Operation, x: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int, block: int) -> Tensor:
    """Dequantise with float arithmetic, which no rewrite turns into an integer layer."""
    steps = op.cast(x, "float32")
    if zero_point:
        steps = op.binary("subtract", steps, _spread(op, x, op.cast(zero_point, "float32"), axis, block))
    return op.binary("multiply", steps, _spread(op, x, scale, axis, block))


def _fixed(x: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int, block: int) -> Quantization | None:
    """Return the quantisation, unless it comes at run time, goes by blocks, or has a scale that is not positive."""
    if not scale.is_constant or (zero_point and not zero_point.is_constant) or not scale.info.size:
        return None
    several = scale.info.size > 1
    if (several and (block or scale.rank > 1)) or not (np.isfinite(scale.value) & (scale.value > 0)).all():
        return None
    return Quantization(
        scale.value, zero_point.value if zero_point else 0, positive_axis(axis, x.rank) if several else None
    )


def _spread(op: Operation, x: Tensor, values: Tensor, axis: int, block: int) -> Tensor:
    """Return scales or zero points in a shape that broadcasts against the data."""
    if values.info.size == 1:
        return op.reshape(values, ())
    axis = positive_axis(axis, x.rank)
    if not block:
        return op.reshape(values, along(axis, x.rank)) if values.rank == 1 else values
    fits = block > 0 and values.shape == resized(x.shape, axis, ceil_div(x.shape[axis], block))
    require(fits, f"{values.info} does not hold a value for each block of {block} in {x.info}")
    operands = values, Tensor.constant(np.arange(x.shape[axis]) // block)
    if x.is_constant and values.is_constant:  # no folding makes what grows this much, and weights must be constants
        return layers.Gather(axis).fold(operands)[0]
    return op.step(layers.Gather(axis), *operands)
