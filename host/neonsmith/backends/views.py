"""Layers that move no bytes. Both backends take them, so that they never split a subgraph."""

from neonsmith.backends.families import Family, Lowering
from neonsmith.backends.workload import Copy, Workload
from neonsmith.graph import Node
from neonsmith.layers import Reinterpret, Reshape


def lower_view(node: Node, lowering: Lowering) -> Workload:
    copy = Copy(node.inputs[0], node.output, node.output.info.nbytes)
    return Workload("view", (node,), node.inputs, node.outputs, copies=(copy,))


VIEWS = Family((Reshape, Reinterpret), lower_view)
