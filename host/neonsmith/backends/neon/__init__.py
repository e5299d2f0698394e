"""The neon backend: vector kernels, specialised to each layer's shapes and to the core."""

from dataclasses import dataclass

from neonsmith.backends import windows
from neonsmith.backends.debugging import DEBUG
from neonsmith.backends.families import FamilyBackend
from neonsmith.backends.fourier import fourier_family
from neonsmith.backends.indexing import indexing_family
from neonsmith.backends.movement import movement_family
from neonsmith.backends.neon import products
from neonsmith.backends.neon.elementwise import ELEMENTWISE
from neonsmith.backends.neon.products import fed
from neonsmith.backends.neon.products.matmul import MATMUL
from neonsmith.backends.neon.shuffles import tile_move
from neonsmith.backends.portable import PortableBackend
from neonsmith.backends.recurrence import recurrence_family, standardize_family
from neonsmith.graph import Graph, Node
from neonsmith.target import Target


@dataclass(frozen=True)
class NeonBackend(FamilyBackend):
    name = "neon"
    families = (
        ELEMENTWISE,
        products.FAMILY,
        fed.FAMILY,
        MATMUL,
        movement_family(tile_move),
        indexing_family(neon=True),
        DEBUG,
        *windows.NEON,
        recurrence_family(lambda: (NeonBackend, PortableBackend)),
        standardize_family(neon=True),
        fourier_family(neon=True),
    )

    def supports(self, node: Node, target: Target) -> str | None:
        if "neon" not in target.features:
            return f"{target.cpu} has no NEON"
        if not all(tensor.info.size for tensor in (*node.inputs, *node.outputs)):
            return "one of its tensors is empty"
        return super().supports(node, target)

    def optimize(self, subgraph: Graph, target: Target) -> Graph:
        return fed.spelled(subgraph)
