"""Rewrites that take one layer into another. Integer results keep their bits."""

import math
from dataclasses import replace

import numpy as np

from neonsmith.graph import Array, Layer, Node, Tensor
from neonsmith.graph.window import Padding, Window
from neonsmith.layers import (
    Activation,
    Convolution2d,
    DepthwiseConvolution2d,
    ElementwiseBinary,
    FullyConnected,
    Pad,
    Reduce,
    Reshape,
)
from neonsmith.layers.convolution import Sliding
from neonsmith.layers.elementwise import binary
from neonsmith.layers.padding import stored
from neonsmith.layers.pooling import Pooling
from neonsmith.layers.reduction import limits
from neonsmith.layers.weighted import Weighted
from neonsmith.numerics.rounding import UNBOUNDED, Bounds
from neonsmith.rewrites.engine import Match, Replacement, Site, rule

_BOUNDED = (Weighted, ElementwiseBinary, Pooling)


def as_clamp(node: Node) -> tuple[Tensor, Bounds] | None:
    """Return the data and the real bounds of a node that does nothing but clamp floats or quantised values."""
    layer, x = node.layer, next((x for x in node.inputs if not x.is_constant), None)
    if x is None or x.info != node.output.info or not (x.dtype.kind == "f" or x.quantization):
        return None
    if isinstance(layer, Activation) and layer.clamps_to:
        return x, layer.clamps_to
    if not isinstance(layer, ElementwiseBinary) or layer.operation not in ("maximum", "minimum"):
        return None
    limit = node.inputs[node.inputs[0] is x]
    if not limit.is_constant or limit.info.size != 1 or limit.quantization != x.quantization:
        return None
    value = (float(limit.value.item()) - limit.zero_point) * limit.scale
    bounds = (value, math.inf) if layer.operation == "maximum" else (-math.inf, value)
    return None if math.isnan(value) else (x, in_turn(bounds, layer.bounds))


def in_turn(first: Bounds, second: Bounds) -> Bounds:
    """Return the bounds that do the work of two clamps, even if their ranges do not meet."""
    low, high = (min(max(bound, second[0]), second[1]) for bound in first)
    return low, high


@rule(Activation, ElementwiseBinary)
def merge_clamps(site: Site, layer: Layer) -> Replacement:
    """A maximum and a minimum, for one, are a bounded ReLU."""
    second = as_clamp(site.node)
    earlier = site.inner(second[0], Layer) if second else None
    if not second or not earlier or not (first := as_clamp(earlier)):
        return None
    low, high = in_turn(first[1], second[1])
    return site.add(Activation("bounded_relu", high, low), first[0])


@rule(Activation, ElementwiseBinary)
def fuse_activation(site: Site, layer: Layer) -> Replacement:
    clamp = as_clamp(site.node)
    earlier = site.inner(clamp[0], _BOUNDED) if clamp else None
    if not clamp or not earlier:
        return None
    return site.add(replace(earlier.layer, bounds=in_turn(earlier.layer.bounds, clamp[1])), *earlier.inputs)


def as_affine(node: Node) -> tuple[Tensor, Array, Array] | None:
    """Return x, a factor and an offset, for a node that scales and shifts floats by constants along the last axis."""
    layer, x = node.layer, next((x for x in node.inputs if not x.is_constant), None)
    if x is None or x.dtype.kind != "f" or x.shape != node.output.shape:
        return None
    if isinstance(layer, Activation) and layer.function == "linear":
        return x, np.array(layer.parameters[0]), np.array(layer.parameters[1])
    if not isinstance(layer, ElementwiseBinary):
        return None
    x_first = node.inputs[0] is x
    other = node.inputs[x_first]
    if not other.is_constant or math.prod(other.shape[:-1]) != 1:
        return None
    values, one, zero = other.value.astype(np.float64).ravel(), np.ones(()), np.zeros(())
    match layer.operation:
        case "add":
            return x, one, values
        case "subtract":
            return (x, one, -values) if x_first else (x, -one, values)
        case "multiply":
            return x, values, zero
        case "divide" if x_first and values.all():
            return x, 1 / values, zero
    return None


