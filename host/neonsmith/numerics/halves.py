"""Floats that half precision holds exactly."""

import numpy as np

from neonsmith.graph import Array
from neonsmith.spill import slabs


def as_exact_halves(values: Array) -> Array | None:
    """Return an array of float32 as float16, unless a value would change or is not finite."""
    halves = np.empty(values.shape, np.float16)
    with np.errstate(all="ignore"):
        for rows in slabs(values.shape):
            halves[rows] = values[rows]
            if not (np.isfinite(halves[rows]) & (halves[rows] == values[rows])).all():
                return None
    return halves
