"""The machines that programs run on."""

from pathlib import Path

from neonsmith.boards.board import Board
from neonsmith.boards.emulator import DEFAULT_CPU, EmulatorBoard
from neonsmith.boards.local import LocalBoard
from neonsmith.boards.session import Result, Session
from neonsmith.errors import UsageError

__all__ = ["Board", "Result", "Session", "connect"]


def connect(name: str = "emulator", ssh_config: str | Path | None = None) -> Board:
    """Return the board `emulator[:CPU]` or `local`."""
    kind, _, cpu = name.partition(":")
    if kind == "emulator":
        return EmulatorBoard(cpu or DEFAULT_CPU)
    if name == "local":
        return LocalBoard()
    raise UsageError(f"There is no board named {name!r}.")
