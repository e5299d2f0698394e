"""The portable backend: plain C for every layer, type and rank, on any machine."""

from dataclasses import dataclass

from neonsmith.backends.families import FamilyBackend
from neonsmith.backends.portable.weighted import DEPTHWISE, PRODUCTS
from neonsmith.backends.views import VIEWS


@dataclass(frozen=True)
class PortableBackend(FamilyBackend):
    name = "portable"
    families = (VIEWS, PRODUCTS, DEPTHWISE)
