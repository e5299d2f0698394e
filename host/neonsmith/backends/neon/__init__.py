"""The neon backend: vector kernels, specialised to each layer's shapes and to the core."""

from dataclasses import dataclass

from neonsmith.backends.families import FamilyBackend
from neonsmith.backends.views import VIEWS
from neonsmith.graph import Node
from neonsmith.target import Target


@dataclass(frozen=True)
class NeonBackend(FamilyBackend):
    name = "neon"
    families = (VIEWS,)

    def supports(self, node: Node, target: Target) -> str | None:
        if "neon" not in target.features:
            return f"{target.cpu} has no NEON"
        if not all(tensor.info.size for tensor in (*node.inputs, *node.outputs)):
            return "one of its tensors is empty"
        return super().supports(node, target)
