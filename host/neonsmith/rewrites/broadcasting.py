"""Rewrites of the operands of elementwise layers."""

import numpy as np

from neonsmith.layers import BroadcastTo
from neonsmith.layers.elementwise import Elementwise
from neonsmith.rewrites.engine import Replacement, Site, rule


@rule(Elementwise)
def drop_broadcast(site: Site, layer: Elementwise) -> Replacement:
    """Leave the repeating to the layer, if its other operands still give the result its shape."""
    for index, operand in enumerate(site.inputs):
        if broadcast := site.producer(operand, BroadcastTo):
            operands = (*site.inputs[:index], broadcast.inputs[0], *site.inputs[index + 1 :])
            if np.broadcast_shapes(*(x.shape for x in operands)) == site.output.shape:
                return site.add(layer, *operands)
    return None


@rule(Elementwise)
def equalize_ranks(site: Site, layer: Elementwise) -> Replacement:
    rank = site.output.rank
    if all(x.rank == rank for x in site.inputs):
        return None
    shapes = ((1,) * (rank - x.rank) + x.shape for x in site.inputs)
    return site.add(layer, *(site.reshape(x, shape) for x, shape in zip(site.inputs, shapes, strict=True)))
