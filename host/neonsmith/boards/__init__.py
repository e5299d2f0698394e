"""The machines that programs run on."""

from pathlib import Path

from neonsmith.boards.board import Board
from neonsmith.boards.emulator import DEFAULT_CPU, EmulatorBoard
from neonsmith.boards.function import RemoteModel
from neonsmith.boards.local import LocalBoard
from neonsmith.boards.session import Result, Session

__all__ = ["Board", "RemoteModel", "Result", "Session", "connect"]


def connect(name: str = "emulator", ssh_config: str | Path | None = None) -> Board:
    """Return a board: `emulator[:CPU]`, `local`, a name from the inventory, an SSH alias, or `[user@]host[:port]`."""
    if is_built_in(name):
        return _built_in(name)
    from neonsmith.boards.inventory import settings_for
    from neonsmith.boards.ssh.board import SshBoard

    settings = settings_for(name)
    if is_built_in(settings.address):
        board = _built_in(settings.address)
    else:
        board = SshBoard(name, settings, Path(ssh_config) if ssh_config else None)
    board.default_threads = settings.threads or board.default_threads
    board.default_timeout = settings.timeout or board.default_timeout
    board.deploy_folder = settings.deploy_folder
    return board


def is_built_in(name: str) -> bool:
    return name == "local" or name.partition(":")[0] == "emulator"


def _built_in(name: str) -> Board:
    return LocalBoard() if name == "local" else EmulatorBoard(name.partition(":")[2] or DEFAULT_CPU)
