"""Spilled arrays keep their values, leave nothing behind, and need no disk to be right."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from neonsmith import spill
from neonsmith.spill import Spill, is_spilled, raw_slabs

VALUES = np.random.default_rng(0).standard_normal((700, 30, 20)).astype(np.float32)


@pytest.mark.parametrize(
    "array",
    [VALUES, VALUES.transpose(2, 0, 1), VALUES[::-2], VALUES > 0, np.broadcast_to(np.int8(3), (333, 101))],
    ids=["plain", "transposed", "strided", "bool", "broadcast"],
)
def test_values_come_back_as_they_went(array):
    store = Spill(kept_bytes=0)
    held = [store.hold(array), store.hold(array[1:]), store.make(array.shape, array.dtype, array.__getitem__)]
    for found, expected in zip(held, (array, array[1:], array), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
        assert is_spilled(found.T) and found.flags.aligned and not found.flags.writeable
        assert store.hold(view := found.T) is view
    assert b"".join(raw_slabs(array)) == array.tobytes()


def test_small_arrays_and_the_first_large_ones_stay_in_memory():
    store = Spill(kept_bytes=VALUES.nbytes)
    assert [is_spilled(store.hold(x)) for x in (VALUES, VALUES[:2], VALUES)] == [False, False, True]


def test_files_have_no_names_and_go_with_their_last_array(tmp_path, monkeypatch):
    def descriptors():
        gc.collect()
        return sum(str(tmp_path) in os.path.realpath(link) for link in Path("/proc/self/fd").iterdir())

    monkeypatch.setenv("NEONSMITH_CACHE", str(tmp_path))
    monkeypatch.setattr(spill, "_FIRST_FILE_BYTES", VALUES.nbytes)
    store = Spill(kept_bytes=0)
    held = [store.hold(VALUES + n) for n in range(6)]
    del store
    assert descriptors() == 3 and not list(tmp_path.iterdir())
    last = held[5][-1]
    del held
    assert descriptors() == 1
    np.testing.assert_array_equal(last, VALUES[-1] + 5)
    del last
    assert descriptors() == 0


def test_many_spills_leave_descriptors_for_other_files():
    held = [Spill(kept_bytes=0).hold(VALUES[:10]) for _ in range(300)]
    assert 0 < sum(map(is_spilled, held)) <= 100


def test_without_a_folder_arrays_stay_in_memory(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NEONSMITH_CACHE", str(tmp_path / "file/cache"))
    store = Spill(kept_bytes=0)
    assert store.hold(VALUES) is VALUES
    np.testing.assert_array_equal(store.make(VALUES.shape, np.float32, VALUES.__getitem__), VALUES)


def test_a_disk_that_fills_in_the_middle_of_an_array_loses_nothing():
    script = """
import resource
import numpy as np
from neonsmith.spill import Spill, is_spilled

store, values = Spill(kept_bytes=0), np.arange(1 << 20)
first = store.hold(values)
resource.setrlimit(resource.RLIMIT_FSIZE, (3 * values.nbytes // 2, -1))
second = store.make(values.shape, values.dtype, lambda rows: -values[rows])
del store
assert is_spilled(first) and not is_spilled(second)
assert (first == values).all() and (second == -values).all()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("array", [VALUES.T, VALUES[:0], VALUES[0, 0, 0]], ids=["large", "empty", "scalar"])
def test_a_function_of_pieces_is_that_of_the_whole(array):
    found = spill.piecewise(np.add, np.asarray(array), np.asarray(np.float32(2)))
    np.testing.assert_array_equal(found, np.asarray(array + 2), strict=True)