@rule(Activation, ElementwiseBinary)
def fold_scale_and_shift(site: Site, layer: Activation | ElementwiseBinary) -> Replacement:
    """Take a factor or an offset for each channel, as a batch normalisation has, into the weights and the bias."""
    affine = as_affine(site.node)
    earlier = site.inner(affine[0], (Sliding, FullyConnected)) if affine else None
    if not affine or not earlier or earlier.layer.bounds != UNBOUNDED:
        return None
    x, weights, *bias = earlier.inputs
    if not all(given.is_constant for given in (weights, *bias)):
        return None
    factor, offset = (np.broadcast_to(values, site.output.shape[-1:]) for values in affine[1:])
    outputs_last = isinstance(earlier.layer, DepthwiseConvolution2d)
    with np.errstate(all="ignore"):
        if (factor != 1).any():
            by_channel = factor.reshape(-1, *[1] * (0 if outputs_last else weights.rank - 1))
            scaled = np.multiply(weights.value, by_channel, out=np.empty(weights.shape, x.dtype))
            weights = replace(weights, data=scaled)
        shifted = (offset + (bias[0].value * factor if bias else 0)).astype(x.dtype)
    if not (np.isfinite(weights.value).all() and np.isfinite(shifted).all()):
        return None
    bounds = layer.bounds if isinstance(layer, ElementwiseBinary) else UNBOUNDED
    return site.add(replace(earlier.layer, bounds=bounds), x, weights, Tensor.constant(shifted, name="bias"))


@rule(Activation, ElementwiseBinary)
def lift_over_reshape(site: Site, layer: Layer) -> Replacement:
    """Bring a clamp, a factor or an offset next to the weighted layer that can take it in."""
    match = as_clamp(site.node) or as_affine(site.node)
    reshape = site.inner(match[0], Reshape) if match else None
    if not reshape or not site.is_inner(reshape.inputs[0], Weighted):
        return None
    (x,) = reshape.inputs
    if x.shape[-1:] != site.output.shape[-1:] and any(y.info.size != 1 for y in site.inputs if y.is_constant):
        return None
    inputs = (site.reshape(y, (y.info.size,)) if y.is_constant else x for y in site.inputs)
    return site.move(reshape, reshape.layer, site.add(layer, *inputs))


def _spatial_pad(site: Site) -> Match[Pad] | None:
    """Return the Pad before a layer with windows, if it puts a constant around the spatial axes alone."""
    pad = site.producer(site.inputs[0], Pad)
    spatial = pad and pad.layer.mode == "constant" and not any(pad.layer.padding[0] + pad.layer.padding[-1])
    return pad if pad and spatial and pad.backend == site.node.backend and pad.inputs[0].info.size else None


def _widened(windows: tuple[Window, ...], pad: Pad) -> Padding:
    pairs = zip(windows, pad.padding[1:-1], strict=True)
    return tuple((window.before + before, window.after + after) for window, (before, after) in pairs)


@rule(Convolution2d, DepthwiseConvolution2d)
def fold_pad_into_convolution(site: Site, layer: Convolution2d | DepthwiseConvolution2d) -> Replacement:
    x, weights, *bias = site.inputs
    pad = _spatial_pad(site)
    if not pad or stored(pad.layer.value, x.info) != x.zero_point:
        return None
    padding = _widened(layer.geometry(x, weights), pad.layer)
    return site.add(replace(layer, padding=padding), *pad.inputs, weights, *bias)


@rule(Pooling)
def fold_pad_into_pooling(site: Site, layer: Pooling) -> Replacement:
    """A maximum needs padding that can never win, and an average needs zeros, which it must then count."""
    (x,) = site.inputs
    pad = _spatial_pad(site)
    if not pad or layer.ceiling:
        return None
    value, windows = stored(pad.layer.value, x.info), layer.geometry(x)
    if layer.kind == "max":
        allowed = bool(value <= _least(site, pad.inputs[0]))
    else:
        allowed = bool(value == x.zero_point) and (layer.count_padding or not any(w.before or w.after for w in windows))
    padded = replace(layer, padding=_widened(windows, pad.layer), count_padding=layer.kind != "max")
    return site.attempt(padded, *pad.inputs) if allowed else None


@rule(Reduce)
def take_extreme_before_pad(site: Site, layer: Reduce) -> Replacement:
    """Dynamic quantisation finds the range of padded floats. The padding is then needed only once they are bytes."""
    (x,) = site.inputs
    pad = site.producer(x, Pad) if layer.operation in ("min", "max") and x.dtype == np.float32 else None
    if not pad or pad.layer.mode != "constant" or not pad.inputs[0].info.size:
        return None
    padded = {axis for axis, pair in enumerate(pad.layer.padding) if any(pair)}
    if not padded or not padded <= set(layer.reduced(x)):
        return None
    operation = "minimum" if layer.operation == "min" else "maximum"
    return binary(site.add, operation, site.add(layer, *pad.inputs), pad.layer.value)


def _least(site: Site, x: Tensor) -> Array | float:
    """Return the least value that a tensor can hold, which is zero after a ReLU."""
    earlier = site.peek(x, Layer)
    if earlier and (clamp := as_clamp(earlier)):
        return stored(clamp[1][0], x.info)
    if earlier and isinstance(earlier.layer, _BOUNDED) and (x.dtype.kind == "f" or x.quantization):
        return stored(earlier.layer.bounds[0], x.info)
    return limits(x)[0]
