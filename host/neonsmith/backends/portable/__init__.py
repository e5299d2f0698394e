"""The portable backend: plain C for every layer, type and rank, on any machine."""

from dataclasses import dataclass

from neonsmith.backends import windows
from neonsmith.backends.borders import BORDERS, PRECOMPILED
from neonsmith.backends.debugging import DEBUG
from neonsmith.backends.families import FamilyBackend
from neonsmith.backends.fourier import fourier_family
from neonsmith.backends.indexing import indexing_family
from neonsmith.backends.movement import movement_family
from neonsmith.backends.portable.detection import DETECTION, SUPPRESSION
from neonsmith.backends.portable.elementwise import ELEMENTWISE
from neonsmith.backends.portable.weighted import DEPTHWISE, PRODUCTS
from neonsmith.backends.recurrence import recurrence_family, standardize_family


@dataclass(frozen=True)
class PortableBackend(FamilyBackend):
    name = "portable"
    families = (
        ELEMENTWISE,
        *windows.PORTABLE,
        movement_family(),
        indexing_family(neon=False),
        DEBUG,
        BORDERS,
        PRECOMPILED,
        recurrence_family(lambda: (PortableBackend,)),
        standardize_family(neon=False),
        fourier_family(neon=False),
        DETECTION,
        SUPPRESSION,
        PRODUCTS,
        DEPTHWISE,
    )
