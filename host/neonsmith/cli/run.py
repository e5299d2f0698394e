"""neonsmith run: compile, push, run, fetch."""

from fractions import Fraction
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from neonsmith.boards import connect
from neonsmith.checking import FLOAT_TOLERANCE, LOOSE_TOLERANCE, check, dump
from neonsmith.cli import options
from neonsmith.cli.console import note, say
from neonsmith.cli.results import Presentation, show_latency, show_profile
from neonsmith.data.archives import save_arrays
from neonsmith.data.inputs import random_inputs, read_inputs
from neonsmith.data.preparation import Preparation
from neonsmith.data.values import to_real
from neonsmith.errors import UsageError
from neonsmith.importers import load
from neonsmith.pipeline import compile

app = typer.Typer()


@app.command()
def run(
    model: options.Model,
    board_name: options.Board = options.DEFAULT_BOARD,
    files: Annotated[
        list[str] | None,
        Option(
            "--input",
            "-i",
            metavar="[NAME=]FILE",
            help="A .npy, .npz or .txt file, a picture, a sound, or raw bytes. With none, inputs are random.",
        ),
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="OUT.npz", help="Save the outputs.")] = None,
    dequantize: Annotated[bool, Option("--dequantize", help="Save quantised outputs as their real values.")] = False,
    labels: Annotated[Path | None, Option(metavar="FILE", help="The names of the classes, one a line.")] = None,
    top: Annotated[int, Option(metavar="N", min=1, help="How many classes to print.")] = 5,
    profile: Annotated[Path | None, Option(metavar="P.json", help="Time each workload, and save the profile.")] = None,
    checked: Annotated[bool, Option("--check", help="Compare the outputs with the numpy reference's.")] = False,
    dumped: Annotated[Path | None, Option("--dump", metavar="DIR", help="Save every workload's output.")] = None,
    iterations: Annotated[int, Option(metavar="N", min=1, help="Repeat the inference, for a steadier latency.")] = 1,
    mean: Annotated[str, Option(metavar="M[,M,M]", help="Subtract this from pixels, which run from 0 to 255.")] = "",
    scale: Annotated[str, Option(metavar="S[,S,S]", help="Then multiply them by this, such as 1/127.5.")] = "",
    channel_order: Annotated[Literal["rgb", "bgr"], Option(case_sensitive=False, help="The model's colours.")] = "rgb",
    sample_rate: Annotated[int | None, Option(metavar="HZ", min=1, help="Resample sounds to this rate.")] = None,
    shape: options.Shapes = None,
    backends: options.Backends = options.DEFAULT_BACKENDS,
    fp16: options.Fp16 = False,
    fast_math: options.FastMath = False,
    no_fuse: options.NoFuse = False,
    threads: options.Threads = None,
    ssh_config: options.SshConfig = None,
) -> None:
    """Compile a model for a board, run it there, and print the results."""
    network = load(model, options.parse_shapes(shape))
    preparation = Preparation(_numbers("--mean", mean), _numbers("--scale", scale), channel_order == "bgr", sample_rate)
    given = read_inputs(network, files, preparation) if files else {}
    inputs = {name: found.values for name, found in given.items()} or random_inputs(network.graph.inputs)
    presentation = Presentation(network, given, labels, top)
    for path in filter(None, (output, profile)):
        path.parent.mkdir(parents=True, exist_ok=True)
    for name, found in given.items():
        if found.assumed:
            say(f"Input {name}: {found.path.name}, {found.assumed}")
    if inputs and not given:
        say("Inputs: seeded random values (see -i)")

    with connect(board_name, ssh_config) as board:
        program = compile(
            network,
            board.target,
            backends=options.parse_backends(backends),
            fp16=fp16,
            fast_math=fast_math,
            fuse=not no_fuse,
        )
        with board.session(program, threads=threads) as session:
            result = session.run(inputs, profile=profile is not None, iterations=iterations)
        if dumped:
            say(f"Saved {len(dump(board, program, inputs, dumped, threads=threads))} tensors in {dumped}.")
        verdict = None
        if checked:
            first = None if network.graph.states and iterations > 1 else result.outputs
            tolerance = LOOSE_TOLERANCE if fast_math else FLOAT_TOLERANCE
            verdict = check(board, program, network, inputs, first, threads=threads, tolerance=tolerance)

    if output:
        infos = program.interface.outputs
        save_arrays(output, {name: to_real(a, infos[name]) if dequantize else a for name, a in result.outputs.items()})
    if profile and result.profile:
        result.profile.save(profile)
    presentation.show(result.outputs)
    if result.profile:
        show_profile(result.profile, program.optimized.fallbacks)
    elif fallen := {fallback.node for fallback in program.optimized.fallbacks}:
        note(f"{len(fallen)} layers fell back to a later backend. --profile gives their reasons and their cost.")
    show_latency(result, board, session.threads)
    if verdict:
        say(str(verdict))
        if not verdict.passed:
            raise typer.Exit(1)


def _numbers(option: str, text: str) -> tuple[float, ...]:
    """Parse numbers or fractions between commas."""
    try:
        parts = (part.partition("/") for part in text.strip("[]()").replace(",", " ").split())
        return tuple(float(Fraction(above) / Fraction(below or 1)) for above, _, below in parts)
    except (ValueError, ArithmeticError):
        raise UsageError(f"{option} takes numbers between commas, such as 127.5 or 1/255, not {text!r}.") from None
