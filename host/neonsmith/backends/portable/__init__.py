"""The portable backend: plain C for every layer, type and rank, on any machine."""

from dataclasses import dataclass

from neonsmith.backends.families import FamilyBackend


@dataclass(frozen=True)
class PortableBackend(FamilyBackend):
    name = "portable"
    families = ()
