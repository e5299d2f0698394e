"""Versions of a model on a board, under a name, with a `current` link that always leads to a whole one."""

import json
import logging
import secrets
import tarfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from neonsmith.boards.board import Board
from neonsmith.boards.compatibility import differences, tensors_in_module
from neonsmith.boards.lock import holder, locked
from neonsmith.boards.retry import retrying
from neonsmith.boards.shell import run_script, script
from neonsmith.boards.transfer import upload
from neonsmith.boards.versions import Version, current_of, good_before, surplus
from neonsmith.errors import BoardError, ConnectionLostError, UsageError
from neonsmith.toolchain.contents import Build, File, is_program

DEFAULT_FOLDER = "~/neonsmith-models"
DEFAULT_KEEP = 3
RESTART_SECONDS = 60
_UNDO_SECONDS = 20
_LONGEST_NAME = 200  # bytes
_log = logging.getLogger("neonsmith")


@dataclass(frozen=True, kw_only=True)
class Switching:
    """How `current` may change."""

    restart: str | None = None
    restart_timeout: int = RESTART_SECONDS
    new_interface: bool = False  # the application is ready for other inputs and outputs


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


def status(board: Board, name: str | None = None, *, folder: str | None = None) -> list[Version]:
    """Return the versions of one deployment or of all, the newest of each first."""
    check_destination(board, name)
    root = _root(board, folder)
    versions = _versions(board, root, name or "")
    if name and not versions:
        others = ", ".join(dict.fromkeys(version.name for version in _versions(board, root, ""))) or "nothing"
        raise UsageError(f"{board.name} has no deployment named {name!r} in {root}. It has {others}.")
    return versions


class Deployment:
    """One name on one board. Any thread may `interrupt` the one that works on it."""

    def __init__(self, board: Board, name: str, folder: str | None = None) -> None:
        check_destination(board, name)
        self.board, self.name, self._root = board, name, _root(board, folder)
        self._switch_under_way: tuple[str, str] | None = None  # its folder and its token
        self._interrupted = False
        self._undoing = threading.Lock()

    def versions(self) -> list[Version]:
        return _versions(self.board, self._root, self.name)

    def install(
        self,
        contents: Callable[[Version | None], Build],
        self_test: Callable[[str], None],
        switching: Switching,
        keep: int = DEFAULT_KEEP,
    ) -> tuple[str, int]:
        """Upload and verify a version, give its folder to `self_test`, and only then make it current.

        `contents` is given the version that it will replace. Returns the deployment's folder and the new number.
        """
        board = self.board

        def attempt() -> tuple[str, int]:
            home = run_script(board, "prepare", self._root, self.name).decode(errors="surrogateescape")
            token = secrets.token_hex(8)
            with locked(board, folder=f"{home}/incoming"):
                versions = self._settled(self.versions(), switching.restart_timeout)
                build = contents(current := current_of(versions))
                manifest = {"name": self.name, **build.description, "restart": switching.restart}
                if current and not switching.new_interface:
                    self._require_same_interface(current, manifest, "The new version")
                self._stage(home, token, _with_manifest(build.files, manifest), self_test)
                before = current.number if current else ""
                number = self._switch("activate", home, switching, token, before, *surplus(versions, keep))
            if not number:  # the lock went with a connection, or a rollback has come between
                raise ConnectionLostError(f"The deployment to {board.name} was interrupted.")
            return home, int(number)

        return retrying(attempt)

    def rollback(self, switching: Switching, to: int | None = None) -> int:
        """Go back to the last good version before the current one, or to `to`, and return its number.

        The restart command is by default the one that the current version was deployed with.
        """
        versions = status(self.board, self.name, folder=self._root)
        left = current_of(versions)
        if left and switching.restart is None:
            switching = replace(switching, restart=left.manifest.get("restart"))
        current = left
        if left and left.unconfirmed:
            self._switch("settle", left.folder, switching, secrets.token_hex(8))
            current = current_of(versions := self.versions())
            if to is None and current and current.number != left.number:
                return current.number
        wanted = self._choose(versions, to)
        if current and not switching.new_interface:
            self._require_same_interface(current, self._described(wanted), f"Version {wanted.number}")
        before = current.number if current else ""
        self._switch("rollback", wanted.folder, switching, secrets.token_hex(8), before, wanted.number)
        return wanted.number

    def interrupt(self) -> None:
        """Begin no switch from now on, and take back one that is under way, since nothing has vouched for it."""
        self._interrupted = True
        if under_way := self._switch_under_way:
            home, token = under_way
            with self._undoing, suppress(BoardError):
                if run_script(self.board, "undo", home, holder(), token, timeout=_UNDO_SECONDS):
                    _log.warning(
                        f"Interrupted, so `current` on {self.board.name} is as it was. "
                        "Restart the service, if there is one."
                    )

    def _choose(self, versions: list[Version], number: int | None) -> Version:
        if number is not None:
            found = [version for version in versions if version.number == number]
        else:
            found = list(good_before(current, versions)) if (current := current_of(versions)) else []
        if found:
            return found[0]
        wanted = "no earlier version" if number is None else f"no version {number}"
        listed = ", ".join(f"{version.number}{' (rolled back)' * version.rolled_back}" for version in versions)
        known = (
            f"Its versions are {listed}, and --to chooses any." if versions[1:] else f"Its only version is {listed}."
        )
        raise UsageError(f"{self.board.name} has {wanted} of {self.name!r} to go back to. {known}")

    def _settled(self, versions: list[Version], seconds: int) -> list[Version]:
        """Return the versions as they are once no switch is in doubt."""
        current = current_of(versions)
        if not (current and current.unconfirmed):
            return versions
        switching = Switching(restart=current.manifest.get("restart"), restart_timeout=seconds)
        try:
            said = self._switch("settle", current.folder, switching, secrets.token_hex(8)).decode(errors="replace")
        except BoardError as error:  # a service that does not start is a reason to deploy, not one to stop
            _log.warning(str(error))
        else:
            if said:
                _log.warning(f"On {self.board.name}, for version {current.number}: {said}.")
        return self.versions()

    def _require_same_interface(self, current: Version, new: Mapping[str, Any], subject: str) -> None:
        old = self._described(current)
        if "inputs" not in old or "inputs" not in new:
            _log.warning(f"A version on {self.board.name} does not say what its tensors are, so they are not compared.")
        elif changes := list(differences(old, new)):
            raise UsageError(
                f"{subject} differs from version {current.number}, which the application on {self.board.name} uses: "
                f"{'; '.join(changes)}. Nothing changed. Once the application is ready, add --new-interface."
            )

    def _described(self, version: Version) -> Mapping[str, Any]:
        """Return a version's manifest, with its tensors if they can be found."""
        manifest = version.manifest
        if "inputs" in manifest or "symbol" not in manifest:
            return manifest
        module = f"{version.folder}/versions/{version.number}/{manifest['symbol']}.py"
        source = retrying(lambda: self.board.execute(["cat", module])).output.decode(errors="replace")
        return {**manifest, **(tensors_in_module(source) or {})}

    def _stage(self, home: str, token: str, files: Mapping[str, File], self_test: Callable[[str], None]) -> None:
        draft, size = f"{home}/incoming/{token}", sum(file.size for file in files.values())
        stored = chain.from_iterable(file.chunks() for file in files.values())
        try:
            upload(self.board, script("stage", home, token, *files), size, _archive(files), stored)
            self_test(draft)
        except ConnectionLostError:
            raise
        except BaseException:
            with suppress(BoardError):
                self.board.execute(["rm", "-rf", draft], timeout=10)
            raise

    def _switch(self, action: str, home: str, switching: Switching, token: str, *more: object) -> bytes:
        """Run a script of switching.sh's. If a restart takes the board away, wait for it, to learn the outcome."""
        seconds = switching.restart_timeout
        arguments = home, holder(), switching.restart or "", seconds, token, *more
        limit = 2 * (3 * seconds + 120)  # another's turn, then ours, each with up to three restarts

        def attempt() -> bytes:
            if self._interrupted:
                raise BoardError(f"The work on {self.board.name} was interrupted.")
            return run_script(self.board, action, *arguments, timeout=limit)

        self._switch_under_way, deadline = (home, token), None
        try:
            while True:
                try:
                    return retrying(attempt)
                except BoardError as error:
                    if not isinstance(error.__cause__, ConnectionLostError):
                        raise
                    if switching.restart and deadline is None:
                        _log.warning(f"{self.board.name} went away during the switch. Waiting {seconds} s for it.")
                        deadline = time.monotonic() + seconds
                    if deadline is None or time.monotonic() > deadline:
                        raise BoardError(
                            f"{error.__cause__} `neonsmith status` will tell which version is current. If that one is "
                            "unconfirmed, `neonsmith rollback` takes it back."
                        ) from None
        except KeyboardInterrupt:
            self.interrupt()
            raise
        finally:
            with self._undoing:  # An undo ends this script, and our caller would close the connection under it.
                self._switch_under_way = None


