"""An Arm core emulated on this machine: by qemu-user where that is installed, and otherwise by unicorn."""

import logging
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from neonsmith.boards.board import Board
from neonsmith.boards.local import LocalStreams
from neonsmith.errors import UsageError
from neonsmith.target import Target

DEFAULT_CPU = "cortex-a76"

# The emulated core for each architecture: the first whose feature the target has. It then lacks what the target lacks.
_MODELS = {
    "aarch64": (("i8mm", "max"), ("dotprod", "cortex-a76"), (None, "cortex-a53")),
    "armv7": (("fma", "cortex-a7"), (None, "cortex-a9")),
    "armv6": ((None, "arm1176"),),
}


class EmulatorBoard(Board):
    emulated = True
    default_threads = 1

    def __init__(self, cpu: str = DEFAULT_CPU) -> None:
        self.target = target = Target.for_cpu(cpu)
        if target.architecture not in _MODELS:
            raise UsageError(f"The emulator has only Arm cores, and {target.cpu} is not one. Use the board `local`.")
        self.name = f"emulator:{target.cpu}"
        model = next(model for feature, model in _MODELS[target.architecture] if feature in (None, *target.features))
        qemu = "qemu-aarch64" if target.architecture == "aarch64" else "qemu-arm"
        self._qemu = shutil.which(qemu) or shutil.which(f"{qemu}-static")
        self._model = model

    @property
    def description(self) -> dict[str, Any]:
        return super().description | {"emulator": "qemu" if self._qemu else "unicorn"}

    def choose_threads(self, wanted: int | None) -> int | None:
        threads = super().choose_threads(wanted)
        if threads and threads > 1 and not self._qemu:
            logging.getLogger("neonsmith").warning("Without qemu-user, the emulator runs on one thread.")
            return 1
        return threads

    def put(self, file: Path) -> str:
        return str(file)

    def start(self, command: Sequence[str]) -> LocalStreams:
        if self._qemu:
            return LocalStreams([self._qemu, "-cpu", self._model, *command])
        if "i8mm" in self.target.features:
            raise UsageError(
                f"Only qemu-user emulates the i8mm of {self.target.cpu}. Install it, or use {DEFAULT_CPU}."
            )
        launcher = Path(__file__).with_name("unicorn_launcher.py")
        return LocalStreams([sys.executable, "-P", str(launcher), self._model, *command])
