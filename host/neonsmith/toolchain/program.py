"""A compiled model."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from neonsmith.codegen.interface import Interface
from neonsmith.target import Target


@dataclass(frozen=True)
class Program:
    """A static executable, which holds the model and the runner, and what is known of it."""

    name: str
    target: Target
    interface: Interface
    path: Path

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the executable."""
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
