"""Floats that lose nothing in 16 bits."""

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


def as_exact_bfloat16(values: Array) -> Array | None:
    """Return the upper 16 bits of each float32, unless one has any others."""
    bits, upper = values.view(np.uint32), np.empty(values.shape, np.uint16)
    for rows in slabs(values.shape):
        if (bits[rows] & 0xFFFF).any():
            return None
        upper[rows] = bits[rows] >> 16
    return upper
