"""The options that choose how a model is loaded and optimised, which are the same in every command."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from neonsmith.cli import options
from neonsmith.importers import load
from neonsmith.network import Network
from neonsmith.optimizer import DEFAULT_BACKENDS

_BACKENDS = ",".join(DEFAULT_BACKENDS)


@dataclass(frozen=True, kw_only=True)
class Compiling:
    shape: options.Shapes = None
    signature: Annotated[str | None, Option(metavar="NAME", help="One of a TFLite model's entry points.")] = None
    select: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Give this output, or this layer's, and not the usual. May be repeated."),
    ] = None
    backends: options.Backends = _BACKENDS
    fp16: options.Fp16 = False
    keep_float32: Annotated[
        list[str] | None, Option(metavar="LAYER", help="Exempt a layer from --fp16. May be repeated.")
    ] = None
    fast_math: options.FastMath = False
    no_fuse: Annotated[bool, Option("--no-fuse", help="Keep each layer in a workload of its own.")] = False

    def load(self, model: Path) -> Network:
        network = load(model, options.parse_shapes(self.shape), signature=self.signature)
        if self.select:
            network.select_outputs(self.select)
        return network

    def keywords(self) -> dict[str, Any]:
        """Return them as `optimize` and `compile` take them."""
        return {
            "backends": options.parse_backends(self.backends or ""),
            "fp16": self.fp16,
            "keep_float32": self.keep_float32 or (),
            "fast_math": self.fast_math,
            "fuse": not self.no_fuse,
        }


def compiles(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer an option for each field of `Compiling`, in place of the command's parameter `compiling`."""
    shared = inspect.signature(Compiling).parameters
    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "compiling"]

    @functools.wraps(command)
    def gather(**given: Any) -> None:
        compiling = Compiling(**{name: given.pop(name) for name in shared})
        command(compiling=compiling, **given)

    gather.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    return gather
