"""Layers that keep every element, and change the shape or the order of the axes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from neonsmith.errors import require
from neonsmith.graph import Add, Array, Composite, Layer, Quantization, Shape, Tensor, TensorInfo


@dataclass(frozen=True)
class Reshape(Layer):
    """The same elements in another shape. One size may be -1, for whatever is left."""

    shape: Shape

    def infer(self, x: Tensor) -> TensorInfo:
        known = math.prod(size for size in self.shape if size != -1)
        require(self.shape.count(-1) <= (known > 0), f"the shape {list(self.shape)} leaves too much open")
        shape = [x.info.size // known if size == -1 else size for size in self.shape]
        require(math.prod(shape) == x.info.size, f"{x.info.size} elements do not fill the shape {list(self.shape)}")
        quantization = x.quantization
        if quantization and quantization.axis is not None:
            outer, size = math.prod(x.shape[: quantization.axis]), x.shape[quantization.axis]
            axes = [axis for axis in range(len(shape)) if (math.prod(shape[:axis]), shape[axis]) == (outer, size)]
            require(axes, "the axis that has a scale for each index must stay whole")
            quantization = Quantization(quantization.scales, quantization.zero_points, axes[0])
        return TensorInfo(shape, x.dtype, quantization)

    def evaluate(self, x: Tensor) -> Array:
        return x.value.reshape(self.shape)


@dataclass(frozen=True)
class Transpose(Layer):
    """Axis i of the output is axis `axes[i]` of the input."""

    axes: tuple[int, ...]

    def infer(self, x: Tensor) -> TensorInfo:
        require(sorted(self.axes) == list(range(x.rank)), f"{list(self.axes)} must name each of {x.rank} axes once")
        quantization = x.quantization
        if quantization and quantization.axis is not None:
            quantization = Quantization(
                quantization.scales, quantization.zero_points, self.axes.index(quantization.axis)
            )
        return TensorInfo((x.shape[axis] for axis in self.axes), x.dtype, quantization)

    def evaluate(self, x: Tensor) -> Array:
        return x.value.transpose(self.axes)


@dataclass(frozen=True)
class Permute(Composite):
    """Axis i of the input becomes axis `axes[i]` of the output: the inverse of Transpose."""

    axes: tuple[int, ...]

    def expand(self, add: Add, x: Tensor) -> Tensor:
        require(sorted(self.axes) == list(range(x.rank)), f"{list(self.axes)} must name each of {x.rank} axes once")
        return add(Transpose(tuple(self.axes.index(axis) for axis in range(x.rank))), x)


@dataclass(frozen=True)
class Reinterpret(Layer):
    """The same bytes with another quantisation, or with none."""

    quantization: Quantization | None = None

    def infer(self, x: Tensor) -> TensorInfo:
        return TensorInfo(x.shape, x.dtype, self.quantization)

    def evaluate(self, x: Tensor) -> Array:
        return x.value


def rearrange(add: Add, x: Tensor, split: Shape, axes: tuple[int, ...], shape: Shape) -> Tensor:
    """Split the axes of a tensor, transpose the parts, and join them into a new shape."""
    return add(Reshape(shape), add(Transpose(axes), add(Reshape(split), x)))


def moved(x: Tensor, shape: Iterable[int]) -> TensorInfo:
    """Describe elements of a tensor in new places, where a scale for each channel could not follow them."""
    per_tensor = x.quantization is None or x.quantization.axis is None
    require(per_tensor, "it needs one scale for the whole tensor, not one for each channel")
    return x.info.with_shape(shape)
