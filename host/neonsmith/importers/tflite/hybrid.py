"""Dynamic-range quantisation: float data meets 8-bit weights, and is quantised by its own range as the model runs."""

from dataclasses import replace

import numpy as np

from neonsmith import layers
from neonsmith.graph import Tensor
from neonsmith.importers.tflite.operation import Operation
from neonsmith.layers.arithmetic import UNBOUNDED


def is_hybrid(x: Tensor, weights: Tensor) -> bool:
    quantization = weights.quantization
    symmetric = quantization and not any(quantization.zero_points) and quantization.axis in (None, 0)
    return bool(
        x.dtype == np.float32 and weights.dtype == np.int8 and weights.is_constant and symmetric and x.info.size
    )


def hybrid_product(
    op: Operation,
    layer: layers.Convolution2d | layers.FullyConnected,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    *,
    asymmetric: bool,
) -> Tensor:
    """As in LiteRT, each image of a convolution has a range of its own, and so has each row of a matrix."""
    assert weights.quantization
    layer = replace(layer, raw_sums=True, bounds=UNBOUNDED, quantization=None)
    if asymmetric and isinstance(layer, layers.Convolution2d):  # the zero point, which pads, is not known yet
        padding = tuple((window.before, window.after) for window in layer.geometry(x, weights))
        x, layer = op.step(layers.Pad(((0, 0), *padding, (0, 0))), x), replace(layer, padding="valid")
    axes = (1, 2, 3) if isinstance(layer, layers.Convolution2d) else (-1,)
    quantized, scale, zero_point = _quantized(op, x, axes, asymmetric)
    sums = op.add(layer, quantized, Tensor.constant(weights.value, name=weights.name))
    if zero_point:
        totals = Tensor.constant(weights.value.reshape(weights.shape[0], -1).sum(1, np.int32))
        sums = op.arithmetic(
            "subtract", sums, op.arithmetic("multiply", op.step(layers.Cast("int32"), zero_point), totals)
        )
    scales = op.arithmetic("multiply", scale, Tensor.constant(np.array(weights.quantization.scales, np.float32)))
    result = op.arithmetic("multiply", op.step(layers.Cast("float32"), sums), scales)
    return op.clamp(op.arithmetic("add", result, op.reshape(bias, (-1,))) if bias else result)


def _quantized(
    op: Operation, x: Tensor, axes: tuple[int, ...], asymmetric: bool
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Return int8 data, its scale and, if it has one, its zero point as a float."""

    def rounded(value: Tensor) -> Tensor:
        return op.step(layers.ElementwiseUnary("round"), value)

    lowest, highest = (op.step(layers.Reduce(extreme, axes, keep_dims=True), x) for extreme in ("min", "max"))
    below, above = (
        op.arithmetic("maximum", op.step(layers.ElementwiseUnary("neg"), lowest), 0),
        op.arithmetic("maximum", highest, 0),
    )
    span = op.arithmetic("maximum", op.arithmetic("add" if asymmetric else "maximum", below, above), 1e-30)
    scale = op.arithmetic("divide", span, 255 if asymmetric else 127)
    steps, zero_point = op.arithmetic("multiply", x, op.arithmetic("divide", 1, scale)), None
    if asymmetric:
        zero_point = op.arithmetic("subtract", rounded(op.arithmetic("divide", below, scale)), 128)
        steps = op.arithmetic("add", steps, zero_point)
    return (
        op.step(layers.Cast("int8"), op.step(layers.Activation("bounded_relu", 127, -128), rounded(steps))),
        scale,
        zero_point,
    )
