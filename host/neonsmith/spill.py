"""Large arrays that wait in temporary files, so that the host's memory does not grow with a model.

Each stage has its own version of the weights: the file's, the rewritten and the packed. It reads one layer's at a time.
So a stage writes them to a `Spill`, and gets back read-only arrays that map the file. The pages that have been read
are given back every few megabytes. The files have no names, and go with their last array.
"""

import math
import mmap
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from neonsmith.alignment import round_up
from neonsmith.files import cache_root

LEAST_BYTES = 1 << 14  # of an array that is worth spilling
KEPT_BYTES = 2 << 20  # that each spill leaves in memory, so that a small model needs no file
# Each file takes a descriptor, of which macOS allows 256. On most file systems only what is written takes room.
_FIRST_FILE_BYTES, _FILE_GROWTH, _MOST_FILES = 16 << 20, 4, 100
_RESIDENT_BYTES = 8 << 20
_SLAB_ELEMENTS = 1 << 18

_mappings: list[weakref.ref[mmap.mmap]] = []
_bytes_read = 0


def will_read(nbytes: int) -> None:
    """Announce a read of an array that may be spilled. Pages that are given back return when they are next read."""
    global _bytes_read
    _bytes_read += nbytes
    if _bytes_read > _RESIDENT_BYTES and hasattr(mmap, "MADV_DONTNEED"):  # Windows takes them back by itself
        _bytes_read = nbytes
        for reference in _mappings.copy():
            if (mapping := reference()) is not None:
                mapping.madvise(mmap.MADV_DONTNEED)


def slabs(shape: Sequence[int]) -> Iterator[slice]:
    """Cut the first axis of an array into pieces that are cheap to hold, even in float64."""
    row = max(1, math.prod(shape[1:]))
    rows = max(1, _SLAB_ELEMENTS // row)
    for first in range(0, shape[0], rows):
        will_read(4 * row * min(rows, shape[0] - first))
        yield slice(first, first + rows)


def side_by_side(*arrays: ArrayLike) -> Iterator[tuple[NDArray[Any], ...]]:
    """Yield flat pieces of arrays that broadcast, in row-major order. Each is valid until the next."""
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    for found in np.nditer(arrays, flags, order="C", buffersize=_SLAB_ELEMENTS):
        pieces: Any = found if len(arrays) > 1 else (found,)
        will_read(sum(piece.nbytes for piece in pieces))
        yield pieces


def piecewise(
    function: Callable[..., NDArray[Any]], *arrays: NDArray[Any], out: NDArray[Any] | None = None
) -> NDArray[Any]:
    """Apply an elementwise function, with temporaries no larger than a slab. The result is contiguous float32."""
    result = np.empty(np.broadcast_shapes(*(array.shape for array in arrays)), np.float32) if out is None else out
    done = 0
    for pieces in side_by_side(*arrays):
        result.reshape(-1)[done : done + len(pieces[0])] = function(*pieces)
        done += len(pieces[0])
    return result


def raw_slabs(array: NDArray[Any]) -> Iterator[memoryview]:
    """Yield an array's bytes in row-major order, a piece at a time."""
    by_rows = array.reshape(-1) if array.flags.c_contiguous else array
    return (_raw(by_rows[rows]) for rows in slabs(by_rows.shape))


def _raw(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def by_slabs(shape: Sequence[int], dtype: DTypeLike, compute: Callable[[slice], NDArray[Any]]) -> NDArray[Any]:
    """Make an array in memory, with temporaries that are no larger than a slab."""
    result = np.empty(shape, dtype)
    for rows in slabs(shape):
        result[rows] = compute(rows)
    return result


def is_spilled(array: NDArray[Any]) -> bool:
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(owner, mmap.mmap)


class Spill:
    """For arrays that live about equally long, and come from one thread."""

    def __init__(self, kept_bytes: int = KEPT_BYTES) -> None:
        self._room = kept_bytes
        self._file: _File | None = None
        self._next_file_bytes = _FIRST_FILE_BYTES

    def hold(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return an equal array, which is this one if it is small or spilled already."""
        if array.nbytes < LEAST_BYTES or is_spilled(array):
            return array
        written = self._written(array.shape, array.dtype, array.__getitem__)
        return array if written is None else written

    def hold_all(self, arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        return {name: self.hold(array) for name, array in arrays.items()}

    def make(self, shape: Sequence[int], dtype: DTypeLike, compute: Callable[[slice], NDArray[Any]]) -> NDArray[Any]:
        """Return what `by_slabs` would, without ever having all of a large array in memory."""
        written = self._written(shape, np.dtype(dtype), compute)
        return by_slabs(shape, dtype, compute) if written is None else written

    def _written(
        self, shape: Sequence[int], dtype: np.dtype[Any], compute: Callable[[slice], NDArray[Any]]
    ) -> NDArray[Any] | None:
        nbytes = math.prod(shape) * dtype.itemsize
        if nbytes < LEAST_BYTES:
            return None
        if nbytes <= self._room:
            self._room -= nbytes
            return None
        with suppress(OSError):  # with a full or read-only disk, the array stays in memory
            if not self._file or self._file.room < nbytes:
                if len(_mappings) >= _MOST_FILES:
                    return None
                self._file = _File(max(nbytes, self._next_file_bytes))
                self._next_file_bytes *= _FILE_GROWTH
            return self._file.append(shape, dtype, compute)
        self._file = None
        return None


class _File:
    """It is written through calls, which report a full disk. A write through the mapping would end the process."""

    def __init__(self, nbytes: int) -> None:
        cache_root().mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=cache_root())  # noqa: SIM115  /tmp is often memory itself
        weakref.finalize(self, _close, self._file.close)
        self._file.truncate(nbytes)
        self._mapping = mmap.mmap(self._file.fileno(), nbytes, access=mmap.ACCESS_READ)
        _mappings.append(weakref.ref(self._mapping, _mappings.remove))
        self._end = 0

    @property
    def room(self) -> int:
        return len(self._mapping) - self._end

    def append(
        self, shape: Sequence[int], dtype: np.dtype[Any], compute: Callable[[slice], NDArray[Any]]
    ) -> NDArray[Any]:
        self._file.seek(self._end)
        for rows in slabs(shape):
            self._file.write(_raw(np.asarray(compute(rows), dtype)))
        self._file.flush()
        array: NDArray[Any] = np.ndarray(shape, dtype, self._mapping, self._end)
        self._end = round_up(self._end + array.nbytes)
        return array


def _close(close: Callable[[], None]) -> None:
    with suppress(OSError):  # the write that failed fails again
        close()
