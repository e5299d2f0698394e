"""The families for pooling, reductions, norms and resizing. Both backends share each plan, and spell it differently."""

from functools import partial

from neonsmith.backends.families import Family
from neonsmith.backends.windows import folds, resampling, rows
from neonsmith.backends.windows.kernel import neon_refusal
from neonsmith.layers import CumulativeSum, Resize, TopK

NEON = (
    Family(folds.LAYERS, partial(folds.lower, "neon"), folds.neon_refusal),
    Family(rows.LAYERS, partial(rows.lower, "neon"), neon_refusal),
    Family((Resize,), partial(resampling.lower, "neon"), resampling.neon_refusal),
)

PORTABLE = (
    Family(folds.LAYERS, partial(folds.lower, "portable")),
    Family(rows.LAYERS, partial(rows.lower, "portable")),
    Family((Resize,), partial(resampling.lower, "portable")),
    Family((TopK, CumulativeSum), rows.lower_scan),
)
