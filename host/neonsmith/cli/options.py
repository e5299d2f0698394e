"""Options that mean the same in every command. A command's parameter takes one of these types, and a default."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from neonsmith.errors import UsageError
from neonsmith.importers import load
from neonsmith.network import Network

DEFAULT_BOARD = "emulator"
DEFAULT_BACKENDS = "neon,portable"
_BOARDS = "emulator[:CPU], local, a name from the inventory, an SSH alias, or [USER@]HOST[:PORT]"

Model = Annotated[Path, Argument(metavar="MODEL", help="A TFLite, ONNX or saved neonsmith network.")]

# Wherever a model is compiled.
Cpu = Annotated[str, Option("--cpu", metavar="CPU", help="The core to compile for, such as cortex-a53.")]
Shapes = Annotated[
    list[str] | None, Option("--shape", metavar="NAME=1x3x224x224", help="Fix an input's shape. May be repeated.")
]
Backends = Annotated[str, Option("--backends", metavar="NAME,...", help="Backends, in order of preference.")]
Fp16 = Annotated[bool, Option("--fp16", help="Compute float layers in half precision.")]
FastMath = Annotated[bool, Option("--fast-math", help="Allow faster, less exact float functions.")]
NoFuse = Annotated[bool, Option("--no-fuse", help="Keep each layer in a workload of its own.")]
KeepFloat32 = Annotated[
    list[str] | None, Option("--keep-float32", metavar="LAYER", help="Exempt a layer from --fp16. May be repeated.")
]
Signature = Annotated[str | None, Option("--signature", metavar="NAME", help="One of a TFLite model's entry points.")]
Select = Annotated[
    list[str] | None,
    Option("--select", metavar="NAME", help="Give this output, or this layer's, and not the usual. May be repeated."),
]
Toolchain = Annotated[
    str | None, Option("--toolchain", metavar="NAME[:PATH]", help="The C compiler: zig (the default), gcc or clang.")
]

# Wherever a board is named.
Board = Annotated[str, Option("--board", "-b", metavar="BOARD", help=f"{_BOARDS}.")]
Boards = Annotated[list[str] | None, Option("--board", "-b", metavar="BOARD", help=f"{_BOARDS}. May be repeated.")]
Tags = Annotated[list[str] | None, Option("--tag", metavar="TAG", help="All the boards with a tag. May be repeated.")]
SshConfig = Annotated[
    Path | None, Option("--ssh-config", metavar="FILE", exists=True, dir_okay=False, help="Instead of ~/.ssh/config.")
]
Threads = Annotated[
    int | None, Option("--threads", metavar="N", min=1, help="By default, one for each of the board's big cores.")
]


def load_model(model: Path, shape: list[str] | None, signature: str | None, select: list[str] | None) -> Network:
    network = load(model, parse_shapes(shape), signature=signature)
    if select:
        network.select_outputs(select)
    return network


def optimization(
    backends: str, fp16: bool, keep_float32: list[str] | None, fast_math: bool, no_fuse: bool
) -> dict[str, Any]:
    """Turn options into the keywords that `optimize` and `compile` take."""
    return {
        "backends": parse_backends(backends),
        "fp16": fp16,
        "keep_float32": keep_float32 or (),
        "fast_math": fast_math,
        "fuse": not no_fuse,
    }


def parse_shapes(given: Iterable[str] | None) -> dict[str, tuple[int, ...]]:
    """Turn the values of --shape into shapes by input name."""
    shapes = {}
    for text in given or ():
        name, _, shape = text.rpartition("=")
        sizes = [size.strip() for size in re.split("[xX,]", shape.strip(" []()"))]
        if not name or not all(re.fullmatch("[1-9][0-9]{0,17}", size) for size in sizes):
            raise UsageError(f"--shape takes an input's name and its sizes, as in image=1x3x224x224, not {text!r}.")
        shapes[name] = tuple(map(int, sizes))
    return shapes


def parse_backends(given: str) -> tuple[str, ...]:
    """Turn the value of --backends into names."""
    names = tuple(dict.fromkeys(given.replace(",", " ").split()))
    if not names:
        raise UsageError(f"--backends needs at least one name, as in {DEFAULT_BACKENDS}.")
    return names
