"""Questions for the person at the terminal, if there is one."""

import getpass
import sys
import threading

from neonsmith.boards.ssh.config import Destination

_one_at_a_time = threading.Lock()


def can_ask(destination: Destination) -> bool:
    return not destination.batch and sys.stdin is not None and sys.stdin.isatty()


def ask(question: str, *, secret: bool = False) -> str:
    """Return the answer, which is empty if the input ends."""
    with _one_at_a_time:
        if not secret:
            print(question, end="", file=sys.stderr, flush=True)
            return sys.stdin.readline().strip()
        try:
            return getpass.getpass(question)
        except EOFError:
            return ""
