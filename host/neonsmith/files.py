"""Listing the user's files, and writing them so that a kill, a full disk or a mistyped name loses nothing."""

import errno
import os
import re
import secrets
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import platformdirs

from neonsmith.errors import UsageError, about

_HEAD_BYTES = 1 << 16
_DEVICE_FOLDERS = (Path("/dev"), Path("/dev/fd"))  # /dev/stdout may lead to a plain file, which is open already


def cache_root() -> Path:
    return Path(os.environ.get("NEONSMITH_CACHE") or platformdirs.user_cache_dir("neonsmith")).absolute()


@dataclass(frozen=True)
class Kind:
    """What an option writes, and so the only kind of file that it may replace."""

    name: str  # with its article, as in "a profile"
    mark: bytes | Callable[[Path], bool]  # a regular expression that matches the start of such a file, or a test

    @staticmethod
    def json(name: str, format: str) -> "Kind":
        """One of neonsmith's JSON files, which name their format."""
        return Kind(name, rb'\s*\{.*?"format":\s*"%s"' % re.escape(format.encode()))

    def describes(self, path: Path) -> bool:
        with about(f"Cannot read {path}"), path.open("rb") as file:
            if callable(self.mark):
                return self.mark(path)
            return re.match(self.mark, file.read(_HEAD_BYTES), re.DOTALL) is not None


def make_room(written: Iterable[tuple[Path | None, Kind]], read: Iterable[Path | None] = ()) -> None:
    """Make the folders of a command's files, before its work. Refuse any that would replace what is not its own."""
    sources = [path for path in read if path and path.exists()]
    taken = set()
    for path, kind in written:
        if path is None or _is_stream(path):
            continue
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Give the name of a file to write.")
        if path.exists() and any(map(path.samefile, sources)):
            raise UsageError(f"Writing {path} would replace a file that this command reads. Give another name.")
        if path.exists() and path.stat().st_size and not kind.describes(path):
            raise UsageError(
                f"Writing {path} would replace a file that is not {kind.name} from neonsmith. "
                "Give another name, or move it away."
            )
        if os.path.realpath(path) in taken:
            raise UsageError(f"Two options would both write {path}. Give each a file of its own.")
        taken.add(os.path.realpath(path))
        with about(f"Cannot make the folder {path.parent}"):
            path.parent.mkdir(parents=True, exist_ok=True)


def visible_files(paths: Iterable[Path]) -> list[Path]:
    """Return the files among the paths, in order, without what file managers leave behind."""
    litter = ("thumbs.db", "desktop.ini")
    visible = sorted(path for path in paths if not path.name.startswith(".") and path.name.lower() not in litter)
    for path in visible:
        if not path.exists():
            raise UsageError(f"{path} is a link to {path.readlink()}, which is missing. Fetch it, or remove the link.")
        if not os.access(path, os.R_OK | (os.X_OK if path.is_dir() else 0)):
            raise UsageError(f"{path} cannot be read. Change its permissions.")
    return [path for path in visible if path.is_file()]


def write_bytes(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a whole file, as `replacing` does."""
    with replacing(path) as file:
        file.write(content)


def replace_old(path: Path | None, content: bytes) -> None:
    """Put this in the place of what an earlier run wrote, which would pass for the work of one that stops early."""
    if path and path.exists() and not _is_stream(path):
        write_bytes(path, content)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file that takes the path's place in one step, if the block ends well. Until then the old one stays.

    It keeps the old one's mode and owner. A link stays a link, and its target is replaced.
    """
    path = Path(path)
    try:
        with path.open("wb") if _is_stream(path) else _draft_of(Path(os.path.realpath(path))) as file:
            yield file
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    if target.exists() and not os.access(target, os.W_OK):  # a rename would not ask
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    draft = target.with_name(f".neonsmith-{secrets.token_hex(6)}.draft")
    try:
        with draft.open("xb") as file:
            if target.exists():
                _inherit(draft, target.stat())
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def _inherit(draft: Path, old: os.stat_result) -> None:
    with suppress(PermissionError, AttributeError):  # only root may give a file away, and Windows has no chown
        os.chown(draft, old.st_uid, old.st_gid)
    with suppress(PermissionError):  # FAT has no modes
        draft.chmod(stat.S_IMODE(old.st_mode))


def _is_stream(path: Path) -> bool:
    """Whether it is a pipe or a device, which can only be written in place."""
    return path.exists() and not path.is_dir() and (path.parent in _DEVICE_FOLDERS or not path.is_file())
