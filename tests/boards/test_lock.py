import logging
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from neonsmith.boards import connect
from neonsmith.boards.lock import locked
from neonsmith.errors import BoardError
from tests.boards.models import scaling


@contextmanager
def another_holder(sshd, lease):
    code = (
        "from neonsmith.boards import connect; from neonsmith.boards.lock import locked\n"
        f"with locked(connect({sshd.name!r}, {str(sshd.config)!r}), lease={lease}): print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        yield holder
        holder.kill()


def test_one_holder_at_a_time(board):
    events = []

    def hold(_):
        with locked(board):
            events.append("in")
            time.sleep(0.1)
            events.append("out")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(hold, range(4)))
    assert events == ["in", "out"] * 4


def test_is_freed_when_its_holder_dies(sshd, board):
    with another_holder(sshd, lease=600) as holder:
        with pytest.raises(BoardError, match=rf"locked by .*\(process {holder.pid}\)"), locked(board, wait=0):
            pass
        holder.kill()
        with locked(board, wait=30):
            assert len(list(sshd.folder.glob(".neonsmith-lock.*"))) == 1


def test_outlasts_its_lease_only_while_its_holder_speaks(sshd, board):
    with another_holder(sshd, lease=2) as holder:
        with pytest.raises(BoardError, match="locked by"), locked(board, wait=3.5):
            pass
        holder.send_signal(signal.SIGSTOP)
        with locked(board, wait=30):
            assert holder.poll() is None


@pytest.mark.parametrize(
    "words",
    [
        ("run", "model.nsn", "--iterations", 2),
        ("run", "model.nsn", "--profile", "profile.json"),
        ("test", "suite.yaml", "-k", "outputs"),
    ],
)
def test_work_that_is_timed_or_long_waits_for_it(sshd, board, project, neonsmith, words):
    scaling(2).save("model.nsn")
    (project / "suite.yaml").write_text("models: {m: {file: model.nsn, expected: reference}}")
    waited = []
    with ExitStack() as holding:
        holding.enter_context(locked(board))

        def release(record):
            waited.append(record.getMessage())
            holding.close()

        logging.getLogger("neonsmith").addFilter(release)
        holding.callback(logging.getLogger("neonsmith").removeFilter, release)
        neonsmith(*words, "-b", sshd.name, "--ssh-config", sshd.config)
    assert [message.split()[0] for message in waited] == ["Waiting"]


def test_a_folder_that_will_not_do_is_named_with_the_way_out(monkeypatch, tmp_path):
    monkeypatch.setenv("NEONSMITH_LOCK_FOLDER", str(tmp_path / "gone"))
    with pytest.raises(BoardError, match=r"gone\. Set NEONSMITH_LOCK_FOLDER"), locked(connect("local")):
        pass


def test_holds_between_accounts_and_survives_a_killed_shell(virtual_board, virtual_root):
    name, config = virtual_board.name, virtual_board.config
    with connect(name, config) as user, connect(f"root@{name}", config) as root, locked(root):
        with pytest.raises(BoardError, match="locked by"), locked(user, wait=0):
            pass
        virtual_root("read _ _ pid _ </tmp/$(ls -A /tmp | grep neonsmith-lock); kill -9 $pid")
        with locked(user, wait=30):
            assert len(virtual_root("ls /tmp/.neonsmith-lock.*").split()) == 2  # root's stale one cannot be removed
