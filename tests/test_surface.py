"""What has been public stays so, and nothing becomes public by accident."""

from tests.surface import RECORD, surface


def test_the_public_surface_is_the_recorded_one():
    promised, present = set(RECORD.read_text(encoding="utf-8").splitlines()), set(surface())
    assert not promised - present, "These were promised. Record a change only if callers of the old form still work."
    assert not present - promised, "These would be promised for ever. If that is meant, run `python -m tests.surface`."
