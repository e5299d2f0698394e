import numpy as np
import pytest

from neonsmith.boards import Result
from neonsmith.measure.sampling import Effort, is_stable, sample
from neonsmith.measure.statistics import summarize


class Simulated:
    """A program whose time is a function of how many inferences it has run."""

    def __init__(self, time_us, noise=0.0):
        self.time_us, self.noise, self.count, self.generator = time_us, noise, 0, np.random.default_rng(0)

    def __call__(self, warmup, iterations):
        self.count += warmup + iterations
        times = [self.time_us(index) for index in range(self.count - iterations, self.count)]
        return Result({}, tuple(times * self.generator.lognormal(0, self.noise, iterations)), {}, 0, None)


def test_the_slow_start_is_left_out():
    samples, _ = sample(Simulated(lambda index: 20_000 if index < 10 else 10_000), Effort())
    assert set(samples) == {10_000}


def test_noise_gets_more_samples_until_the_median_is_known():
    quiet, noisy = (sample(Simulated(lambda _: 5000, noise), Effort())[0] for noise in (0.01, 0.1))
    assert 100 <= len(quiet) < len(noisy)
    assert is_stable(quiet)
    assert is_stable(noisy)
    assert np.median(noisy) == pytest.approx(5000, rel=0.01)


def test_a_drift_is_given_up_in_time_and_is_not_stable():
    samples, _ = sample(Simulated(lambda index: 10_000 + 20 * index), Effort(seconds=3))
    assert 2.9e6 <= sum(samples) <= 3.5e6
    assert not is_stable(np.linspace(100, 106, 1000))


def test_a_slow_model_gets_ten_samples_and_given_counts_are_kept():
    assert len(sample(Simulated(lambda _: 30e6), Effort())[0]) == 10
    assert sample(Simulated(float), Effort(iterations=3, warmup=4))[0] == [4, 5, 6]


def test_the_statistics_of_1_to_100():
    found = summarize(range(1, 101))
    assert (found.median, found.p90, found.p99) == (50.5, 90.1, 99.01)
    assert (found.ci_low, found.ci_high) == (40, 61)  # the binomial distribution's ranks


def test_the_interval_holds_the_true_median_19_times_in_20():
    generator = np.random.default_rng(0)
    intervals = [summarize(100 * generator.lognormal(0, 1, 30)) for _ in range(500)]
    assert 0.93 <= np.mean([found.ci_low <= 100 <= found.ci_high for found in intervals]) <= 0.99
