"""The one blob that holds a model's constants."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from neonsmith.alignment import round_up
from neonsmith.graph import Array
from neonsmith.spill import raw_slabs


class Weights:
    """Arrays in the order in which they were added, each on a cache line. Equal bytes are stored once."""

    def __init__(self) -> None:
        self.nbytes = 0
        self._end = 0
        self._stored: dict[bytes, tuple[int, Array]] = {}

    def add(self, array: Array, reach: int = 0, *, shared: bool = True) -> int:
        """Return the array's offset. The blob will go on for at least `reach` bytes from there."""
        hashed = hashlib.sha256()
        for raw in raw_slabs(array):
            hashed.update(raw)
        digest = hashed.digest() if shared else hashed.digest() + b"%d" % self._end
        if digest not in self._stored:
            self._stored[digest] = (round_up(self._end), array)
            self._end = round_up(self._end) + array.nbytes
        offset, _ = self._stored[digest]
        self.nbytes = max(self.nbytes, self._end, offset + reach)
        return offset

    @property
    def digest(self) -> str:
        return hashlib.sha256(b"".join(self._stored) + b"%d" % self.nbytes).hexdigest()

    def joined(self) -> Array:
        return np.frombuffer(b"".join(self._pieces()), np.uint8)

    def write(self, path: Path) -> None:
        with path.open("wb") as file:
            file.writelines(self._pieces())

    def _pieces(self) -> Iterator[bytes | memoryview]:
        end = 0
        for offset, array in self._stored.values():
            yield bytes(offset - end)
            yield from raw_slabs(array)
            end = offset + array.nbytes
        yield bytes(self.nbytes - end)
