"""How far a search has come. It is kept in the host's cache after each trial, so that a search can resume."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, ValidationError

from neonsmith.files import cache_root, write_bytes
from neonsmith.tuning.timings import Timed


class Progress(BaseModel):
    best: list[Timed] = Field(default_factory=list)
    tried: dict[str, set[str]] = Field(default_factory=dict)  # the keys of plans, by problem
    machines: int = 0  # how many of the other machines have had their say
    trials: int = 0

    @property
    def share(self) -> float:
        """The time of the best workloads, as a share of the untuned model's."""
        return sum(workload.share for workload in self.best)

    @staticmethod
    def path_for(ingredients: Iterable[str]) -> Path:
        digest = hashlib.sha256("\0".join(ingredients).encode()).hexdigest()[:32]
        return cache_root() / "searches-1" / f"{digest}.json"

    @classmethod
    def load(cls, path: Path) -> Self:
        with suppress(OSError, ValidationError):
            return cls.model_validate_json(path.read_bytes())
        return cls()

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(path, self.model_dump_json().encode())
