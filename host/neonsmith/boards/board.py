"""A board is three things: a target, a way to put a file there, and a way to start a command."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from neonsmith.boards.process import Completed, Process, Streams
from neonsmith.target import Target


class Board(ABC):
    name: str
    target: Target
    emulated = False  # its times say nothing about hardware

    @abstractmethod
    def put(self, file: Path) -> str:
        """Make sure that the board has an executable copy of a file, and return its path there."""

    @abstractmethod
    def start(self, command: Sequence[str]) -> Streams:
        """Start a program with its arguments, which no shell may interpret."""

    def close(self) -> None:  # noqa: B027 (only a connection has something to release)
        """Release the connection."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def description(self) -> dict[str, Any]:
        """What a profile records of the board, as JSON values. A transport adds what else it knows."""
        target = self.target
        return {
            "name": self.name,
            "architecture": target.architecture,
            "cpu": target.cpu,
            "features": sorted(target.features),
            "emulated": self.emulated,
        }

    def execute(self, command: Sequence[str], data: bytes = b"", *, timeout: float = 60) -> Completed:
        """Run a command to its end, with `data` as its input."""
        with Process(self.start(command)) as process, process.limit(timeout, f"A command on {self.name}"):
            return process.finish(data)
