"""An Arm core emulated on this machine: by qemu-user where that is installed, and otherwise by unicorn."""

import shutil
from collections.abc import Sequence
from pathlib import Path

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
        self._launcher = [shutil.which(qemu) or shutil.which(f"{qemu}-static") or qemu, "-cpu", model]

    def put(self, file: Path) -> str:
        return str(file)

    def start(self, command: Sequence[str]) -> LocalStreams:
        return LocalStreams([*self._launcher, *command])
