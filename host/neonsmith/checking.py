"""Holds what a board computed to the numpy reference."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from neonsmith.graph import Array

FLOAT_TOLERANCE = 1e-4  # of the largest magnitude in a tensor
LOOSE_TOLERANCE = 2e-2  # where half precision or approximations were asked for


@dataclass(frozen=True)
class Difference:
    """How far a tensor is from the reference's."""

    error: float  # the largest, in stored steps for integers
    allowed: float
    wrong: int  # elements that are further than allowed
    size: int

    def __str__(self) -> str:
        if not self.error:
            return "equals the reference"
        if not self.wrong:
            return f"is within {self.error:.3g} of the reference ({self.allowed:.3g} allowed)"
        how = f"by up to {self.error:.3g}" if np.isfinite(self.error) else "some of them not finite"
        return f"leaves the reference in {self.wrong:,} of {self.size:,} values, {how} ({self.allowed:.3g} allowed)"


def difference(got: Array, expected: Array, tolerance: float) -> Difference:
    """Integers must be equal. Floats may be off by `tolerance` times the largest finite magnitude."""
    if expected.dtype.kind != "f":
        errors, allowed = np.maximum(np.abs(got.astype(np.float64) - expected), got != expected), 0.0
    else:
        same = (got == expected) | (np.isnan(got) & np.isnan(expected))
        with np.errstate(invalid="ignore"):
            gaps = np.abs(got.astype(np.float64) - expected)
        errors = np.where(same, 0, np.where(np.isnan(gaps), np.inf, gaps))
        share = max(tolerance, LOOSE_TOLERANCE) if expected.dtype == np.float16 else tolerance
        allowed = share * float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    return Difference(float(errors.max(initial=0)), allowed, int((errors > allowed).sum()), expected.size)
