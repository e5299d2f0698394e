"""Tensors, and what is known of them before the network runs."""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from neonsmith.errors import ModelError, require
from neonsmith.spill import Spill, will_read

Array = NDArray[Any]
Shape = tuple[int, ...]

DTYPES = ("float32", "float16", "int8", "uint8", "int16", "int32", "int64", "bool")
_NUMPY_DTYPES = frozenset(np.dtype(name) for name in DTYPES)


@dataclass(frozen=True, init=False)
class Quantization:
    """real = scale * (stored - zero point), for the whole tensor or for each index along `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None

    def __init__(self, scales: ArrayLike, zero_points: ArrayLike = 0, axis: int | None = None) -> None:
        steps, offsets = np.asarray(scales, np.float32).ravel(), np.asarray(zero_points, np.int64).ravel()
        require(steps.size and (np.isfinite(steps) & (steps > 0)).all(), "scales must be positive and finite")
        require(offsets.size in (1, steps.size), f"there are {steps.size} scales but {offsets.size} zero points")
        require(steps.size == 1 or axis is not None, "several scales need the axis that they run along")
        object.__setattr__(self, "scales", tuple(steps.tolist()))
        object.__setattr__(self, "zero_points", tuple(np.broadcast_to(offsets, steps.shape).tolist()))
        object.__setattr__(self, "axis", axis if steps.size > 1 else None)

    @property
    def scale(self) -> float:
        require(self.axis is None, "it needs one scale for the whole tensor, not one for each channel")
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        require(self.axis is None, "it needs one zero point for the whole tensor, not one for each channel")
        return self.zero_points[0]

    def broadcast(self, rank: int) -> tuple[Array, Array]:
        """Return the scales and zero points, shaped to broadcast against a tensor of this rank."""
        shape = [-1 if axis == self.axis else 1 for axis in range(rank)]
        return np.array(self.scales, np.float32).reshape(shape), np.array(self.zero_points, np.int64).reshape(shape)

    def __str__(self) -> str:
        if self.axis is None:
            return f"scale {self.scale:.6g}, zero point {self.zero_point}"
        return f"{len(self.scales)} scales on axis {self.axis}"


@dataclass(frozen=True, init=False)
class TensorInfo:
    """A shape, a type and, for quantised integers, their meaning. Elements lie in row-major order."""

    shape: Shape
    dtype: np.dtype[Any]
    quantization: Quantization | None

    def __init__(self, shape: Iterable[int], dtype: DTypeLike, quantization: Quantization | None = None) -> None:
        try:
            object.__setattr__(self, "shape", tuple(map(operator.index, shape)))
        except TypeError:
            raise ModelError(f"the shape {shape!r} must be a sequence of whole numbers") from None
        try:
            object.__setattr__(self, "dtype", np.dtype(dtype))
        except TypeError:
            raise ModelError(f"the type {dtype!r} is not one of {', '.join(DTYPES)}") from None
        object.__setattr__(self, "quantization", quantization)
        if self.dtype not in _NUMPY_DTYPES:
            raise ModelError(f"the type {self.dtype} is not one of {', '.join(DTYPES)}")
        if min(self.shape, default=0) < 0:
            raise ModelError(f"the shape {list(self.shape)} has a negative size")
        if quantization:
            self._check(quantization)

    def _check(self, quantization: Quantization) -> None:
        require(isinstance(quantization, Quantization), "give a scale and a zero point as a Quantization")
        require(self.dtype.kind in "iu", f"only integers can be quantised, not {self.dtype}")
        limits, axis = np.iinfo(self.dtype), quantization.axis
        in_range = limits.min <= min(quantization.zero_points) and max(quantization.zero_points) <= limits.max
        require(in_range, f"a zero point lies outside the range of {self.dtype}")
        fits = axis is None or (0 <= axis < len(self.shape) and self.shape[axis] == len(quantization.scales))
        require(fits, f"{quantization} do not fit the shape {list(self.shape)}")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def least(self) -> Shape:
        """The smallest shape that it may have."""
        return self.shape

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each size that varies, if it has one. Those of inputs that share a name are equal."""
        return ("",) * len(self.shape)

    @property
    def varying(self) -> tuple[int, ...]:
        """The axes that may be shorter than the shape says."""
        return ()

    def allows(self, shape: Sequence[int]) -> bool:
        ends = zip(self.least, shape, self.shape, strict=True)
        return len(shape) == len(self.shape) and all(least <= size <= most for least, size, most in ends)

    def with_shape(self, shape: Iterable[int]) -> "TensorInfo":
        return TensorInfo(shape, self.dtype, self.quantization)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


