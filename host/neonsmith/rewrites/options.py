"""The rewrites that run only when the user asks for them."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from neonsmith.graph import Graph, Layer, Node, Tensor
from neonsmith.layers import Cast, Debug
from neonsmith.layers.conversion import Conversion
from neonsmith.rewrites.engine import Replacement, Rule, Site, rule


def to_float16(original: Graph, kept: Collection[str]) -> Rule:
    """Return the rule that puts a float32 layer in float16 between Casts, most of which then cancel.

    It spares the `kept` layers of the original graph, and the float32 steps that its other types were lowered to.
    """
    spared = {*kept, *(name for node in original if not _has_float32(node) for name in node.sources)}

    @rule(Layer)
    def reduce_to_float16(site: Site, layer: Layer) -> Replacement:
        if layer.opaque or isinstance(layer, Conversion) or not spared.isdisjoint(site.node.sources):
            return None
        if not any(x.dtype == np.float32 for x in site.inputs) or any(map(_overflows, site.inputs)):
            return None
        inputs = [site.add(Cast("float16"), x) if x.dtype == np.float32 else x for x in site.inputs]
        if not site.accepts(layer, *inputs):
            return None
        pairs = zip(site.add_all(layer, *inputs), site.node.outputs, strict=True)
        return tuple(new if new.dtype == old.dtype else site.add(Cast("float32"), new) for new, old in pairs)

    return reduce_to_float16


def _has_float32(node: Node) -> bool:
    return any(x.dtype == np.float32 for x in (*node.inputs, *node.outputs) if not x.is_constant)


def _overflows(x: Tensor) -> bool:
    if not x.is_constant or x.dtype != np.float32:
        return False
    return bool((np.isfinite(x.value) & (np.abs(x.value) > np.finfo(np.float16).max)).any())


def with_debug(graph: Graph) -> Graph:
    """Put a Debug layer on every output of every layer."""
    nodes = []
    for node in graph:
        if isinstance(node.layer, Debug):
            nodes.append(node)
            continue
        unseen = {tensor: replace(tensor) for tensor in node.outputs}
        nodes.append(node.rewired(unseen))
        nodes += [Node(f"{seen.name}/Debug", Debug(), (x,), (seen,), node.sources) for seen, x in unseen.items()]
    return replace(graph, nodes=tuple(nodes))
