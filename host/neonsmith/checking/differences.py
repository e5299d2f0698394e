"""The comparison of two arrays, value by value."""

from dataclasses import dataclass, replace

import numpy as np

from neonsmith.graph import Array, Shape
from neonsmith.spill import side_by_side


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
        pieces: list[Difference] = []
        start = 0
        for found, wanted, limits in side_by_side(actual, expected, np.broadcast_to(allowed, actual.shape)):
            pieces += filter(None, [_of_piece(found, wanted, limits, start, allow_nan)])
            start += found.size
        if not pieces:
            return Difference(0, 0, 0, actual.size)
        furthest = max(pieces, key=lambda piece: (bool(piece.wrong), piece.error))
        place = tuple(map(int, np.unravel_index(furthest.place[0], actual.shape)))
        return replace(furthest, wrong=sum(piece.wrong for piece in pieces), size=actual.size, place=place)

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


def _of_piece(actual: Array, expected: Array, limits: Array, start: int, allow_nan: bool) -> Difference | None:
    """Compare flat pieces that lie so far into their arrays. Equal ones have no difference."""
    same = (actual == expected) | (allow_nan & np.isnan(actual) & np.isnan(expected))
    if same.all():
        return None
    with np.errstate(invalid="ignore"):
        errors = np.nan_to_num(np.abs(actual.astype(np.float64) - expected), nan=np.inf, posinf=np.inf)
    wrong = ~same & ((errors > limits) | (limits == 0))  # float64 does not tell all 64-bit integers apart
    index = int(np.where(wrong if wrong.any() else ~same, errors, -1).argmax())
    error, limit, found, wanted = (float(array[index]) for array in (errors, limits, actual, expected))
    return Difference(error, limit, int(wrong.sum()), actual.size, (start + index,), found, wanted)
