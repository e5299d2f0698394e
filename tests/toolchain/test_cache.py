import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import neonsmith as ns
from neonsmith.toolchain.cache import cache_folder, cached, prune, prune_if_due
from tests.handwritten import dense


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("NEONSMITH_CACHE", str(tmp_path / "a cache's folder"))


def writing(content, log=None):
    def make(path):
        path.write_bytes(content)
        if log is not None:
            log.append(content)

    return make


def test_a_file_is_made_once_for_its_ingredients():
    made = []
    for key in "aba":
        assert cached("file.o", [key], writing(key.encode(), made)).read_text() == key
    assert made == [b"a", b"b"]


@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(b"wrong"), lambda path: path.unlink()])
def test_a_damaged_file_is_made_again(damage):
    damage(cached("file.o", ["key"], writing(b"right")))
    assert cached("file.o", ["key"], writing(b"right")).read_bytes() == b"right"


def test_concurrent_users_never_see_part_of_a_file():
    content = bytes(1 << 20)
    with ThreadPoolExecutor(8) as pool:
        sizes = pool.map(lambda i: len(cached("file.o", [str(i // 8)], writing(content)).read_bytes()), range(64))
        assert set(sizes) == {len(content)}
    assert len(list(cache_folder().iterdir())) == 8


def test_pruning_keeps_what_was_used_last_and_what_may_be_in_use():
    paths = [cached("file.o", [str(index)], writing(bytes(100))) for index in range(4)]
    for days, path in enumerate(paths, 1):
        os.utime(path.parent.parent, (time.time() - 86400 * days,) * 2)
    cached("file.o", ["3"], writing(b""))
    prune(250)
    assert [path.exists() for path in paths] == [True, False, False, True]
    prune(0)
    assert [path.exists() for path in paths] == [False, False, False, True]


def test_pruning_is_due_at_first_and_then_after_an_interval(monkeypatch):
    def survives():
        path = cached("file.o", [], writing(bytes(100)))
        os.utime(path.parent.parent, (0, 0))
        prune_if_due()
        return path.exists()

    monkeypatch.setattr("neonsmith.toolchain.cache.LIMIT_BYTES", 0)
    assert [survives(), survives()] == [False, True]
    os.utime(cache_folder().with_suffix(".pruned"), (0, 0))
    assert not survives()


def test_a_cache_that_cannot_be_made_names_the_way_out(tmp_path):
    (tmp_path / "a cache's folder").write_text("")
    with pytest.raises(ns.ToolchainError, match="NEONSMITH_CACHE"):
        cached("file.o", ["key"], writing(b""))


def test_builds_follow_the_weights_and_not_the_folder(monkeypatch, tmp_path):
    target = ns.Target.for_cpu("cortex-a53")
    first = ns.compile(dense(), target)
    written = first.path.stat().st_mtime_ns
    assert ns.compile(dense(), target).path.stat().st_mtime_ns == written
    assert ns.compile(dense(seed=1), target).digest != first.digest
    files = first.export(tmp_path / "one")

    monkeypatch.setenv("NEONSMITH_CACHE", str(tmp_path / "elsewhere"))
    monkeypatch.chdir(tmp_path / "one")
    others = ns.compile(dense(), target).export(tmp_path / "two")
    assert [
        file.name for file, other in zip(files, others, strict=True) if file.read_bytes() != other.read_bytes()
    ] == []
