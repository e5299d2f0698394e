"""Converts pooling."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from neonsmith import layers
from neonsmith.errors import require
from neonsmith.graph import Tensor
from neonsmith.importers.onnx.geometry import Geometry
from neonsmith.importers.onnx.operation import Operation, converts
from neonsmith.layers.pooling import Pooling
from neonsmith.layers.window import windows


@converts("MaxPool", note="without the output Indices", scaled=True)
def max_pool(op: Operation, x: Tensor) -> Tensor:
    op.implied("storage_order")  # of the indices
    geometry = Geometry.of(op, x)
    return geometry.narrowed(op.add(_layer(geometry, "max"), geometry.widened(x)))


@converts("AveragePool", note="not with dilations, ceil_mode and count_include_pad all at once")
def average_pool(op: Operation, x: Tensor) -> Tensor:
    geometry = Geometry.of(op, x)
    layer = replace(_layer(geometry, "average"), count_padding=op.flag("count_include_pad"))
    disputed = layer.ceiling and layer.count_padding and max(layer.dilation) > 1
    require(not disputed, "ONNX and ONNX Runtime disagree on dilations with ceil_mode and count_include_pad")
    return geometry.narrowed(op.add(layer, geometry.widened(x)))


@converts("LpPool")
def lp_pool(op: Operation, x: Tensor) -> Tensor:
    """A sum is an average in which every window counts all of its taps."""
    geometry = Geometry.of(op, x)
    layer, x = _layer(geometry, "average"), geometry.widened(x)
    found = windows(x.shape[2:], layer.size, layer.stride, layer.dilation, layer.padding, layer.ceiling)
    layer = replace(layer, padding=tuple((w.before, w.after) for w in found), ceiling=False, count_padding=True)
    return geometry.narrowed(_norm(op, x, lambda powers: op.times(op.add(layer, powers), math.prod(layer.size))))


@converts("GlobalAveragePool", "GlobalMaxPool")
def global_pool(op: Operation, x: Tensor) -> Tensor:
    return _over_image(op, x, "max" if op.kind == "GlobalMaxPool" else "mean")


@converts("GlobalLpPool")
def global_lp_pool(op: Operation, x: Tensor) -> Tensor:
    return _norm(op, x, lambda powers: _over_image(op, powers, "sum"))


def _layer(geometry: Geometry, kind: Literal["max", "average"]) -> Pooling:
    require(geometry.op.integers("kernel_shape"), "its attribute kernel_shape is empty")
    layer = layers.Pooling3d if geometry.axes == 3 else layers.Pooling2d
    options = geometry.sizes("kernel_shape", 1), geometry.stride, geometry.padding, geometry.dilation
    return layer(kind, *options, geometry.op.flag("ceil_mode"), layout=geometry.layout)


def _over_image(op: Operation, x: Tensor, operation: Literal["max", "mean", "sum"]) -> Tensor:
    return op.add(layers.Reduce(operation, tuple(range(2, x.rank)), keep_dims=True), x)


def _norm(op: Operation, x: Tensor, total: Callable[[Tensor], Tensor]) -> Tensor:
    order = op.integer("p", 2)
    require(order > 0, f"its attribute p is {order}, which is not positive")
    return op.binary("power", total(op.binary("power", op.unary("abs", x), order)), 1 / order)
