"""Install a model as a library for a board's own programs, prove it there, and make it the current version."""

import logging
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from neonsmith.boards import Board
from neonsmith.boards.deployments import DEFAULT_KEEP, RESTART_SECONDS, Deployment, Switching
from neonsmith.boards.lock import holder
from neonsmith.boards.versions import Version
from neonsmith.deploying.releases import FromModel, Release
from neonsmith.deploying.selftest import SelfTestError
from neonsmith.graph import Array
from neonsmith.memory.constants import LARGE_WEIGHT_BYTES
from neonsmith.network import Network
from neonsmith.provenance import Provenance
from neonsmith.toolchain.contents import Build

__all__ = ["SelfTestError", "deploy", "install"]


def install(
    release: Release,
    deployment: Deployment,
    switching: Switching,
    keep: int = DEFAULT_KEEP,
    all_files: bool | None = None,
) -> tuple[str, int]:
    """Return the deployment's folder on the board, and the new version's number."""
    build, board = release.build, deployment.board

    def contents(current: Version | None) -> Build:
        whole = _needs_all_files(build, current, board) if all_files is None else all_files
        description = {
            **build.description,
            "all_files": whole,
            "deployed": datetime.now(UTC).isoformat(timespec="seconds"),
            "by": holder().partition(" (")[0],
        }
        return Build(description, build.files if whole else build.library_files)

    return deployment.install(contents, partial(release.self_test.run, board, build.symbol), switching, keep)


def deploy(
    network: Network,
    board: Board,
    name: str,
    *,
    inputs: Mapping[str, Array] | None = None,
    folder: str | None = None,
    restart: str | None = None,
    restart_timeout: int = RESTART_SECONDS,
    keep: int = DEFAULT_KEEP,
    **options: Any,
) -> tuple[str, int]:
    """Build a network for one board, and `install` it. `options` are those of `compile`."""
    deployment = Deployment(board, name, folder)
    switching = Switching(restart=restart, restart_timeout=restart_timeout)
    release = FromModel(network, name, Provenance.of(Path()), inputs, **options).for_board(board)
    return install(release, deployment, switching, keep)


def _needs_all_files(build: Build, current: Version | None, board: Board) -> bool:
    """The application may use any file of the current version, so only a first version goes by its size.

    All of a build's files hold the weights four times, and its shared library once.
    """
    if current:
        return current.has_all_files
    if build.description["weight_bytes"] <= LARGE_WEIGHT_BYTES:
        return True
    logging.getLogger("neonsmith").warning(
        f"To save room, {board.name} gets only the shared library. "
        f"--all-files adds run, lib{build.symbol}.a and the sources."
    )
    return False
