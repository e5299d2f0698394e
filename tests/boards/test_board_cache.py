import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from neonsmith.boards import connect
from neonsmith.boards.cache import BoardCache
from neonsmith.errors import BoardError
from tests.boards.test_ssh_commands import AWKWARD
from tests.servers.sshd import need


def script(size=0):
    return b"#!/bin/sh\necho ran\nexit\n" + os.urandom(size)


@pytest.fixture
def program(tmp_path):
    (tmp_path / "run").write_bytes(script(300_000))
    return tmp_path / "run"


def entries(path):
    return sorted(Path(path).parent.glob("[!.]*"))


def test_uploads_only_what_the_board_lacks(proxy, board, program):
    path = board.put(program)
    assert board.execute([path]).output == b"ran\n"
    assert Path(path).parent.parent.stat().st_mode & 0o777 == 0o700
    proxy.reset()
    assert board.put(program) == path
    assert proxy.sent < 10_000


def test_heals(board, program):
    path = Path(board.put(program))
    damages = [
        lambda: path.write_bytes(program.read_bytes()[:-1]),
        lambda: path.write_bytes(script(300_000)),
        lambda: path.chmod(0o400),
        lambda: (path.unlink(), path.mkdir()),
        lambda: (shutil.rmtree(path.parent), path.parent.touch()),
    ]
    for damage in damages:
        damage()
        assert board.put(program) == str(path)
        assert path.read_bytes() == program.read_bytes()
        assert board.execute([str(path)]).status == 0


def test_is_bounded_and_keeps_what_was_used_last(board):
    cache = BoardCache(board, limit_mib=1)
    favourite = script(200_000)
    kept = cache.put(favourite)
    for age in range(8):
        os.utime(cache.put(script(200_000)), (age, age))
    assert Path(kept) in entries(kept)
    assert 600_000 < sum(entry.stat().st_size for entry in entries(kept)) <= 1 << 20


def test_concurrent_users(sshd, program):
    def put(_):
        with connect(sshd.name, sshd.config) as board:
            path = board.put(program)
            assert board.execute([path]).output == b"ran\n"
            return path

    with ThreadPoolExecutor(4) as pool:
        (path,) = set(pool.map(put, range(4)))
    assert entries(path) == [Path(path)]


def test_a_cut_upload_is_repeated(proxy, board, program):
    proxy.reset(cut_after=150_000)
    assert Path(board.put(program)).read_bytes() == program.read_bytes()
    assert proxy.cuts == 1


def test_an_awkward_folder(board, tmp_path):
    parent = tmp_path / " ".join(AWKWARD)
    path = BoardCache(board, str(parent)).put(script())
    assert Path(path).is_relative_to(parent)
    assert board.execute([path]).output == b"ran\n"


def test_will_not_use_a_planted_link(board, tmp_path):
    (tmp_path / f"neonsmith-{os.getuid()}").symlink_to(tmp_path)
    with pytest.raises(BoardError, match="is a link"):
        BoardCache(board, str(tmp_path)).put(script())


@pytest.mark.parametrize("checksums", [[], ["md5sum"]])
def test_verifies_without_sha256sum(start_sshd, tmp_path, program, checksums):
    tools = "sh cat chmod dd df du grep id ls mkdir mv rm touch tr uname wc"
    for tool in [*tools.split(), *checksums]:
        (tmp_path / tool).symlink_to(need("busybox" if tool != "sh" else "dash"))
    sshd = start_sshd(environment={"PATH": tmp_path})
    with connect(sshd.name, sshd.config) as board:
        assert board.execute(["sha256sum"]).status == 127
        Path(board.put(program)).write_bytes(script(300_000))
        assert Path(board.put(program)).read_bytes() == program.read_bytes()


def test_shows_progress_on_a_terminal(sshd, program, on_terminal):
    code = (
        "import pathlib; from neonsmith.boards import connect;"
        f"connect({sshd.name!r}, {str(sshd.config)!r}).put(pathlib.Path({str(program)!r}))"
    )
    assert f"Uploading to {sshd.name}" in on_terminal(code)[1]
    assert on_terminal(code) == (0, "")


def test_tries_folders_in_turn_and_lists_them(virtual_board, virtual_root, program):
    virtual_root(
        "mkdir -p /home/board/.cache /var/tmp /dev/shm; mount -t tmpfs -o ro none /home/board/.cache;"
        "mount -t tmpfs -o size=100k none /var/tmp; mount -o remount,noexec /tmp; mount -t tmpfs none /dev/shm"
    )
    try:
        with connect(virtual_board.name, virtual_board.config) as board:
            assert board.put(program).startswith("/dev/shm/")
            virtual_root("mount -o remount,noexec /dev/shm")
            with pytest.raises(BoardError, match=r"/home.*read-only; /var/tmp.*disk is full.*; /tmp.*noexec.*shm"):
                board.put(program)
    finally:
        virtual_root("umount /home/board/.cache /var/tmp /dev/shm; mount -o remount,exec /tmp")
