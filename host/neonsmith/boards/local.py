"""This machine as a board. The model runs in a process of its own, so a crash cannot take the caller with it."""

import platform
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import Any, cast

from neonsmith.boards.board import Board
from neonsmith.boards.probe import read_machine
from neonsmith.boards.shell import run_script
from neonsmith.errors import BoardError


class LocalStreams:
    def __init__(self, command: Sequence[str]) -> None:
        try:
            self._child = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
            )
        except OSError as error:
            raise BoardError(f"Cannot start {command[0]}: {error.strerror}.") from None
        pipes = (self._child.stdin, self._child.stdout, self._child.stderr)
        self._input, self._output, self._errors = (cast(FileIO, pipe) for pipe in pipes)

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._input.write(rest) :]

    def close_input(self) -> None:
        self._input.close()

    def read(self, limit: int) -> bytes:
        return self._output.read(limit)

    def read_errors(self, limit: int) -> bytes:
        return self._errors.read(limit)

    def wait(self) -> int:
        return self._child.wait()

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def __del__(self) -> None:
        # Not in `kill`, when other threads may be using them.
        with suppress(AttributeError):
            for pipe in (self._input, self._output, self._errors):
                pipe.close()


class LocalBoard(Board):
    name = "local"

    def __init__(self) -> None:
        if platform.system() != "Linux":
            raise BoardError(f"Programs are for Linux, and this machine runs {platform.system()}. Use the emulator.")
        self.machine = read_machine(self.name, run_script(self, "probe"))
        self.target = self.machine.target

    @property
    def description(self) -> dict[str, Any]:
        return super().description | (self.machine.description if self.machine else {})

    def put(self, file: Path) -> str:
        return str(file)

    def start(self, command: Sequence[str]) -> LocalStreams:
        return LocalStreams(command)
