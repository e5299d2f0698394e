import os
import pty
import select
import subprocess
import sys

import pytest

from neonsmith.boards import connect


@pytest.fixture
def board(sshd):
    with connect(sshd.name, sshd.config) as board:
        yield board


@pytest.fixture(scope="session")
def virtual_root(virtual_board):
    """Run a line of shell as root on the virtual board."""
    with connect(f"root@{virtual_board.name}", virtual_board.config) as board:

        def run(line):
            completed = board.execute(["sh", "-ec", line])
            assert completed.status == 0, completed.errors
            return completed.output.decode()

        yield run


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working folder, and an empty inventory of the user's."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture
def on_terminal():
    """Run Python code on a terminal, answering its prompts in turn. Return its status and all that it showed."""

    def run(code, *dialogue):
        ours, its = pty.openpty()
        child = subprocess.Popen(
            [sys.executable, "-c", code], stdin=its, stdout=its, stderr=its, start_new_session=True
        )
        os.close(its)
        shown, answered, pending = b"", 0, list(dialogue)
        try:
            while select.select([ours], [], [], 120)[0]:
                shown += os.read(ours, 4096)
                if pending and pending[0][0].encode() in shown[answered:]:
                    answered = len(shown)
                    os.write(ours, pending.pop(0)[1].encode() + b"\n")
            child.kill()
        except OSError:  # the terminal's other side has closed
            pass
        os.close(ours)
        assert not pending, shown.decode()
        return child.wait(), shown.decode()

    return run
