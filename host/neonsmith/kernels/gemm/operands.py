"""A layer's weights and bias as the kernels want them: signed, with every zero point gone."""

from dataclasses import dataclass

import numpy as np

from neonsmith.graph import Array, Node, Tensor
from neonsmith.layers import DepthwiseConvolution2d
from neonsmith.spill import Spill, slabs


@dataclass(frozen=True)
class Operands:
    """uint8 data counts as int8 data that is 128 lower, so that all arithmetic is signed."""

    weights: Array  # [outputs, height, width, inputs of a group]; int16 if quantised, as they may pass 8 bits
    bias: Array  # holds the data's zero point times the sum of the weights
    data: np.dtype[np.generic]
    zero: int  # the data that means zero

    @staticmethod
    def of(node: Node, spill: Spill) -> "Operands":
        x, _, *given = node.inputs
        if x.dtype.kind != "f":
            filters = _Filters.of(node)
            weights = spill.make(filters.stored.shape, np.int16, filters.centred)
            return Operands(weights, _signed_bias(node, filters), signed_type(x), signed_zero(x))
        weights = _by_outputs(node, node.inputs[1].value)
        if not weights.flags.c_contiguous:
            weights = spill.make(weights.shape, weights.dtype, weights.__getitem__)
        return Operands(weights, given[0].value if given else np.zeros(len(weights), weights.dtype), x.dtype, 0)


@dataclass(frozen=True)
class _Filters:
    """Integer weights by output channel, which are widened only a few channels at a time."""

    stored: Array
    zero_points: Array

    @staticmethod
    def of(node: Node) -> "_Filters":
        kernel = node.inputs[1]
        zero_points = np.int16(kernel.quantization.broadcast(kernel.rank)[1] if kernel.quantization else 0)
        return _Filters(_by_outputs(node, kernel.value), _by_outputs(node, np.broadcast_to(zero_points, kernel.shape)))

    def centred(self, outputs: slice) -> Array:
        return np.asarray(self.stored[outputs] - self.zero_points[outputs])

    def sums(self, function: np.ufunc) -> Array:
        parts = (function(self.centred(outputs)).sum((1, 2, 3), np.int64) for outputs in slabs(self.stored.shape))
        return np.concatenate([np.zeros(0, np.int64), *parts])


def largest_sums(node: Node) -> Array:
    """Bound the magnitude of each channel's integer sums, over all data."""
    filters = _Filters.of(node)
    products = filters.sums(np.abs) << (8 * node.inputs[0].dtype.itemsize - 1)
    return np.asarray(products + np.abs(_signed_bias(node, filters)))


def _signed_bias(node: Node, filters: _Filters) -> Array:
    x, _, *given = node.inputs
    return np.asarray((given[0].value if given else 0) - signed_zero(x) * filters.sums(np.positive))


def _by_outputs(node: Node, weights: Array) -> Array:
    if isinstance(node.layer, DepthwiseConvolution2d):
        return weights.transpose(3, 1, 2, 0)
    return weights[:, None, None, :] if weights.ndim == 2 else weights


def signed_offset(tensor: Tensor) -> int:
    return 128 if tensor.dtype == np.uint8 else 0


def signed_zero(tensor: Tensor) -> int:
    """Return the signed value that means zero, for a tensor whose channels agree on it."""
    return (tensor.quantization.zero_points[0] if tensor.quantization else 0) - signed_offset(tensor)


def signed_type(tensor: Tensor) -> np.dtype[np.generic]:
    return np.dtype(np.int8) if tensor.dtype == np.uint8 else tensor.dtype


def as_bytes(values: Array) -> Array:
    """Return the bytes of each item along the first axis, as rows."""
    return np.ascontiguousarray(values).reshape(len(values), -1).view(np.uint8)
