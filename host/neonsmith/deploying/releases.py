"""What goes to a board: a build that fits it, from a model or from a folder, and the test that it must pass."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from neonsmith.boards import Board
from neonsmith.codegen import generate
from neonsmith.deploying.selftest import SelfTest
from neonsmith.errors import NeonsmithError, UsageError
from neonsmith.graph import Array
from neonsmith.network import Network
from neonsmith.optimizer import optimize
from neonsmith.provenance import Provenance
from neonsmith.target import Target
from neonsmith.tasks.task import task_of
from neonsmith.toolchain.compiler import Compiler
from neonsmith.toolchain.contents import Build
from neonsmith.toolchain.exporting import application_build, description_of
from neonsmith.toolchain.prebuilt import Prebuilt

_ALSO_LOADS = {"armv7": "armv6"}


@dataclass(frozen=True)
class Release:
    build: Build
    self_test: SelfTest


class FromModel:
    """Builds a network once for each kind of board. `options` are those of `compile`."""

    def __init__(
        self,
        network: Network,
        name: str,
        provenance: Provenance,
        inputs: Mapping[str, Array] | None = None,
        *,
        toolchain: str | None = None,
        **options: Any,
    ) -> None:
        self._network, self._name, self._provenance, self._inputs = network, name, provenance, inputs
        self._toolchain, self._options = toolchain, options
        self._built: dict[Target, Release | NeonsmithError] = {}
        self._one_build = threading.Lock()  # each uses every core

    def for_board(self, board: Board) -> Release:
        target = _userland(board)
        with self._one_build:
            if target not in self._built:
                try:
                    self._built[target] = self._build(target)
                except NeonsmithError as error:
                    self._built[target] = error
        if isinstance(release := self._built[target], NeonsmithError):
            raise release
        return release

    def _build(self, target: Target) -> Release:
        compiler = Compiler.find(target, self._toolchain)
        optimized = replace(optimize(self._network, target, **self._options), name=self._name)
        self_test, sources = SelfTest(optimized, self._inputs), generate(optimized)
        description = description_of(optimized, sources.interface, self._provenance)
        return Release(application_build(sources, compiler, description), self_test)


class FromFolder:
    """Offers what `build` wrote to the boards that it fits. Nothing is compiled."""

    def __init__(
        self, prebuilt: Prebuilt, inputs: Mapping[str, Array] | None = None, *, other_core: bool = False
    ) -> None:
        self._folder, self._target, self._other_core = prebuilt.folder, prebuilt.target, other_core
        description = {**prebuilt.build.description, "task": task_of(prebuilt.network).to_json()}
        self._release = Release(Build(description, prebuilt.build.files), SelfTest(prebuilt.optimize(), inputs))

    def for_board(self, board: Board) -> Release:
        require_fit(self._folder, self._target, board, other_core=self._other_core)
        return self._release


def require_fit(folder: Path, built: Target, board: Board, *, other_core: bool = False) -> None:
    """Refuse a library that the board's programs cannot load, or that was tuned and tested for another core."""
    own = _userland(board)
    start, advice = f"{folder} was built for {built.cpu}", f"Build it with --cpu {own.cpu}"
    if built.architecture not in (own.architecture, _ALSO_LOADS.get(own.architecture)):
        raise UsageError(
            f"{start} ({built.architecture}), and the programs on {board.name} are {own.architecture}. {advice}."
        )
    if missing := ", ".join(sorted(built.features - own.features)):
        raise UsageError(f"{start}, and needs {missing}, which {board.name} lacks. {advice}.")
    cores = {own.cpu, *(cluster.cpu for cluster in (board.machine.clusters if board.machine else ()))}
    both_named = not any(target.cpu.startswith("generic-") for target in (built, own))
    if both_named and built.cpu not in cores and not other_core:
        raise UsageError(f"{start}, and {board.name} has {own.cpu}. {advice}, or add --other-core to run it untuned.")


def _userland(board: Board) -> Target:
    return board.machine.userland if board.machine else board.target