@dataclass(frozen=True, init=False)
class BoundedInfo(TensorInfo):
    """An input or an output with sizes from `least` up to `shape`. Its elements lie as in an array of those in use."""

    least: Shape = ()
    names: tuple[str, ...] = ()

    def __init__(
        self,
        shape: Iterable[int],
        dtype: DTypeLike,
        quantization: Quantization | None,
        least: Iterable[int],
        names: Iterable[str] = (),
    ) -> None:
        super().__init__(shape, dtype, quantization)
        object.__setattr__(self, "least", tuple(least))
        object.__setattr__(self, "names", tuple(names) or ("",) * len(self.shape))
        require(len(self.least) == len(self.names) == len(self.shape), "it needs a least size for each axis")
        fits = all(0 <= low <= high for low, high in zip(self.least, self.shape, strict=True))
        require(fits and self.varying, f"the sizes {list(self.least)} to {list(self.shape)} are not a range")

    @property
    def varying(self) -> tuple[int, ...]:
        return tuple(axis for axis, size in enumerate(self.shape) if self.least[axis] != size)

    def __str__(self) -> str:
        sizes = (
            f"{low}..{high}" if low != high else str(high) for low, high in zip(self.least, self.shape, strict=True)
        )
        return f"{self.dtype}[{', '.join(sizes)}]"


@dataclass(frozen=True, eq=False, repr=False)
class Tensor:
    """An edge of a graph, compared by identity. It is a constant if it has data."""

    name: str
    info: TensorInfo
    data: Array | None = None

    @staticmethod
    def constant(data: ArrayLike, quantization: Quantization | None = None, name: str = "constant") -> "Tensor":
        array = np.asarray(data)
        return Tensor(name, TensorInfo(array.shape, array.dtype, quantization), array)

    @property
    def shape(self) -> Shape:
        return self.info.shape

    @property
    def rank(self) -> int:
        return len(self.info.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.info.dtype

    @property
    def quantization(self) -> Quantization | None:
        return self.info.quantization

    @property
    def scale(self) -> float:
        """The one scale of a quantised tensor, and 1 for any other."""
        return self.quantization.scale if self.quantization else 1.0

    @property
    def zero_point(self) -> int:
        """The stored value that means zero."""
        return self.quantization.zero_point if self.quantization else 0

    @property
    def is_constant(self) -> bool:
        return self.data is not None

    @property
    def value(self) -> Array:
        """The data of a tensor that has to be a constant. It counts as read, for the pages that spills keep."""
        if self.data is None:
            raise ModelError(f"{self.name!r} must be a constant")
        will_read(self.data.nbytes)
        return self.data

    def move_to(self, spill: Spill) -> None:
        """Let a constant's data leave memory. Its value stays, so all who share the tensor go on doing so."""
        if self.data is not None:
            object.__setattr__(self, "data", spill.hold(self.data))

    @cached_property
    def sizes(self) -> "Tensor":
        """The shape in use, which passes beside an input or an output whose sizes vary."""
        return Tensor(f"{self.name}/shape", TensorInfo((self.rank,), np.int64))

    def __repr__(self) -> str:
        return f"Tensor({self.name!r}, {self.info})"


def with_sizes(tensors: Iterable[Tensor]) -> list[Tensor]:
    """Return the buffers that a caller passes for some inputs or outputs: their own, and then the shapes that vary."""
    own = list(tensors)
    return [*own, *(x.sizes for x in own if x.info.varying)]
