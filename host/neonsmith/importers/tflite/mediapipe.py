"""Converts MediaPipe's custom operators. Their options are the bytes of C structs."""

import struct

import numpy as np

from neonsmith import layers
from neonsmith.errors import require
from neonsmith.graph import Tensor
from neonsmith.importers import limits
from neonsmith.importers.tflite.operation import Operation, converts

_TILES = "MediaPipe's custom operator, where the windows tile the image"


@converts("Convolution2DTransposeBias", note="MediaPipe's custom operator")
def transposed_with_bias(op: Operation, x: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    padding, across, down = _fields(op, 3)
    require(padding in (1, 2), f"its padding is {padding}, and not SAME or VALID")
    layer = layers.TransposeConvolution2d((down, across), "same" if padding == 1 else "valid")
    return op.add(layer, x, op.real(weights), op.reshape(op.real(bias), weights.shape[:1]))


@converts("MaxPoolingWithArgmax2D", note=_TILES)
def pool_with_places(op: Operation, x: Tensor) -> tuple[Tensor, Tensor]:
    """It also gives the place of each maximum in its window, as a float."""
    (batch, height, width, channels), (rows, columns) = x.shape, _window(op)
    require(height % rows == width % columns == 0, f"windows of {rows}x{columns} do not tile {x.info}")
    tiles = op.reshape(x, (batch * height // rows, rows, width // columns, columns * channels))
    windows = op.reshape(op.step(layers.Transpose((0, 2, 1, 3)), tiles), (-1, rows * columns, channels))
    pooled = op.add(layers.Pooling2d("max", (rows, columns), (rows, columns)), x)
    places = op.step(layers.ArgMinMax("max", 1, dtype="int32"), windows)
    return pooled, op.step(layers.Cast("float32"), op.reshape(places, pooled.shape))


@converts("MaxUnpooling2D", note=_TILES)
def unpool(op: Operation, x: Tensor, places: Tensor) -> Tensor:
    (batch, height, width, channels), (rows, columns) = x.shape, _window(op)
    limits.check_tensor(op.name, (rows, columns), 4)
    spread = batch * height, 1, width, 1, channels
    window = np.arange(rows * columns, dtype=np.int32).reshape(rows, 1, columns, 1)
    hit = op.step(layers.Comparison("equal"), op.step(layers.Cast("int32"), op.reshape(places, spread)), window)
    filled = op.add(layers.Select(), hit, op.reshape(x, spread), np.zeros((), x.dtype))
    return op.reshape(filled, (batch, height * rows, width * columns, channels))


def _window(op: Operation) -> tuple[int, int]:
    _, across, down, columns, rows = _fields(op, 5)
    require((down, across) == (rows, columns) and min(rows, columns) > 0, "its strides must be its window's sizes")
    return rows, columns


def _fields(op: Operation, count: int) -> tuple[int, ...]:
    """Return the numbers that come before the fused activation, which early models leave out."""
    options = op.operator.custom_options
    require(len(options) >= 4 * count, "its options are missing")
    require(not any(options[4 * count : 4 * count + 4]), "neonsmith does not support its option activation")
    return struct.unpack_from(f"<{count}i", options)
