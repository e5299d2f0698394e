"""The host's cache of compiled files: named by what they were made from, bounded, and safe to share."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from neonsmith.errors import ToolchainError
from neonsmith.files import cache_root

LIMIT_BYTES = 2 << 30
_GRACE_SECONDS = 3600  # an entry that was used since then may be in use still
_PRUNING_INTERVAL_SECONDS = 600


def cache_folder() -> Path:
    return cache_root() / "builds-1"


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cached(name: str, ingredients: Iterable[str], make: Callable[[Path], object]) -> Path:
    """Return the file that `make` writes to the path that it is given, in an empty folder, unless it is there already.

    A file lies in a folder named by its own digest, so damage shows, and it arrives there by one rename. Processes
    that make the same file at once therefore need no lock.
    """
    key = hashlib.sha256("\0".join([name, *ingredients]).encode()).hexdigest()[:32]
    entry = cache_folder() / key
    for path in entry.glob(f"*/{name}"):
        with suppress(OSError):
            if _is_sound(path):
                os.utime(entry)
                return path
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
            made = Path(folder, name)
            make(made)
            path = entry / file_digest(made)[:16] / name
            path.parent.mkdir(parents=True, exist_ok=True)
            os.utime(entry)
            return path if _is_sound(path) else made.replace(path)  # Windows cannot replace a file that is in use
    except OSError as error:
        raise ToolchainError(
            f"Cannot build in the cache {cache_folder()}: {error.strerror}. Set NEONSMITH_CACHE to another folder."
        ) from None


def _is_sound(path: Path) -> bool:
    usable = os.access(path, os.R_OK if path.suffix else os.R_OK | os.X_OK)
    return usable and file_digest(path)[:16] == path.parent.name


def prune_if_due() -> None:
    """Measuring a full cache takes longer than a small build, so most builds leave it out."""
    stamp = cache_folder().with_suffix(".pruned")
    with suppress(OSError):
        if 0 <= time.time() - stamp.stat().st_mtime < _PRUNING_INTERVAL_SECONDS:
            return
    with suppress(OSError):
        stamp.touch()
    prune(LIMIT_BYTES)


def prune(limit_bytes: int) -> None:
    """Remove the entries that were used longest ago, until the rest fit the limit."""
    entries = []
    for entry in cache_folder().iterdir():
        with suppress(OSError):  # another process removed it
            size = sum(file.stat().st_size for file in entry.rglob("*") if file.is_file())
            entries.append((entry.stat().st_mtime, size, entry))
    total = 0
    for used, size, entry in sorted(entries, reverse=True):
        total += size
        if total > limit_bytes and used < time.time() - _GRACE_SECONDS:
            shutil.rmtree(entry, ignore_errors=True)
