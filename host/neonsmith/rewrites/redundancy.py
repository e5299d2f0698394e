"""Rewrites that remove layers which do nothing, undo each other, or repeat another's work."""

import numpy as np

from neonsmith.graph import Layer
from neonsmith.layers import (
    BroadcastTo,
    Cast,
    Concat,
    Dequantize,
    FullyConnected,
    Pad,
    Reduce,
    Reinterpret,
    Reshape,
    StridedSlice,
    Transpose,
)
from neonsmith.rewrites.engine import Replacement, Site, rule


@rule(Layer)
def merge_siblings(site: Site, layer: Layer) -> Replacement:
    twin = None if layer.opaque else site.twin()
    return twin.outputs if twin else None


@rule(BroadcastTo, Cast, Concat, Dequantize, Pad, Reinterpret, Reshape, StridedSlice, Transpose)
def remove_identity(site: Site, layer: Layer) -> Replacement:
    x = site.inputs[0]
    if isinstance(layer, Transpose) and list(layer.axes) != sorted(layer.axes):
        return None
    if isinstance(layer, StridedSlice) and any(taken.step != 1 for taken in layer.ranges(x.shape)):
        return None
    return x if x.info == site.output.info else None


@rule(Reshape)
def merge_reshapes(site: Site, layer: Reshape) -> Replacement:
    first = site.producer(site.inputs[0], Reshape)
    return site.add(Reshape(site.output.shape), *first.inputs) if first else None


@rule(Reshape)
def drop_reshapes_around_product(site: Site, layer: Reshape) -> Replacement:
    """Exporters flatten the data of a product and restore its result, which parts it from what it could take in."""
    product = site.inner(site.inputs[0], FullyConnected)
    flatten = site.producer(product.inputs[0], Reshape) if product else None
    if not product or not flatten or flatten.inputs[0].shape != (*site.output.shape[:-1], flatten.output.shape[-1]):
        return None
    result = site.attempt(product.layer, *flatten.inputs, *product.inputs[1:])
    return result if result and result.info == site.output.info else None


@rule(Transpose)
def merge_transposes(site: Site, layer: Transpose) -> Replacement:
    first = site.producer(site.inputs[0], Transpose)
    return site.add(Transpose(tuple(first.layer.axes[axis] for axis in layer.axes)), *first.inputs) if first else None


@rule(Cast)
def cancel_conversions(site: Site, layer: Cast) -> Replacement:
    """There and back is nothing only by way of a type that holds every value."""
    first = site.producer(site.inputs[0], (Cast, Dequantize))
    if not first or first.inputs[0].info != site.output.info:
        return None
    return first.inputs[0] if np.can_cast(site.output.dtype, first.output.dtype) else None


@rule(Reduce)
def merge_reductions(site: Site, layer: Reduce) -> Replacement:
    first = site.inner(site.inputs[0], Reduce)
    if not first or first.layer.operation != layer.operation:
        return None
    (x,) = first.inputs
    rounds_between = x.dtype.kind != "f" and (x.quantization or layer.operation == "mean")
    if rounds_between and layer.operation not in ("max", "min"):
        return None
    done = first.layer.reduced(x)
    left = [axis for axis in range(x.rank) if first.layer.keep_dims or axis not in done]
    axes = sorted({*done, *(left[axis] for axis in layer.reduced(first.output))})
    return site.reshape(site.add(Reduce(layer.operation, tuple(axes), keep_dims=True), x), site.output.shape)
