"""The harness must fail when a kernel is wrong, or no other test means anything."""

import pytest

from neonsmith import BoardError, optimize
from tests import harness
from tests.handwritten import dense, sabotaged


@pytest.mark.parametrize(
    ("body", "changes", "error", "complaint"),
    [
        ("y[0] = p0[56];", {}, BoardError, "reached outside"),
        ("y[0] = p0[58];", {"overread_bytes": 8}, BoardError, "reached outside"),
        ("y[0] = p0[-1];", {}, BoardError, "reached outside"),
        ("p0[0] = 1;", {}, BoardError, "wrote to an input"),
        ("y[35] = 1;", {}, BoardError, "outside"),
        ("((char *)scratch)[10] = 1;", {"scratch_bytes": 10}, BoardError, "its scratch"),
        ("y[0] = p0[57];", {"overread_bytes": 8}, AssertionError, "differ"),
    ],
)
def test_a_faulty_kernel_is_caught(monkeypatch, body, changes, error, complaint):
    monkeypatch.setattr(harness, "optimize", lambda *args, **kw: sabotaged(optimize(*args, **kw), 0, body, **changes))
    with pytest.raises(error, match=complaint):
        harness.check([harness.Case(dense(widths=(8, 5)))], "local", "portable")


def test_a_fallback_is_caught():
    with pytest.raises(AssertionError, match="ran on"):
        harness.check([harness.Case(dense())], "local", "neon", backends=("portable",))
