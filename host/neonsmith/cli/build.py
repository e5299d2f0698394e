"""neonsmith build: a program and its sources, for a core."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from neonsmith.cli import options
from neonsmith.cli.console import say
from neonsmith.importers import load
from neonsmith.pipeline import compile
from neonsmith.target import Target

app = typer.Typer()


@app.command()
def build(
    model: options.Model,
    cpu: options.Cpu,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", file_okay=False, help="The folder to fill.")],
    shape: options.Shapes = None,
    backends: options.Backends = options.DEFAULT_BACKENDS,
    fp16: options.Fp16 = False,
    fast_math: options.FastMath = False,
    no_fuse: options.NoFuse = False,
) -> None:
    """Compile a model for a core, to a program named run, its C sources, a header and libraries."""
    target, preference = Target.for_cpu(cpu), options.parse_backends(backends)
    network = load(model, options.parse_shapes(shape))
    output.mkdir(parents=True, exist_ok=True)
    program = compile(network, target, backends=preference, fp16=fp16, fast_math=fast_math, fuse=not no_fuse)
    program.export(output)
    say(f"Built {output / 'run'} for {target.cpu}.")
