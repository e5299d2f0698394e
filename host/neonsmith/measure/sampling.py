"""Warming a program up, and timing it until its median has settled."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neonsmith.boards import Result
from neonsmith.measure.statistics import summarize

PRECISION = 0.01  # of a stable median
_WARMUP_US, _MOST_WARMUP = 300_000, 20_000  # long enough for a governor to raise the frequency
_FIRST, _ENOUGH, MOST_SAMPLES = 10, 100, 5000  # samples; a hundred give p99 a meaning
_ENOUGH_US = 1_000_000
_EMULATED_SAMPLES = 3

# Runs so many warm-up inferences, and then so many timed ones.
Batch = Callable[[int, int], Result]


@dataclass(frozen=True)
class Effort:
    """What is None is chosen from the program's speed."""

    seconds: float = 10  # of inferences, after which a median that has not settled is given up
    iterations: int | None = None
    warmup: int | None = None

    def on_emulator(self) -> "Effort":
        """Emulated time is not worth waiting for."""
        return Effort(self.seconds, self.iterations or _EMULATED_SAMPLES, self.warmup or 0)


def sample(batch: Batch, effort: Effort) -> tuple[list[float], Mapping[str, float]]:
    """Return the times of warm inferences, and the counters' means. Batches double, so round trips are few."""
    warmup = effort.warmup
    if warmup is None:
        warmup = min(_MOST_WARMUP, int(_WARMUP_US / max(batch(0, 1).latencies_us[0], 1)))
    result = batch(warmup, effort.iterations or _FIRST)
    samples = list(result.latencies_us)
    while not effort.iterations and (more := _still_wanted(samples, effort.seconds)):
        result = batch(min(warmup, 1), more)  # the cores have been idle for a round trip
        samples += result.latencies_us
    return samples, result.counters


def is_stable(samples: Sequence[float]) -> bool:
    """Whether the median is known precisely, and did not drift from the first half of the run to the second."""
    if len(samples) < _FIRST:
        return False
    whole = summarize(samples)
    early, late = map(np.median, np.array_split(np.asarray(samples), 2))
    return whole.uncertainty <= PRECISION and bool(abs(late - early) <= 2 * PRECISION * whole.median)


def _still_wanted(samples: Sequence[float], seconds: float) -> int:
    count, spent_us = len(samples), max(sum(samples), 1)
    if count >= _ENOUGH and spent_us >= _ENOUGH_US and is_stable(samples):
        return 0
    affordable = (seconds * 1e6 - spent_us) * count / spent_us
    return int(max(0, min(count, affordable, MOST_SAMPLES - count)))
