"""Converts the operators on quantised data, ONNX Runtime's too.

Each is defined as a float operator between DequantizeLinear and QuantizeLinear, and is imported as that. So one set of
rewrites makes 8-bit layers of both spellings, and what no 8-bit layer can do still runs.
"""

from collections.abc import Callable

from neonsmith import layers
from neonsmith.errors import require
from neonsmith.graph import Tensor
from neonsmith.importers.onnx.dynamic import integer_product
from neonsmith.importers.onnx.norms import along_rows
from neonsmith.importers.onnx.operation import Operation, converts, like
from neonsmith.importers.onnx.pooling import average_pool, global_pool, max_pool
from neonsmith.importers.onnx.quantization import dequantize, quantize
from neonsmith.importers.onnx.reductions import reduced_axes
from neonsmith.importers.onnx.weighted import convolution, general_product, matmul

UNARY: dict[str, Callable[[Operation, Tensor], Tensor]] = {
    "QLinearAveragePool": lambda op, x: _in_layout(op, x, lambda image: average_pool(op, image)),
    "QLinearGlobalAveragePool": lambda op, x: _in_layout(op, x, lambda image: global_pool(op, image)),
    "QLinearLeakyRelu": lambda op, x: op.add(layers.Activation("leaky_relu", op.number("alpha", 0.01)), x),
    "QLinearReduceMean": lambda op, x: op.add(layers.Mean(reduced_axes(op, None), op.flag("keepdims", True)), x),
    "QLinearSigmoid": lambda op, x: op.add(layers.Activation("sigmoid"), x),
    "QLinearSoftmax": lambda op, x: along_rows(op, "Softmax", x, op.integer("opset")),
}


@converts(*(f"com.microsoft.{kind}" for kind in UNARY), scaled=True)
def unary(
    op: Operation, x: Tensor, x_scale: Tensor, x_zero: Tensor | None, y_scale: Tensor, y_zero: Tensor | None = None
) -> Tensor:
    return quantize(op, UNARY[op.kind](op, dequantize(op, x, x_scale, x_zero)), y_scale, y_zero or like(x, 0))


@converts("QLinearMatMul", "com.microsoft.QLinearAdd", "com.microsoft.QLinearMul", scaled=True)
def binary(
    op: Operation,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None,
    y_scale: Tensor,
    y_zero: Tensor | None = None,
) -> Tensor:
    """A product's scales may run along the rows of a and the columns of b."""
    left, right = dequantize(op, a, a_scale, a_zero, axis=-2), dequantize(op, b, b_scale, b_zero, axis=-1)
    if op.kind == "QLinearMatMul":
        real = matmul(op, left, right)
    else:
        real = op.add(layers.ElementwiseBinary("add" if op.kind == "QLinearAdd" else "multiply"), left, right)
    return quantize(op, real, y_scale, y_zero or like(a, 0), axis=-2)


@converts("QLinearConv", "com.microsoft.QLinearConv", scaled=True)
def quantized_convolution(
    op: Operation,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor | None = None,
) -> Tensor:
    weights = dequantize(op, w, w_scale, w_zero, axis=0)
    bias = bias and dequantize(op, bias, op.binary("multiply", x_scale, w_scale), None, axis=0)
    real = _in_layout(op, dequantize(op, x, x_scale, x_zero), lambda image: convolution(op, image, weights, bias))
    return quantize(op, real, y_scale, y_zero)


@converts("com.microsoft.QGemm", scaled=True)
def quantized_gemm(
    op: Operation,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    c: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero: Tensor | None = None,
) -> Tensor:
    """Without a scale for the output, that is float."""
    a_scale = op.times(a_scale, op.number("alpha", 1))
    sum_scale = op.binary("multiply", a_scale, b_scale)
    if not y_scale:
        a, b = (op.move_axis(x, 0, 1) if op.flag(name) else x for x, name in ((a, "transA"), (b, "transB")))
        sums = op.plus(integer_product(op, a, b, a_zero, b_zero), c and op.reinterpret(c, None))
        return op.binary("multiply", op.cast(sums, "float32"), sum_scale)
    weights = dequantize(op, b, b_scale, b_zero, axis=0 if op.flag("transB") else 1)
    if c and c.shape[-1:] != sum_scale.shape[-1:] and sum_scale.info.size > 1:
        c = op.step(layers.BroadcastTo((*c.shape[:-1], sum_scale.info.size)), c)
    bias = c and dequantize(op, c, sum_scale, None, axis=-1)
    real = general_product(op, dequantize(op, a, a_scale, a_zero), weights, bias, alpha=1, beta=1)
    return quantize(op, real, y_scale, y_zero or like(a, 0))


@converts("com.microsoft.QLinearConcat", scaled=True)
def quantized_concat(op: Operation, y_scale: Tensor, y_zero: Tensor, *inputs: Tensor) -> Tensor:
    return quantize(op, op.add(layers.Concat(op.integer("axis")), *_reals(op, inputs)), y_scale, y_zero)


@converts("com.microsoft.QLinearWhere", scaled=True)
def quantized_where(op: Operation, condition: Tensor, *inputs: Tensor) -> Tensor:
    require(len(inputs) == 8, "it must have 9 inputs")
    return quantize(op, op.add(layers.Select(), condition, *_reals(op, inputs[:6])), inputs[6], inputs[7])


@converts("com.microsoft.NhwcMaxPool", scaled=True)
def channels_last_max_pool(op: Operation, x: Tensor) -> Tensor:
    return op.move_axis(max_pool(op, op.move_axis(x, -1, 1))[0], 1, -1)


def _reals(op: Operation, inputs: tuple[Tensor, ...]) -> list[Tensor]:
    require(len(inputs) % 3 == 0, "each of its tensors needs a scale and a zero point")
    return [dequantize(op, *triple) for triple in zip(inputs[::3], inputs[1::3], inputs[2::3], strict=True)]


def _in_layout(op: Operation, x: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
    return op.move_axis(compute(op.move_axis(x, -1, 1)), 1, -1) if op.flag("channels_last") else compute(x)
