"""Large arrays are compared in pieces, and judged as a whole."""

import numpy as np

from neonsmith.checking.differences import Difference


def test_a_wrong_value_comes_before_a_further_one_that_is_allowed():
    expected = np.zeros((1, 900, 1000), np.float32)
    actual, allowed = expected.copy(), np.full(1000, 0.5, np.float32)
    actual[0, 1, 0], allowed[0] = 9, 10
    assert Difference.between(actual, expected, allowed) == Difference(9, 10, 0, 900_000, (0, 1, 0), 9, 0)
    actual[0, 400, 5], actual[0, 899, 999] = 1, 2
    assert Difference.between(actual, expected, allowed) == Difference(2, 0.5, 2, 900_000, (0, 899, 999), 2, 0)