def _root(board: Board, folder: str | None) -> str:
    return folder or board.deploy_folder or DEFAULT_FOLDER


def _versions(board: Board, root: str, name: str) -> list[Version]:
    printed = retrying(lambda: run_script(board, "status", root, name, timeout=600))
    fields = printed.decode(errors="surrogateescape").split("\0")[:-1]
    return [_version(*fields[start : start + 5]) for start in range(0, len(fields), 5)]


def _version(home: str, number: str, states: str, previous: str, manifest: str) -> Version:
    try:
        described = dict(json.loads(manifest))
    except (ValueError, TypeError):
        described = {}
    return Version(
        name=home.rpartition("/")[2],
        number=int(number),
        folder=home,
        current="current" in states,
        damaged="damaged" in states,
        unconfirmed="unconfirmed" in states,
        rolled_back="rolled-back" in states,
        previous=int(previous) if previous.isdecimal() else None,
        manifest=described,
    )


def _with_manifest(files: Mapping[str, File], manifest: Mapping[str, Any]) -> dict[str, File]:
    listed = {**files, "manifest.json": File.of(json.dumps(manifest, indent=1).encode() + b"\n")}
    sums = "".join(f"{file.sha256}  {name}\n" for name, file in listed.items())
    return {**listed, "SHA256SUMS": File.of(sums.encode())}


def _archive(files: Mapping[str, File]) -> Iterator[bytes]:
    """Yield a tar archive a piece at a time."""
    for name, file in files.items():
        member = tarfile.TarInfo(name)
        member.size, member.mode = file.size, 0o755 if is_program(name) else 0o644
        member.mtime = 1  # GNU tar complains of 0, and of times that a board's clock has not reached
        yield member.tobuf(tarfile.USTAR_FORMAT)
        yield from file.chunks()
        yield bytes(-file.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)
