"""Commands that run on a board: what a transport supplies, and the time limits and draining that all of them share."""

import io
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Protocol

from neonsmith.errors import BoardError

_CHUNK_BYTES = 1 << 16


class Streams(Protocol):
    """The raw ends of a started command. Every call blocks, and different threads make them side by side."""

    def write(self, data: bytes) -> None:
        """Send all the bytes to standard input, or raise OSError."""

    def close_input(self) -> None: ...

    def read(self, limit: int) -> bytes:
        """Return some bytes of standard output, or none at its end."""

    def read_errors(self, limit: int) -> bytes:
        """Return some bytes of standard error, or none at its end."""

    def wait(self) -> int:
        """Return the exit status, or minus the number of the signal that ended the command."""

    def kill(self) -> None:
        """End the command if it still runs, and make every blocked call return. It may be called again."""


@dataclass(frozen=True)
class Completed:
    status: int
    output: bytes
    errors: str  # the end of standard error


class Process:
    """A running command. Its standard error is drained, so that it never blocks on that, and leaving ends it."""

    def __init__(self, streams: Streams, on_errors: Callable[[bytes], None] = lambda chunk: None) -> None:
        self.streams = streams
        self._on_errors = on_errors
        self._errors = b""
        self._drain = threading.Thread(target=self._drain_errors, daemon=True)
        self._drain.start()

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *exception: object) -> None:
        self.streams.kill()

    @contextmanager
    def limit(self, seconds: float, activity: str) -> Iterator[None]:
        """End the command if the block takes too long, and raise a BoardError that starts with `activity`."""
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            self.streams.kill()

        timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), expire)
        timer.daemon = True
        timer.start()
        try:
            yield
        except (BoardError, OSError, EOFError):
            if not expired.is_set():
                raise
        finally:
            timer.cancel()
        if expired.is_set():
            raise BoardError(f"{activity} took more than {seconds:g} s, and was stopped.")

    def finish(self, data: bytes = b"", sink: IO[bytes] | None = None) -> Completed:
        """Send the last of the input, and collect all that is left of the output, unless it goes to a `sink`."""
        feeder = threading.Thread(target=self._feed, args=(data,), daemon=True)
        feeder.start()
        output = io.BytesIO()
        while chunk := self.streams.read(_CHUNK_BYTES):
            (sink or output).write(chunk)
        status = self.streams.wait()
        self._drain.join()
        feeder.join()
        return Completed(status, output.getvalue(), self._errors.decode(errors="replace"))

    def _feed(self, data: bytes) -> None:
        # A command may end without reading its input. Its status tells the rest.
        with suppress(OSError, EOFError):
            if data:
                self.streams.write(data)
            self.streams.close_input()

    def _drain_errors(self) -> None:
        with suppress(OSError, EOFError):
            while chunk := self.streams.read_errors(_CHUNK_BYTES):
                self._errors = (self._errors + chunk)[-_CHUNK_BYTES:]
                self._on_errors(chunk)
