"""Options that mean the same in every command. A command's parameter takes one of these types, and a default."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from neonsmith.boards.protocol import MOST_THREADS
from neonsmith.errors import UsageError

DEFAULT_BOARD = "emulator"
_BOARDS = "emulator[:CPU], local, a name from the inventory, an SSH alias, or [USER@]HOST[:PORT]"

Model = Annotated[Path, Argument(metavar="MODEL", help="A TFLite, ONNX or saved neonsmith network.")]

# Wherever a model is compiled.
Cpu = Annotated[str, Option("--cpu", metavar="CPU", help="The core to compile for, such as cortex-a53.")]
Shapes = Annotated[
    list[str] | None, Option("--shape", metavar="NAME=1x3x224x224", help="Fix an input's shape. May be repeated.")
]
Backends = Annotated[str | None, Option("--backends", metavar="NAME,...", help="Backends, in order of preference.")]
Fp16 = Annotated[bool, Option("--fp16", help="Compute float layers in half precision.")]
FastMath = Annotated[bool, Option("--fast-math", help="Allow faster, less exact float functions.")]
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
    int | None, Option("--threads", metavar="N", min=1, max=MOST_THREADS, help="By default, one for each big core.")
]


def make_room(written: Iterable[Path | None], read: Iterable[Path | None]) -> None:
    """Make the folders of the files to write, and refuse any that would replace another of the command's files."""
    sources, taken = list(filter(None, read)), set()
    for path in filter(None, written):
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Give the name of a file to write.")
        if path.exists() and any(map(path.samefile, sources)):
            raise UsageError(f"Writing {path} would replace a file that this command reads. Give another name.")
        if path.resolve() in taken:
            raise UsageError(f"Two options would both write {path}. Give each a file of its own.")
        taken.add(path.resolve())
        path.parent.mkdir(parents=True, exist_ok=True)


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
        raise UsageError("--backends needs at least one name, as in neon,portable.")
    return names
