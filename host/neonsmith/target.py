"""What the compiler knows about the machine that a program is for."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import yaml

from neonsmith.errors import UsageError


@dataclass(frozen=True)
class Tuning:
    """A core's rates, for the cost model. They steer tiles and schedules, and never change a result's bits."""

    in_order: bool
    issue_width: int
    vector_pipes: int  # simple 128-bit operations a cycle
    fma_rate: float  # 128-bit float multiply-adds, or dot products, a cycle
    widening_rate: float  # widening integer multiply-adds a cycle
    load_cycles: float  # for 128 bits
    l1_kib: int
    l2_kib: int  # the last level that one core can count on
    l1_miss_cycles: float  # for a 64-byte line
    l2_miss_cycles: float


@dataclass(frozen=True)
class Target:
    """An instruction set, which fixes what may run, and a tuning, which only schedules."""

    architecture: str  # aarch64, armv7, armv6 or x86_64
    cpu: str  # a name from configs/cores.yaml
    features: frozenset[str]  # of neon, fma, fp16, dotprod and i8mm
    tuning: Tuning

    @property
    def vector_registers(self) -> int:
        return 32 if self.architecture == "aarch64" else 16

    @property
    def description(self) -> dict[str, object]:
        """What a profile records of it, as JSON values."""
        return {"architecture": self.architecture, "cpu": self.cpu, "features": sorted(self.features)}

    @staticmethod
    def for_cpu(name: str) -> "Target":
        """Return the target for a compiler's name of a core, such as cortex-a53."""
        cores = known_cores()
        spelling = name.strip().lower().replace("_", "-")
        if spelling not in cores:
            nearest = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(spelling, cores, 1))
            raise UsageError(f"There is no core named {name!r}.{nearest} The known ones are {', '.join(cores)}.")
        return cores[spelling].target

    @staticmethod
    def for_features(architecture: str, features: Iterable[str], part: int | None = None) -> "Target":
        """Return the target for what a machine reports. `part` is the part number of one of Arm's own cores."""
        have = frozenset(features)
        cores = known_cores().values()
        listed = next((core.target for core in cores if part is not None and core.part == part), None)
        if listed and listed.architecture == architecture and listed.features <= have:
            return listed
        generic = known_cores()[f"generic-{architecture.replace('_', '-')}"].target
        modern = known_cores()["cortex-a76"].target if "dotprod" in have else generic
        return Target(architecture, generic.cpu, have, (listed or modern).tuning)


@dataclass(frozen=True)
class Core:
    target: Target
    part: int | None


@cache
def known_cores() -> dict[str, Core]:
    described = yaml.safe_load(files("neonsmith.configs").joinpath("cores.yaml").read_text(encoding="utf-8"))
    return {
        name: Core(
            Target(core["architecture"], name, frozenset(core["features"]), Tuning(**core["tuning"])), core.get("part")
        )
        for name, core in described.items()
    }
