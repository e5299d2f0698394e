import pytest

from neonsmith.measure.results import Results
from tests.reports.made_up import run


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def saved():
    def save(name, *runs, **more):
        Results(runs=runs, **more).save(name)
        return name

    return save


@pytest.fixture
def slowdown(saved):
    """Two files, between which the layer `middle` made the model 20% slower."""
    before = saved("before.json", run({"first": 900, "middle": 80, "last": 1020}))
    return before, saved("after.json", run({"first": 900, "middle": 480, "last": 1020}))
