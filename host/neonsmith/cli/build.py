"""neonsmith build: a program and its sources, for a core."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from neonsmith import pipeline
from neonsmith.cli import options
from neonsmith.cli.console import say
from neonsmith.optimizer import optimize
from neonsmith.target import Target

app = typer.Typer()


@app.command()
def build(
    model: options.Model,
    cpu: options.Cpu,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", file_okay=False, help="The folder to fill.")],
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="Of the library and its symbols. By default, the model's.")
    ] = None,
    shape: options.Shapes = None,
    signature: options.Signature = None,
    select: options.Select = None,
    backends: options.Backends = options.DEFAULT_BACKENDS,
    fp16: options.Fp16 = False,
    keep_float32: options.KeepFloat32 = None,
    fast_math: options.FastMath = False,
    no_fuse: options.NoFuse = False,
    toolchain: options.Toolchain = None,
) -> None:
    """Compile a model for a core, to a program named run, its C sources, a header and libraries."""
    target, settings = Target.for_cpu(cpu), options.optimization(backends, fp16, keep_float32, fast_math, no_fuse)
    network = options.load_model(model, shape, signature, select)
    optimized = replace(optimize(network, target, **settings), name=name or network.name)
    files = pipeline.build(optimized, toolchain=toolchain).export(output)
    entries = sorted({path.relative_to(output).parts[0] for path in files})
    say(f"Built for {target.cpu}, in {output}: {', '.join(entries)}")
