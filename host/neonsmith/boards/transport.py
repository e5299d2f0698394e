"""The way to a board is three things: a target, a way to put a file there, and a way to start a command."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Protocol, Self

from neonsmith.boards.machine import Machine
from neonsmith.boards.process import Completed, Process, Streams
from neonsmith.errors import UsageError
from neonsmith.target import Target

_ALSO_RUNS = {"aarch64": ("armv7", "armv6"), "armv7": ("armv6",)}


class Closable(Protocol):
    def close(self) -> None: ...


class Transport(ABC):
    """All that scripts and sessions need of a board."""

    name: str
    target: Target
    emulated = False  # its times say nothing about hardware
    default_threads: int | None = None  # none means one for each big core
    machine: Machine | None = None  # what probing found; an emulator is not probed

    @abstractmethod
    def put(self, file: Path) -> str:
        """Make sure that the board has an executable copy of a file, and return its path there."""

    @abstractmethod
    def start(self, command: Sequence[str]) -> Streams:
        """Start a program with its arguments, which no shell may interpret."""

    @cached_property
    def running(self) -> set[Closable]:
        """What has been started here, and not closed."""
        return set()

    def close(self) -> None:
        """End all that still runs. A transport then releases its connection."""
        for started in self.running.copy():
            started.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def description(self) -> dict[str, Any]:
        """What a profile records of the board, as JSON values. A transport adds what else it knows."""
        return {"name": self.name, **self.target.description, "emulated": self.emulated}

    def execute(
        self, command: Sequence[str], data: bytes = b"", *, timeout: float = 60, sink: IO[bytes] | None = None
    ) -> Completed:
        """Run a command to its end, with `data` as its input. A `sink` takes its output."""
        with Process(self.start(command)) as process, process.limit(timeout, f"A command on {self.name}"):
            return process.finish(data, sink)

    def choose_threads(self, wanted: int | None) -> int | None:
        """Return the number of threads to use. None leaves it to the runner, which takes one for each big core."""
        return self.default_threads if wanted is None else wanted

    def choose_cores(self, threads: int | None) -> Sequence[int]:
        """Return the big cores, if they are enough and there are others. With none, the runner chooses.

        The runner has only the kernel's ratings, which old kernels lack. Probing also knows each core's kind.
        """
        if self.machine is None or len(self.machine.clusters) == 1:
            return ()
        return self.machine.big_cores if (threads or 1) <= len(self.machine.big_cores) else ()

    def require_support(self, target: Target) -> None:
        """Refuse a program that is for another architecture, or that needs a feature which this board lacks."""
        architecture = self.target.architecture
        if target.architecture == architecture:
            missing = ", ".join(sorted(target.features - self.target.features))
        else:  # a core has all the features of the older architectures that it runs
            missing = "" if target.architecture in _ALSO_RUNS.get(architecture, ()) else target.architecture
        if missing:
            raise UsageError(
                f"The program was built for {target.cpu}, and needs {missing}, which {self.name} lacks. "
                f"Build it for {self.target.cpu}."
            )
