"""Layers that are spelt in elementwise ones. Backends join the pieces into one loop again."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from neonsmith.errors import require
from neonsmith.graph import Add, Composite, Layer, Quantization, Tensor
from neonsmith.layers.arithmetic import Arithmetic
from neonsmith.layers.conversion import Cast, Dequantize, Quantize
from neonsmith.layers.elementwise import Activation, ElementwiseBinary, ElementwiseUnary
from neonsmith.layers.layout import Layout
from neonsmith.layers.reshaping import Reshape


@dataclass(frozen=True)
class NamedBinary(Composite, Arithmetic):
    """Another name for one operation of ElementwiseBinary."""

    operation: ClassVar[str]

    def expand(self, add: Add, x: Tensor, y: Tensor) -> Tensor:
        layer = ElementwiseBinary(
            self.operation, bounds=self.bounds, quantization=self.quantization, rounding=self.rounding
        )
        return add(layer, x, y)


class Addition(NamedBinary):
    operation = "add"


class Subtraction(NamedBinary):
    operation = "subtract"


class Multiplication(NamedBinary):
    operation = "multiply"


class Division(NamedBinary):
    operation = "divide"


class Maximum(NamedBinary):
    operation = "maximum"


class Minimum(NamedBinary):
    operation = "minimum"


@dataclass(frozen=True)
class Floor(Composite):
    """Rounds down to a whole number."""

    quantization: Quantization | None = None  # of the output; the input's if None

    def expand(self, add: Add, x: Tensor) -> Tensor:
        return add(ElementwiseUnary("floor", quantization=self.quantization), x)


@dataclass(frozen=True)
class BatchNormalization(Composite, Arithmetic):
    """gamma * (x - mean) / sqrt(variance + epsilon) + beta, with one of each for a channel."""

    epsilon: float = 1e-4
    layout: Layout = "NHWC"

    def expand(self, add: Add, x: Tensor, mean: Tensor, variance: Tensor, beta: Tensor, gamma: Tensor) -> Tensor:
        require(self.layout in ("NHWC", "NCHW", "NDHWC", "NCDHW"), f"there is no layout {self.layout!r}")
        require(x.rank >= 2, "the input needs batch and channel axes")
        axis = x.rank - 1 if self.layout.endswith("C") else 1
        shaped = all(given.shape == (x.shape[axis],) for given in (mean, variance, beta, gamma))
        require(shaped, f"the mean, variance, beta and gamma must have the shape [{x.shape[axis]}]")

        def fold(layer: Layer, *inputs: Tensor) -> Tensor:
            return layer.fold(inputs)[0] if all(given.is_constant for given in inputs) else add(layer, *inputs)

        data = _real(add, x)
        mean, variance, beta, gamma = (_real(fold, given, np.float32) for given in (mean, variance, beta, gamma))
        deviation = fold(ElementwiseUnary("sqrt"), fold(Activation("linear", 1, self.epsilon), variance))
        factor = fold(ElementwiseBinary("divide"), gamma, deviation)
        offset = fold(ElementwiseBinary("subtract"), beta, fold(ElementwiseBinary("multiply"), mean, factor))
        if axis != x.rank - 1:
            factor, offset = (fold(Reshape((-1, *[1] * (x.rank - 2))), given) for given in (factor, offset))
        return _affine(self, add, x, data, _real(fold, factor, data.dtype.type), _real(fold, offset, data.dtype.type))


@dataclass(frozen=True)
class Fused(Composite, Arithmetic):
    """(x + y) * factor + offset in one pass. Quantised data is rounded once, at the end."""

    def expand(self, add: Add, x: Tensor, y: Tensor, factor: Tensor, offset: Tensor) -> Tensor:
        total = add(ElementwiseBinary("add"), _real(add, x), _real(add, y))
        return _affine(self, add, x, total, _real(add, factor), _real(add, offset))


def _real(add: Add, x: Tensor, dtype: type[np.generic] | None = None) -> Tensor:
    """Return a tensor as floats, of any type unless one is given."""
    require(x.dtype.kind == "f" or x.quantization, "the inputs must be float or quantised")
    real = add(Dequantize(), x) if x.quantization else x
    return real if dtype is None or real.dtype == dtype else add(Cast(np.dtype(dtype).name), real)


def _affine(layer: Arithmetic, add: Add, like: Tensor, data: Tensor, factor: Tensor, offset: Tensor) -> Tensor:
    """Return data * factor + offset, in the type of `like`."""
    require(like.quantization or not layer.quantization, "float data gives a float output")
    result = add(
        ElementwiseBinary("add", bounds=layer.bounds), add(ElementwiseBinary("multiply"), data, factor), offset
    )
    if not like.quantization:
        return result
    return add(Quantize(like.dtype.name, layer.quantization or like.quantization, layer.rounding), result)
