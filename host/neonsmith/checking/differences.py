"""The comparison of two arrays, value by value."""

from dataclasses import dataclass

import numpy as np

from neonsmith.graph import Array, Shape
from neonsmith.spill import will_read


@dataclass(frozen=True)
class Difference:
    """How far a tensor is from what was expected. It speaks of the furthest wrong value, or else of the furthest."""

    error: float  # infinite where either of the two is not finite
    allowed: float
    wrong: int  # values with more than their allowed error
    size: int
    place: tuple[int, ...] = ()
    actual: float = 0
    expected: float = 0
    shapes: tuple[Shape, Shape] | None = None  # the actual and the expected one, if even those differ

    @staticmethod
    def between(actual: Array, expected: Array, allowed: Array | float, *, allow_nan: bool = False) -> "Difference":
        """An infinity matches only itself, and NaN does not even that, unless it is allowed."""
        if actual.shape != expected.shape:
            size = max(actual.size, expected.size, 1)
            return Difference(np.inf, 0, size, size, shapes=(actual.shape, expected.shape))
        will_read(2 * expected.nbytes)
        same = (actual == expected) | (allow_nan & np.isnan(actual) & np.isnan(expected))
        if same.all():
            return Difference(0, 0, 0, actual.size)
        with np.errstate(invalid="ignore"):
            errors = np.array(actual, np.float64)
            np.abs(np.subtract(errors, expected, out=errors), out=errors)
        errors[np.isnan(errors)] = np.inf
        limits = np.broadcast_to(allowed, actual.shape)
        wrong = ~same & ((errors > limits) | (limits == 0))  # float64 does not tell all 64-bit integers apart
        errors[~wrong if wrong.any() else same] = -1
        place = tuple(map(int, np.unravel_index(errors.argmax(), actual.shape)))
        error, limit, found, wanted = (float(array[place]) for array in (errors, limits, actual, expected))
        return Difference(error, limit, int(wrong.sum()), actual.size, place, found, wanted)

    def __str__(self) -> str:
        if self.shapes:
            return f"of the shape {list(self.shapes[0])}, and not {list(self.shapes[1])}"
        if not self.error and not self.wrong:
            return "equal to the reference"
        value = f"{self.actual:.6g} for {self.expected:.6g} at {list(self.place)}"
        if not self.wrong:
            return f"off by up to {self.error:.3g} ({value}), where {self.allowed:.3g} is allowed"
        count = f"{self.wrong:,} of {self.size:,} values"
        if not np.isfinite(self.error):
            return f"wrong in {count}, with {value}"
        return f"off by up to {self.error:.3g} in {count} ({value}, where {self.allowed:.3g} is allowed)"
