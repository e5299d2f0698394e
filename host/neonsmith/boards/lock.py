"""A lock on a board. It is a process there, so it ends with its connection, or when its holder falls silent."""

import getpass
import logging
import os
import random
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from neonsmith.boards.board import Board
from neonsmith.boards.process import Process
from neonsmith.boards.retry import retrying
from neonsmith.boards.shell import output_of, script
from neonsmith.errors import BoardError

LEASE_SECONDS = 60
_log = logging.getLogger("neonsmith")


@contextmanager
def locked(board: Board, *, wait: float = 600, folder: str = "", lease: int = LEASE_SECONDS) -> Iterator[None]:
    """Hold the board, or just one folder, against all who ask for the same. An emulator is never busy."""
    if board.machine is None and not folder:
        yield
        return
    deadline, announced, pause = time.monotonic() + wait, False, 0.1
    with ExitStack() as holding:
        while rival := retrying(partial(_contend, board, script("hold", folder, holder(), lease), lease, holding)):
            if time.monotonic() >= deadline:
                raise BoardError(f"{board.name} is locked by {rival}, and was not freed within {wait:g} s.")
            if not announced:
                _log.warning("Waiting for %s, who has locked %s.", rival, board.name)
            time.sleep(random.uniform(0, pause))  # so that two who withdrew for each other do not meet again
            announced, pause = True, min(2 * pause, 2)
        yield


def holder() -> str:
    """How others see whoever holds a lock from here."""
    return f"{getpass.getuser()}@{socket.gethostname()} (process {os.getpid()})"


def _contend(board: Board, command: list[str], lease: int, holding: ExitStack) -> str | None:
    """Return the rival's name, or take the lock and leave its release to `holding`."""
    with ExitStack() as attempt:
        process = attempt.enter_context(Process(board.start(command)))
        with process.limit(60, f"Locking {board.name}"):
            answer = process.streams.read(1 << 10)
            if answer != b"held\n":
                answer += output_of(board, process.finish())
                return answer.decode(errors="replace").removeprefix("busy").strip() or "another user"
        released = threading.Event()
        attempt.callback(process.streams.close_input)
        attempt.callback(released.set)
        threading.Thread(target=_renew, args=(process, released, lease / 4), daemon=True).start()
        holding.push(attempt.pop_all())
        return None


def _renew(process: Process, released: threading.Event, seconds: float) -> None:
    with suppress(OSError, ValueError):
        while not released.wait(seconds):
            process.streams.write(b"\n")
