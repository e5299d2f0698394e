import json
from pathlib import Path

import pytest

from neonsmith import UsageError
from neonsmith.measure.results import Case, Results
from tests.measure.runs import run_of

RESULTS = Results(
    runs=(run_of([1, 2, 3], {"a+b": 2}, options={"fp16": True}),),
    cases=(Case(name="c", model="m", board="pi", outcome="failed", fault="budget"),),
)


def test_what_is_saved_is_loaded(tmp_path):
    RESULTS.save(tmp_path / "new/results.json")
    assert Results.load(tmp_path / "new/results.json") == RESULTS


def test_the_first_version_still_loads():
    (run,) = Results.load(Path(__file__).with_name("results-version-1.json")).runs
    assert (run.variant, run.latency_us.median, run.workloads[0].layers) == ("1 thread, fp16", 2, ("a", "b"))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (json.dumps(RESULTS.to_json() | {"version": 2}), "newer neonsmith"),
        (json.dumps(RESULTS.to_json() | {"runs": [{"model": "m"}]}), "damaged"),
        (json.dumps(RESULTS.to_json())[:-9], "damaged"),
        ("[]", "damaged"),
    ],
    ids=["newer", "incomplete", "cut short", "other"],
)
def test_other_files_are_refused(text, problem, tmp_path):
    (tmp_path / "results.json").write_text(text)
    with pytest.raises(UsageError, match=problem):
        Results.load(tmp_path / "results.json")
