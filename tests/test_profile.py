import json
import subprocess
from dataclasses import astuple
from pathlib import Path

import pytest

import neonsmith as ns
from neonsmith.profile import Latency
from tests.handwritten import dense
from tests.harness import random_inputs


@pytest.fixture(scope="module")
def program():
    return ns.compile(dense(), ns.connect("local").target)


@pytest.fixture(scope="module")
def profile(program):
    return ns.connect("local").run(program, random_inputs(dense().graph), profile=True, iterations=5, threads=1).profile


def test_a_profile_describes_each_workload(profile):
    stored = json.loads(json.dumps(profile.to_json()))
    assert (stored["format"], stored["version"], stored["iterations"]) == ("neonsmith-profile", 1, 5)
    assert (stored["board"]["name"], stored["board"]["emulated"], stored["busiest_thread_share"]) == ("local", False, 1)
    described = [(workload["name"], workload["layers"], workload["macs"]) for workload in stored["workloads"]]
    assert described == [("fc0", ["fc0"], 7 * 8 * 6), ("fc1", ["fc1"], 7 * 6 * 5)]
    assert all(0 < workload["time_us"] <= stored["latency_us"]["median"] for workload in stored["workloads"])


def test_the_runner_writes_the_same_format(program, profile, tmp_path):
    subprocess.run([program.path, "--iterations", "9", "--profile", tmp_path / "p.json"], check=True)
    written = ns.Profile.load(tmp_path / "p.json")
    assert [workload.kernel for workload in written.workloads] == [workload.kernel for workload in profile.workloads]
    latency = written.latency_us
    assert 0 < latency.min <= latency.median <= latency.p90 <= latency.p99 <= latency.max
    assert written.iterations == 9


def test_a_saved_profile_loads_back(profile, tmp_path):
    profile.save(tmp_path / "p.json")
    assert json.dumps(ns.Profile.load(tmp_path / "p.json").to_json()) == json.dumps(profile.to_json())


def test_a_profile_of_version_1_still_loads():
    profile = ns.Profile.load(Path(__file__).with_name("profile-version-1.json"))
    assert (profile.model, profile.board["cpu"], profile.iterations) == ("digits", "cortex-a53", 3)
    assert "conv1" in profile.workloads[0].layers


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"format": "neonsmith-profile", "version": 2}', "newer"),
        ('{"format": "neonsmith-profile", "version": 1}', "not a profile"),
        ("[]", "not a profile"),
        ("", "not a profile"),
    ],
)
def test_other_files_are_refused(tmp_path, text, complaint):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(ns.UsageError, match=complaint):
        ns.Profile.load(tmp_path / "p.json")


def test_latency_statistics():
    assert astuple(Latency.of([*range(100), 1100])) == (50, 59.901, 0, 1100, 90, 99)
