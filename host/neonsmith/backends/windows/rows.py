"""Layers that work on each line along one axis: softmax, the norms, and the searches and scans."""

import math
from functools import partial

import numpy as np

from neonsmith.backends.families import Lowering
from neonsmith.backends.rendering import c_type
from neonsmith.backends.windows.kernel import BackendName, workload
from neonsmith.backends.workload import Workload
from neonsmith.graph import Array, Node, Tensor
from neonsmith.layers import ArgMinMax, CumulativeSum, L2Normalization, LayerNormalization, LogSoftmax, Softmax, TopK
from neonsmith.layers.arithmetic import fixed_point
from neonsmith.layers.axes import positive_axis
from neonsmith.layers.softmax import int16_tables

LAYERS = (Softmax, LogSoftmax, L2Normalization, LayerNormalization, ArgMinMax)


def lower(backend: BackendName, node: Node, lowering: Lowering) -> Workload:
    """These layers have lowered themselves so that their lines are contiguous."""
    layer, x = node.layer, node.inputs[0]
    assert isinstance(layer, LAYERS)
    depth = x.shape[layer.axis]
    make = partial(workload, backend, node=node, rows=x.info.size // max(depth, 1), depth=depth)
    if isinstance(layer, ArgMinMax):
        return make("arg_extreme", f"arg_{layer.operation}")
    if isinstance(layer, LayerNormalization):
        factors = [f"{c_type(x.dtype)} *{name}" for name in ("gamma", "beta")[: len(node.inputs) - 1]]
        return make("norm", "rms_norm" if layer.rms else "layer_norm", l2=False, centres=not layer.rms, factors=factors)
    if isinstance(layer, L2Normalization) and x.quantization:
        return make("l2_norm_8bit", "l2_norm", early_bits=layer.early_bits(x))
    if isinstance(layer, L2Normalization):
        return make("norm", "l2_norm", l2=True, centres=False, factors=())
    logarithm = isinstance(layer, LogSoftmax)
    make = partial(make, operation="log_softmax" if logarithm else "softmax", logarithm=logarithm)
    scratch_bytes = 4 * (depth + 8) if backend == "neon" else 0
    if not x.quantization:
        return make("softmax", scratch_bytes=scratch_bytes)
    if isinstance(layer, Softmax) and x.dtype == np.int16:
        tables = [Tensor.constant(table, name="samples") for table in int16_tables()]
        return make("softmax_16bit", tables=tables, multiplier=tuple(map(int, fixed_point(layer.table_step(x)))))
    tables = [_by_value(layer.exponentials(x)), *([_by_value(layer.exponents(x))] if logarithm else [])]
    return make("softmax_8bit", tables=tables, scratch_bytes=scratch_bytes, in_fixed_point=layer.follows_litert(x))


def lower_scan(node: Node, lowering: Lowering) -> Workload:
    layer, x = node.layer, node.inputs[0]
    assert isinstance(layer, TopK | CumulativeSum)
    axis = positive_axis(layer.axis, x.rank)
    inner = math.prod(x.shape[axis + 1 :])
    name, scratch_bytes = ("top_k", 4 * layer.k) if isinstance(layer, TopK) else ("cumulative_sum", 0)
    rows = math.prod(x.shape[:axis]) * inner
    return workload("portable", name, name, node, rows, (), scratch_bytes, depth=x.shape[axis], inner=inner)


def _by_value(by_gap: Array) -> Tensor:
    """Reverse a table, so that a kernel that offsets it by a row's greatest value can index it by the values."""
    return Tensor.constant(by_gap[::-1].astype(np.int32), name="table")
