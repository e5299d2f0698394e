"""The stages of the compiler, in order."""

from collections.abc import Sequence
from typing import Any

from neonsmith.codegen import generate
from neonsmith.graph import Graph
from neonsmith.network import Network
from neonsmith.optimizer import OptimizedNetwork, optimize
from neonsmith.target import Target
from neonsmith.toolchain import Compiler, Program, link_program


def build(optimized: OptimizedNetwork, *, toolchain: str | None = None, flags: Sequence[str] = ()) -> Program:
    """Generate a network's C and compile it, unless the cache has the result.

    `toolchain` is zig, gcc or clang, with an optional `:PROGRAM`, and `flags` go to that compiler.
    """
    compiler = Compiler.find(optimized.target, toolchain, flags)
    sources = generate(optimized)
    return Program(link_program(sources, compiler), optimized, sources, compiler)


def compile(network: Network | Graph, target: Target | str, *, toolchain: str | None = None, **options: Any) -> Program:
    """Optimise a network with `options`, and build it."""
    return build(optimize(network, target, **options), toolchain=toolchain)
