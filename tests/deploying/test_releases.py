"""A build's folder goes to boards byte for byte."""

import hashlib
import json
import subprocess
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import neonsmith as ns
from neonsmith import deploying, layers
from neonsmith.boards.probe import Cluster
from neonsmith.codegen import generate
from neonsmith.deploying.releases import require_fit
from neonsmith.lowering.selector import Selector
from neonsmith.options import LoadOptions, Options
from neonsmith.toolchain.prebuilt import Prebuilt
from tests.boards.models import scaling
from tests.conftest import CHECKOUT


def checksums(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def test_the_board_gets_the_bytes_that_the_suite_tested(built, sshd, neonsmith):
    board = "-b", sshd.name, "--ssh-config", sshd.config
    Path("double.nsn").unlink()
    (built / "run").chmod(0o644)  # as after a trip through a ZIP archive
    Path("suite.yaml").write_text(
        "seconds: 0.1\nmodels: {net: {file: out, expected: reference, budget: {memory_mib: 99}}}"
    )
    neonsmith("test", "suite.yaml", *board, "-o", "results.json")
    neonsmith("deploy", "out", *board)

    current = sshd.home / "neonsmith-models/net/current"
    assert checksums(built).items() <= checksums(current.resolve()).items()
    (run,), manifest = (
        json.loads(Path("results.json").read_text())["runs"],
        json.loads((current / "manifest.json").read_text()),
    )
    assert run["program_sha256"] == manifest["program_sha256"] == checksums(built)["run"]
    assert run["model_sha256"] == manifest["model_sha256"] is not None


def test_a_manifest_says_what_was_built_and_not_where_it_was_deployed_from(project, neonsmith, local):
    def git(*words):
        return subprocess.check_output(["git", "-c", "user.name=a", "-c", "user.email=a@b", *words], text=True).strip()

    scaling(2).save("m.nsn")
    git("init", "-q"), git("add", "m.nsn"), git("commit", "-qm", "First")
    commit, model = git("rev-parse", "HEAD"), hashlib.sha256(Path("m.nsn").read_bytes()).hexdigest()
    neonsmith("build", "m.nsn", "--cpu", ns.connect("local").target.cpu, "--name", "net", "-o", "out")
    scaling(3).save("m.nsn")
    neonsmith("deploy", "out", *local)
    neonsmith("deploy", "m.nsn", *local)

    second, first = (v["manifest"] for v in json.loads(neonsmith("status", *local, "--json").out)["boards"]["local"])
    assert (first["commit"], first["dirty"], first["model_sha256"]) == (commit, False, model)
    assert (second["commit"], second["dirty"], second["model_sha256"]) == (commit, True, checksums(".")["m.nsn"])
    assert first["neonsmith"] and first["program_sha256"] != second["program_sha256"]
    assert f"{commit[:12]}-dirty" in neonsmith("status", *local).out


def test_a_folder_that_is_not_as_it_was_built_is_refused(built, neonsmith, local):
    assert (
        "fp16, shapes cannot change" in neonsmith("deploy", built, *local, "--fp16", "--shape", "x=2x4", status=2).err
    )
    assert "has no neonsmith-build.json" in neonsmith("deploy", ".", *local, status=2).err
    (built / "libnet.so").write_bytes(b"")
    (built / "net.h").unlink()
    assert "libnet.so, net.h changed or went missing" in neonsmith("deploy", built, *local, status=2).err

    record = json.loads((built / "neonsmith-build.json").read_text())
    for change, complaint in (
        ({"version": 2}, "newer neonsmith"),
        ({"files": {}}, "cut short"),
        ({"files": record["files"] | {"../double.nsn": "0"}}, "damaged"),
        ({"inputs": None}, "damaged"),
    ):
        (built / "neonsmith-build.json").write_text(json.dumps(record | change))
        assert complaint in neonsmith("deploy", built, *local, status=2).err
    assert not Path("models").exists()


def test_a_folder_for_another_machine_is_refused(built, neonsmith, local):
    neonsmith("build", "double.nsn", "--cpu", "cortex-a7", "-o", "other")
    assert "other was built for cortex-a7 (armv7)" in neonsmith("deploy", "other", *local, status=2).err
    assert not Path("models").exists()


@pytest.mark.parametrize(
    ("built_for", "cores", "refusal"),
    [
        ("cortex-a72", ["cortex-a72"], None),
        ("cortex-a53", ["cortex-a72", "cortex-a53"], None),
        ("generic-aarch64", ["cortex-a76"], None),
        ("generic-armv6", ["cortex-a7"], None),
        ("cortex-a53", ["cortex-a72"], "--other-core"),
        ("cortex-a76", ["cortex-a72"], "needs dotprod"),
        ("cortex-a7", ["cortex-a72"], "are aarch64"),  # its `run` would start, but no application could load it
    ],
)
def test_which_folders_fit_a_board(built_for, cores, refusal):
    board, clusters = ns.connect("local"), tuple(Cluster(cpu, (index,), None) for index, cpu in enumerate(cores))
    board.machine = replace(board.machine, userland=ns.Target.for_cpu(cores[0]), clusters=clusters)
    with pytest.raises(ns.UsageError, match=refusal) if refusal else nullcontext():
        require_fit(Path("out"), ns.Target.for_cpu(built_for), board)


def test_a_folder_keeps_the_caches_of_its_kind_of_board(tmp_path):
    board = ns.Target.for_cpu("rk3588")
    assert board != ns.Target.for_cpu(board.cpu)
    ns.compile(scaling(2), board).export(tmp_path)
    assert Prebuilt(tmp_path, LoadOptions(), Options()).optimize().target == board


def test_a_large_models_version_holds_its_weights_once(neonsmith, local, monkeypatch, caplog):
    monkeypatch.setattr(deploying, "LARGE_WEIGHT_BYTES", 1 << 20)
    network, weights = ns.Network(), np.random.default_rng(0).standard_normal((1024, 512), np.float32)
    network.output("y", network.add(layers.FullyConnected(), network.input("x", (1, 512)), weights))
    network.save("large.nsn")
    neonsmith("build", "large.nsn", "--cpu", ns.connect("local").target.cpu, "--name", "net", "-o", "out")
    current = Path("models/net/current")
    neonsmith("deploy", "large.nsn", *local)
    assert "--all-files" in caplog.text
    assert sum(path.stat().st_size for path in current.resolve().rglob("*")) < 1.2 * weights.nbytes
    assert checksums(current.resolve())["libnet.so"] == checksums("out")["libnet.so"]

    # An application may have come to use any file, so only a flag takes one away.
    for flags, whole in (((), False), (("--all-files",), True), ((), True), (("--library-only",), False)):
        neonsmith("deploy", "out", *local, *flags)
        assert (checksums("out").items() <= checksums(current.resolve()).items()) == whole
        assert (current / "run").exists() == whole


def test_a_suite_runs_the_folders_own_program(project, neonsmith):
    """An imported model, with options and a plan that the suite does not know of."""

    class Contrary(Selector):
        def select(self, problem, candidates):
            *_, chosen = islice(candidates, 2)
            self.pins[problem] = chosen.key
            return chosen

    network = ns.load(CHECKOUT / "examples/digits/digits.tflite")
    program = ns.compile(network, "cortex-a53", fast_math=True, tuning=Contrary())
    assert program.sources.library != generate(ns.optimize(network, "cortex-a53", fast_math=True)).library
    program.export("out")
    Path("suite.yaml").write_text("models: {net: {file: out, expected: reference, random_inputs: 1}}")
    test = "test", "suite.yaml", "-k", "outputs", "-b"
    neonsmith(*test, "emulator:cortex-a53")
    assert "built already, so fuse cannot" in "".join(neonsmith(*test, "emulator:cortex-a53", "--no-fuse", status=2))
    assert "built for cortex-a53" in "".join(neonsmith(*test, "emulator:cortex-a7", status=2))

    # Wrong weights, which the record vouches for, show that nothing is compiled anew.
    run, record = Path("out/run").read_bytes(), Path("out/neonsmith-build.json")
    weights = Path("out/src/digits.weights").read_bytes()
    Path("out/run").write_bytes(run.replace(weights, bytes(len(weights))))
    record.write_text(record.read_text().replace(program.digest, checksums("out")["run"]))
    neonsmith(*test, "emulator:cortex-a53", status=1)
