"""Versions of a model on a board, under a name, with a `current` link that always leads to a whole one."""

import hashlib
import io
import json
import logging
import secrets
import tarfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from neonsmith.boards.board import Board
from neonsmith.boards.lock import holder, locked
from neonsmith.boards.retry import retrying
from neonsmith.boards.shell import run_script, script
from neonsmith.boards.transfer import upload
from neonsmith.errors import BoardError, ConnectionLostError, UsageError

DEFAULT_FOLDER = "~/neonsmith-models"
DEFAULT_KEEP = 3
RESTART_SECONDS = 60
_UNDO_SECONDS = 20
_LONGEST_NAME = 200  # bytes


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    folder: str  # its deployment's, which holds `current`
    current: bool
    damaged: bool  # only the current one is checked
    previous: int | None  # what was current before it
    manifest: Mapping[str, Any]


def check_destination(board: Board, name: str | None) -> None:
    if board.emulated:
        raise UsageError(f"{board.name} keeps no files. Name a board that is reached over SSH, or `local`.")
    if name is None:
        return
    if name[:1] in ("", ".") or {"/", "\0"} & set(name) or len(name.encode(errors="replace")) > _LONGEST_NAME:
        raise UsageError(
            f"{name!r} cannot name a deployment. It becomes a folder, so it needs 1 to {_LONGEST_NAME} bytes, "
            "no '/', and no '.' at its start."
        )


def install(
    board: Board,
    name: str,
    files: Mapping[str, bytes],
    self_test: Callable[[str], None],
    *,
    folder: str | None = None,
    restart: str | None = None,
    restart_timeout: int = RESTART_SECONDS,
    keep: int = DEFAULT_KEEP,
) -> tuple[str, int]:
    """Upload and verify the files, give their folder to `self_test`, and only then make them the current version.

    Returns the deployment's folder and the version's number.
    """
    sums = "".join(f"{hashlib.sha256(content).hexdigest()}  {file}\n" for file, content in files.items())
    files = {**files, "SHA256SUMS": sums.encode()}
    archive = _archive(files)

    def attempt() -> tuple[str, int]:
        home = run_script(board, "prepare", _root(board, folder), name).decode(errors="surrogateescape")
        token = secrets.token_hex(8)
        with locked(board, folder=f"{home}/incoming"):
            draft = f"{home}/incoming/{token}"
            try:
                upload(board, script("stage", home, token, *files), archive, b"".join(files.values()))
                self_test(draft)
            except ConnectionLostError:
                raise
            except BaseException:
                with suppress(BoardError):
                    board.execute(["rm", "-rf", draft], timeout=10)
                raise
            number = _switch(board, "activate", home, restart, restart_timeout, token, keep)
        if not number:  # the lock went with a connection, and another deployment has tidied up
            raise ConnectionLostError(f"The deployment to {board.name} was interrupted.")
        return home, int(number)

    return retrying(attempt)


def status(board: Board, name: str | None = None, *, folder: str | None = None) -> list[Version]:
    """Return the versions of one deployment or of all, the newest of each first."""
    check_destination(board, name)
    printed = retrying(lambda: run_script(board, "status", _root(board, folder), name or "", timeout=600))
    fields = printed.decode(errors="surrogateescape").split("\0")[:-1]
    versions = [_version(*fields[start : start + 5]) for start in range(0, len(fields), 5)]
    if name and not versions:
        others = ", ".join(dict.fromkeys(version.name for version in status(board, folder=folder))) or "nothing"
        raise UsageError(f"{board.name} has no deployment named {name!r} in {_root(board, folder)}. It has {others}.")
    return versions


def rollback(
    board: Board,
    name: str,
    *,
    to: int | None = None,
    folder: str | None = None,
    restart: str | None = None,
    restart_timeout: int = RESTART_SECONDS,
) -> int:
    """Go back to the version that the current one replaced, or to `to`, and return its number.

    `restart` is by default the command that the current version was deployed with.
    """
    versions = {version.number: version for version in status(board, name, folder=folder)}
    current = next((version for version in versions.values() if version.current), None)
    if to is None and current:
        older = max((number for number in versions if number < current.number), default=None)
        to = current.previous if current.previous in versions else older
    if to is None or to not in versions:
        wanted = "no earlier version" if to is None else f"no version {to}"
        raise UsageError(f"{board.name} has {wanted} of {name!r}. It has {', '.join(map(str, versions))}.")
    if restart is None and current:
        restart = current.manifest.get("restart")
    _switch(board, "rollback", versions[to].folder, restart, restart_timeout, current.number if current else "", to)
    return to


def _root(board: Board, folder: str | None) -> str:
    return folder or board.deploy_folder or DEFAULT_FOLDER


def _switch(board: Board, action: str, home: str, restart: str | None, seconds: int, *more: object) -> bytes:
    limit = 2 * (2 * seconds + 120)  # another's turn, then ours, each with two restarts
    try:
        return retrying(lambda: run_script(board, action, home, holder(), restart or "", seconds, *more, timeout=limit))
    except BoardError as error:
        if isinstance(error.__cause__, ConnectionLostError):
            raise BoardError(f"{error} `neonsmith status` will tell which version is current.") from None
        raise
    except KeyboardInterrupt:
        _undo(board, home)
        raise


def _undo(board: Board, home: str) -> None:
    """Ctrl-C has ended the restart command, so nothing vouches for the version that it was to start."""
    with suppress(BoardError):
        if run_script(board, "undo", home, holder(), timeout=_UNDO_SECONDS):
            logging.getLogger("neonsmith").warning(
                f"Interrupted, so `current` on {board.name} is as it was. Restart the service, if there is one."
            )


def _version(home: str, number: str, state: str, previous: str, manifest: str) -> Version:
    try:
        described = dict(json.loads(manifest))
    except (ValueError, TypeError):
        described = {}
    before = int(previous) if previous.isdecimal() else None
    return Version(home.rpartition("/")[2], int(number), home, state != "kept", state == "damaged", before, described)


def _archive(files: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for file, content in files.items():
            member = tarfile.TarInfo(file)
            member.size, member.mode = len(content), 0o755 if file == "run" else 0o644
            member.mtime = 1  # GNU tar complains of 0, and of times that a board's clock has not reached
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()
