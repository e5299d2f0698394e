"""A compiled model."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from neonsmith.codegen import Interface, Sources
from neonsmith.optimizer import OptimizedNetwork
from neonsmith.target import Target
from neonsmith.toolchain.cache import file_digest
from neonsmith.toolchain.compiler import Compiler


@dataclass(frozen=True, eq=False)
class Program:
    """A static executable, which holds the model and the runner, and what it was made from."""

    path: Path
    optimized: OptimizedNetwork = field(repr=False)
    sources: Sources = field(repr=False)
    compiler: Compiler = field(repr=False)

    @property
    def name(self) -> str:
        return self.optimized.name

    @property
    def target(self) -> Target:
        return self.optimized.target

    @property
    def interface(self) -> Interface:
        return self.sources.interface

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the executable."""
        return file_digest(self.path)
