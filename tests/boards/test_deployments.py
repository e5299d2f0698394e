import json
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import neonsmith as ns
from neonsmith import layers
from neonsmith.boards import deployments, retry
from neonsmith.boards.deployments import Deployment, Switching
from neonsmith.deploying import SelfTestError, deploy
from tests.boards.models import X, scaling
from tests.boards.test_ssh_commands import AWKWARD
from tests.servers.sshd import eventually

CUTS = int(os.environ.get("NEONSMITH_TEST_CUTS", 6))


@pytest.fixture
def home(sshd):
    return sshd.home / "neonsmith-models/net"


def factor(home):
    """Check that the current version is whole, and return what it multiplies by."""
    current = (home / "current").resolve()
    subprocess.run(["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd=current, check=True)
    command = [current / "run", "--input", "/dev/stdin", "--output", "/dev/stdout"]
    answer = subprocess.run(command, input=X.tobytes(), capture_output=True, check=True).stdout
    y = np.frombuffer(answer, np.float32)
    np.testing.assert_array_equal(y, y[1] * X[0])
    return y[1]


def numbers(board):
    return [version.number for version in deployments.status(board, "net")]


def rollback(board, name, *, to=None, folder=None, **switching):
    return Deployment(board, name, folder).rollback(Switching(**switching), to)


def test_versions_rollback_and_pruning(board, home):
    assert [deploy(scaling(k), board, "net") for k in (2, 3, 2)] == [(str(home), n) for n in (1, 2, 3)]
    assert (rollback(board, "net"), factor(home)) == (2, 3)
    deploy(scaling(2), board, "net", keep=2)
    assert numbers(board) == [4, 2]  # the one that it replaced, and not the one that was rejected
    assert (rollback(board, "net"), factor(home)) == (2, 3)
    with pytest.raises(ns.UsageError, match="no earlier version"):
        rollback(board, "net")
    assert (rollback(board, "net", to=4), factor(home)) == (4, 2)


def test_a_rollback_never_lands_on_a_version_that_one_left(board, home):
    for k in (2, 3):
        deploy(scaling(k), board, "net")
    assert rollback(board, "net") == 1
    assert [version.rolled_back for version in deployments.status(board)] == [True, False]
    for k in (2, 2):
        deploy(scaling(k), board, "net")
    assert numbers(board) == [4, 3, 1]  # 2 is newer than 1, but is no use
    assert [rollback(board, "net"), rollback(board, "net")] == [3, 1]
    assert rollback(board, "net", to=4) == 4
    assert rollback(board, "net") == 1  # and not 3, which 4 replaced
    with pytest.raises(ns.UsageError, match=r"no earlier version.*4 \(rolled back\), 3 \(rolled back\), 1,"):
        rollback(board, "net")


def test_pruning_keeps_a_whole_version_to_go_back_to(board, home):
    for k in (2, 3):
        deploy(scaling(k), board, "net")
    (home / "current/libnet.so").write_text("")
    deploy(scaling(3), board, "net", keep=2)
    assert (numbers(board), rollback(board, "net"), factor(home)) == ([3, 1], 1, 2)


def test_damage_is_seen_and_not_rolled_back_to(board, home):
    deploy(scaling(2), board, "net")
    deploy(scaling(3), board, "net")
    (home / "versions/1/libnet.so").write_text("")
    with pytest.raises(ns.BoardError, match="version 1 is damaged"):
        rollback(board, "net")
    assert (factor(home), deployments.status(board)[0].damaged) == (3, False)
    (home / "current/manifest.json").write_text("")
    assert deployments.status(board)[0].damaged


def test_a_wrong_answer_is_not_installed(board, home):
    class Misdefined(layers.FullyConnected):
        def evaluate(self, *arguments):
            return super().evaluate(*arguments) + 1

    deploy(scaling(2), board, "net")
    with pytest.raises(SelfTestError, match="'y' is off by up to 1"):
        deploy(scaling(3, layer=Misdefined()), board, "net")
    assert (factor(home), numbers(board), list((home / "incoming").iterdir())) == (2, [1], [])


def test_the_restart_command(sshd, board, home):
    record = "readlink current >>seen"
    with pytest.raises(ns.BoardError, match=r"status 5 \(no such unit\). There is no earlier version"):
        deploy(scaling(2), board, "net", restart="echo no such unit; exit 5")
    assert not (home / "current").is_symlink()

    deploy(scaling(2), board, "net", restart=record)
    with pytest.raises(ns.BoardError, match=r"Rolled back to version 1\.$"):
        deploy(scaling(3), board, "net", restart=f"{record}; test $(readlink current) = versions/1")
    with pytest.raises(ns.BoardError, match=r"took more than 1 s.*Rolled back to version 1, but"):
        deploy(scaling(3), board, "net", restart="sleep 1001 & sleep 1001", restart_timeout=1)
    assert (factor(home), numbers(board)) == (2, [1])
    eventually(lambda: not sshd.processes())

    deploy(scaling(3), board, "net", restart=f"{record}; sleep 1001 &")
    assert len(sshd.processes()) == 1  # a service may stay
    rollback(board, "net")
    assert (home / "seen").read_text().replace("versions/", "").split() == ["1", "2", "1", "2", "1"]


@pytest.mark.parametrize("status", [0, 1])
def test_a_cut_during_the_restart_neither_stops_nor_repeats_it(proxy, board, home, status):
    deploy(scaling(2), board, "net")
    restart = f"readlink current >>seen; until [ -e cut ]; do sleep 0.1; done; exit {status}"
    with ThreadPoolExecutor() as pool:
        deploying = pool.submit(deploy, scaling(3), board, "net", restart=restart)
        eventually((home / "seen").exists)
        proxy.cut()
        (home / "cut").touch()
    if status:
        assert "Rolled back to version 1" in str(deploying.exception())
    else:
        assert deploying.result()[1] == 2
    assert (factor(home), len((home / "seen").read_text().split())) == ((2, 2) if status else (3, 1))


PASSES_FOR_1 = "readlink current >>seen; [ $(readlink current) = versions/1 ] || { touch checking; sleep 1000; false; }"


def reset_during(sshd, home, step, *, seconds_down):
    """Run a step, and pull the board's plug once the health check runs. Return the step's error."""
    with ThreadPoolExecutor() as pool:
        running = pool.submit(step)
        eventually((home / "checking").exists, 120)
        sshd.stop()
        (home / "checking").unlink()
        with suppress(TimeoutError):
            running.exception(seconds_down)
        sshd.start()
    return running.exception()


def test_a_reset_during_a_failing_health_check_rolls_back(sshd, board, home, monkeypatch):
    monkeypatch.setattr(retry, "PAUSES", (0.05, 0.05, 0.05))  # so that the board is away for longer than they last
    deploy(scaling(2), board, "net")
    error = reset_during(sshd, home, lambda: deploy(scaling(3), board, "net", restart=PASSES_FOR_1), seconds_down=1)
    assert isinstance(error, ns.BoardError)
    assert str(error).endswith("before it was confirmed, as by a reset of the board. Rolled back to version 1.")
    assert (factor(home), numbers(board)) == (2, [1])
    assert (home / "seen").read_text().split() == ["versions/2", "versions/1"]


def test_a_reset_during_a_rollback_undoes_that_too(sshd, board, home):
    for k in (2, 3):
        deploy(scaling(k), board, "net")
    restart = PASSES_FOR_1.replace("versions/1", "versions/2")
    error = reset_during(sshd, home, lambda: rollback(board, "net", restart=restart), seconds_down=0)
    assert "Rolled back to version 2" in str(error)
    assert (factor(home), numbers(board)) == (3, [2, 1])


@pytest.mark.parametrize("next_step", ["rollback", "deploy"])
def test_a_switch_that_nobody_confirmed_shows_and_is_taken_back(sshd, board, home, monkeypatch, neonsmith, next_step):
    monkeypatch.setattr(retry, "PAUSES", (0.05, 0.05, 0.05))
    deploy(scaling(2), board, "net")
    failing = partial(deploy, scaling(3), board, "net", restart=PASSES_FOR_1, restart_timeout=2)
    assert "`neonsmith status` will tell" in str(reset_during(sshd, home, failing, seconds_down=60))
    assert "current, UNCONFIRMED" in neonsmith("status", "-b", sshd.name, "--ssh-config", sshd.config).out

    if next_step == "rollback":
        assert (rollback(board, "net"), numbers(board)) == (1, [1])
    else:
        deploy(scaling(2), board, "net")
        assert deployments.status(board)[0].previous == 1
    assert (factor(home), (home / "seen").read_text().split()) == (2, ["versions/2", "versions/1"])
    assert not any(version.unconfirmed for version in deployments.status(board))


def test_ctrl_c_during_the_restart_switches_back(sshd, board, home, caplog):
    def interrupt():
        eventually((home / "seen").exists, 120)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    deploy(scaling(2), board, "net")
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        deploy(scaling(3), board, "net", restart="setsid sleep 1001 & touch seen; wait")
    assert factor(home) == 2
    assert "is as it was" in caplog.text
    eventually(lambda: not sshd.processes())


def test_a_deployment_of_format_1_can_still_be_listed_and_rolled_back(board, home):
    shutil.copytree(Path(__file__).with_name("deployment-version-1"), home)
    (home / "current").symlink_to("versions/3")
    listed = [(v.number, v.current, v.damaged, v.previous, v.manifest["model"]) for v in deployments.status(board)]
    assert listed == [(3, True, False, 1, "third"), (1, False, False, None, "first")]
    assert rollback(board, "net") == 1
    assert (home / "restart.log").read_text() == "versions/1\n"
    assert deploy(scaling(2), board, "net", keep=2)[1] == 4
    assert (numbers(board), rollback(board, "net")) == ([4, 1], 1)


def test_the_tensors_of_a_version_whose_manifest_lacks_them_are_read_from_its_module(board, home):
    shutil.copytree(Path(__file__).with_name("deployment-version-1"), home)
    (home / "current").symlink_to("versions/3")
    (home / "current/net.py").write_text("""
DESCRIPTION = Description(
    symbol='net',
    declarations=('typedef struct ' 'neonsmith_call {'),
    inputs={'x': Port(shape=(1, 4), dtype='float32', scales=(), zero_points=())},
    outputs={'y': Port(shape=(1, 4), dtype='float32', scales=(), zero_points=())},
    arena_bytes=0,
)
""")
    with pytest.raises(ns.UsageError, match="output 0 is named 'z', not 'y'"):
        deploy(scaling(2, ("x", "z")), board, "net")
    assert deploy(scaling(2), board, "net")[1] == 4


def test_a_switch_that_the_first_release_left_unconfirmed_is_taken_back(board, home):
    shutil.copytree(Path(__file__).with_name("deployment-version-1"), home)
    (home / "current").symlink_to("versions/3")
    (home / ".switching").write_text("user@host (process 1)\n4194304\n1\n")
    assert deployments.status(board)[0].unconfirmed
    assert (rollback(board, "net"), (home / "recovery.log").read_text()) == (1, "versions/1\n")


@pytest.fixture
def never_broken(home):
    """Watch all through a test that `current`, once it exists, leads to a version with its last file in place."""
    done, gaps = threading.Event(), []

    def watch():
        while not (home / "current").exists() and not done.wait(0.01):
            pass
        while not done.wait(0.001):
            if not (home / "current/SHA256SUMS").exists():
                gaps.append(1)

    watcher = threading.Thread(target=watch)
    watcher.start()
    yield
    done.set()
    watcher.join()
    assert not gaps


@pytest.mark.parametrize("deployers", [1, 2])
def test_cuts_at_seeded_points(sshd, proxy, home, never_broken, monkeypatch, deployers):
    """Set NEONSMITH_TEST_CUTS=100 for the full run. Every other cut lasts, and the rest leave room to reconnect."""
    monkeypatch.setattr(retry, "PAUSES", (0.01, 0.01, 0.01))

    def attempt(k):
        with suppress(ns.BoardError), ns.connect(sshd.name, sshd.config) as board:
            return deploy(scaling(k), board, "net")

    def together():
        with ThreadPoolExecutor() as pool:
            return list(pool.map(attempt, (3, 4)[:deployers]))

    assert all(together())
    total, seeded = proxy.sent + proxy.received, random.Random(deployers)
    for turn in range(CUTS):
        # Most bytes are the archive's, so a third of the cuts go to the steps before it, and a third to those after.
        cut = seeded.randrange(*[(0, 20_000), (0, total - 2000), (total - 20_000, total - 2000)][turn % 3])
        proxy.reset(cut_after=cut, stay_down=turn % 2 == 0)
        outcomes = together()
        assert proxy.cuts
        assert all(outcomes) or turn % 2 == 0
        assert factor(home) in (2, 3, 4)
        proxy.reset()
        assert attempt(2)
        assert factor(home) == 2
    eventually(lambda: not sshd.processes())
    assert (len(list((home / "versions").iterdir())), list((home / "incoming").iterdir())) == (3, [])


def test_awkward_names_and_paths_and_a_python_application(board, tmp_path):
    awkward = " ".join(AWKWARD)
    name, folder = awkward.replace("/", ""), tmp_path / f"{awkward}\n"
    home, _ = deploy(scaling(2, (awkward, "*/ y")), board, name, folder=str(folder), restart="true")
    deploy(scaling(3, (awkward, "*/ y")), board, name, folder=str(folder))
    rollback(board, name, folder=str(folder))
    version = deployments.status(board, folder=str(folder))[0]
    assert (version.name, Path(home)) == (name, folder / name)

    application = f"""
import sys, numpy
sys.modules["neonsmith"] = None
sys.path.insert(0, sys.argv[1])
import {version.manifest["symbol"]} as model
print(model.load()(numpy.arange(4.0).reshape(1, 4))["*/ y"].tolist())
"""
    printed = subprocess.check_output([sys.executable, "-c", application, f"{home}/current"])
    assert json.loads(printed) == (2 * X).tolist()
    assert not [*tmp_path.rglob("ran"), *Path.home().glob("ran")]


def test_refuses_what_it_did_not_write(board, home):
    home.mkdir(parents=True)
    (home / "notes").touch()
    with pytest.raises(ns.BoardError, match="holds other files"):
        deploy(scaling(2), board, "net")
    (home / "format").write_text("neonsmith-deployment 2\n")
    for step in (lambda: deploy(scaling(2), board, "net"), lambda: deployments.status(board)):
        with pytest.raises(ns.BoardError, match="needs a newer neonsmith"):
            step()
    for name in ("", "..", "a/b", "x" * 300):
        with pytest.raises(ns.UsageError, match="cannot name a deployment"):
            deploy(scaling(2), board, name)


APPLICATION = r"""
#include <stdio.h>
#include <stdlib.h>
#include "net.h"

int main(void) {
  char *memory = aligned_alloc(NET_ALIGNMENT, NET_ALIGNMENT + NET_ARENA_BYTES + NET_STATE_BYTES + NET_SCRATCH_BYTES);
  neonsmith_context context = {memory, memory + NET_ARENA_BYTES, memory + NET_ARENA_BYTES + NET_STATE_BYTES, NULL};
  float x[] = {0, 1, 2, 3}, y[4];
  net_reset(&context);
  net_run(&context, (const void *[]){x}, (void *[]){y});
  printf("%g %g %g %g", y[0], y[1], y[2], y[3]);
}
"""


def test_a_32_bit_c_application_on_the_virtual_board(virtual_board, virtual_root, tmp_path):
    with ns.connect(virtual_board.name, virtual_board.config) as board:
        home, _ = deploy(scaling(2), board, "net")
        for file in ("net.h", "libnet.so"):
            (tmp_path / file).write_bytes(board.execute(["cat", f"{home}/current/{file}"]).output)
        (tmp_path / "app.c").write_text(APPLICATION)
        zig = [sys.executable, "-m", "ziglang", "cc", "-target", "arm-linux-gnueabihf.2.17", "-O2", "-s"]
        subprocess.run([*zig, "app.c", "-L.", "-lnet", f"-Wl,-rpath,{home}/current", "-oapp"], cwd=tmp_path, check=True)
        application = board.put(tmp_path / "app")
        assert board.execute([application]).output == b"0 2 4 6"
        deploy(scaling(3), board, "net", restart=application)
        assert board.execute([application]).output == b"0 3 6 9"
        rollback(board, "net")
        assert board.execute([application]).output == b"0 2 4 6"

        virtual_root("mkdir /full /noexec; mount -t tmpfs -o size=32k x /full; mount -t tmpfs -o noexec x /noexec")
        for folder, problem in (("/full", "the disk is full"), ("/noexec", "mounted noexec")):
            with pytest.raises(ns.BoardError, match=problem):
                deploy(scaling(2), board, "net", folder=folder)
        assert virtual_root("ls /full/net/incoming; umount /full /noexec") == ""


def test_the_commands_on_all_boards_with_a_tag(project, start_sshd, neonsmith):
    servers = [start_sshd(name) for name in ("dead", "one", "two")]
    servers[0].stop()
    for server in servers:
        neonsmith("boards", "add", server.name, "--tag", "lab", "--ssh-config", server.config, "--deploy-folder", "m")
    assert "Nothing is deployed on one" in neonsmith("status", "-b", "one").out
    for k in (2, 3):
        scaling(k).save("model.nsm")
        printed = neonsmith("deploy", "model.nsm", "--tag", "lab", "--name", "net", status=3)
        assert "Failed on 1 of 3 boards: dead." in printed.err
    assert "version 1 of net is current" in neonsmith("rollback", "-b", "two", "--name", "net").out
    assert [factor(server.home / "m/net") for server in servers[1:]] == [3, 2]

    rows = [line.split()[:4] for line in neonsmith("status", "--tag", "lab", status=3).out.splitlines()]
    assert [row[:3] for row in rows if row[3] == "current"] == [["one", "net", "2"], ["two", "net", "1"]]
    listed = json.loads(neonsmith("status", "-b", "two", "--json").out)["boards"]["two"]
    assert [(version["number"], version["current"]) for version in listed] == [(2, False), (1, True)]
    assert "It has net" in neonsmith("rollback", "-b", "one", "--name", "nte", status=2).err
    assert "keeps no files" in neonsmith("status", "-b", "emulator", status=2).err
