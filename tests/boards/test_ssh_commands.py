import os
import signal

import pytest

from neonsmith.boards import connect
from neonsmith.errors import BoardError, ConnectionLostError
from tests.servers.sshd import eventually

AWKWARD = ["it's", '"a b"', "$(touch ran)", "`touch ran`", "two\nlines\n", "back\\n\\c\\", "%s", "*/", "-n", "模型", ""]


def test_arguments_stay_text(board, virtual_board):
    with connect(virtual_board.name, virtual_board.config) as dropbear:
        for each in (board, dropbear):
            words = [*AWKWARD, "long" * 3000]
            assert each.execute(["printf", "%s\\000", *words]).output.decode().split("\0")[:-1] == words


def test_statuses_and_signals(board):
    assert board.execute(["sh", "-c", "exit 7"]).status == 7
    crashed = board.execute(["sh", "-c", "kill -SEGV $$"])
    assert (crashed.status, crashed.errors) == (-signal.SIGSEGV, "")
    assert "not found" in board.execute(["no-such-program"]).errors


def test_ten_megabytes_each_way_at_once(board):
    data = os.urandom(10_000_000)
    completed = board.execute(["sh", "-c", "head -c 10000000 /dev/zero >&2; cat; echo end >&2"], data)
    assert completed.output == data
    assert completed.errors.endswith("\0end\n")


def test_a_chatty_login_is_skipped(start_sshd):
    chatter = "head -c 300000 /dev/urandom; printf Welcome; echo No mail. >&2"
    sshd = start_sshd(settings=[f'ForceCommand {chatter}; eval "$SSH_ORIGINAL_COMMAND"'])
    with connect(sshd.name, sshd.config) as board:
        completed = board.execute(["sh", "-c", "cat; echo oops >&2"], b"data")
    assert (completed.output, completed.errors) == (b"data", "oops\n")


STUBBORN = ["sh", "-c", "trap '' HUP TERM PIPE; (sleep 1001 &); sleep 1001 & sleep 1001"]


def test_a_time_limit_leaves_no_process(sshd, board):
    with pytest.raises(BoardError, match="took more than 2 s"):
        board.execute(STUBBORN, timeout=2)
    eventually(lambda: not sshd.processes())
    assert board.execute(["echo", "still here"]).output == b"still here\n"


def test_a_time_limit_leaves_no_process_under_dropbear(virtual_board, virtual_root):
    with connect(virtual_board.name, virtual_board.config) as board, pytest.raises(BoardError, match="took more"):
        board.execute(STUBBORN, timeout=3)
    eventually(lambda: "sleep 1001" not in virtual_root("ps"))


def test_ctrl_c_leaves_no_process(sshd, board):
    with pytest.raises(KeyboardInterrupt):
        board.execute(["sh", "-c", f"sleep 0.5; kill -INT {os.getpid()}; sleep 1001"])
    eventually(lambda: not sshd.processes())


def test_a_silent_link_is_noticed_and_made_again(sshd, proxy):
    sshd.config.write_text(sshd.stanza(Port=proxy.port, ServerAliveInterval=1, ServerAliveCountMax=1))
    with connect(sshd.name, sshd.config) as board:
        assert board.execute(["sleep", "3"]).status == 0  # a quiet command is not a dead link
        proxy.silent = True
        with pytest.raises(ConnectionLostError):
            board.execute(["true"])
        proxy.silent = False
        assert board.execute(["true"]).status == 0
    assert proxy.connections == 2
