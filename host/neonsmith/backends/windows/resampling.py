"""Resizing. The host works out where every row and column comes from, and kernels only follow those tables."""

import numpy as np

from neonsmith.backends.families import Lowering
from neonsmith.backends.windows import kernel
from neonsmith.backends.workload import Workload
from neonsmith.graph import Array, Node, Tensor
from neonsmith.layers import Resize
from neonsmith.target import Target

# The registers that a piece of a pixel holds on to, while the outputs between two input pixels are made.
REGISTERS = {"float": 2, "short": 2, "fixed": 4, "half_up": 8, "even": 8}


def lower(backend: kernel.BackendName, node: Node, lowering: Lowering) -> Workload:
    layer, x = node.layer, node.inputs[0]
    assert isinstance(layer, Resize)
    batch, _, width, channels = x.shape
    rows, columns = layer.samples(x, 0), layer.samples(x, 1)
    count, operation = batch * layer.size[0], f"resize_{layer.method}"
    if layer.method == "nearest":
        sources = _constants(rows.low * (width * channels), columns.low * channels)
        return kernel.workload(backend, operation, operation, node, count, sources)
    pairs = np.stack([columns.low, columns.high], axis=1) * channels
    ends = np.flatnonzero(np.append((pairs[1:] != pairs[:-1]).any(axis=1), True))
    spans = np.column_stack([pairs[ends], ends + 1]).astype(np.int32)
    lines = np.stack([rows.low, rows.high], axis=1) * (width * channels)
    arithmetic, weights = layer.arithmetic(x), [rows.weight, columns.weight]
    sixteenths = [weight / 64 if arithmetic == "fixed" else weight * 16 for weight in weights]
    rescales = layer.quantization not in (None, x.quantization)
    # Enlarging by 2, 4 or 8 has weights so simple that every arithmetic is exact, and 16 bits hold its results.
    short = backend == "neon" and x.dtype.itemsize == 1 and not rescales and not (np.hstack(sixteenths) % 1).any()
    downs, acrosses = [weight.astype(np.int16) for weight in sixteenths] if short else weights
    return kernel.workload(
        backend,
        operation,
        operation,
        node,
        count,
        _constants(lines, downs, spans, acrosses),
        scratch_bytes=8 * (width * channels + 8) if backend == "neon" else 0,
        arithmetic=arithmetic,
        short=short,
        spans=len(spans),
        unroll=min(8, lowering.target.vector_registers * 3 // 4 // REGISTERS["short" if short else arithmetic]),
    )


def neon_refusal(node: Node, target: Target) -> str | None:
    assert isinstance(node.layer, Resize)
    return None if node.layer.method == "nearest" else kernel.neon_refusal(node, target)


def _constants(*tables: Array) -> list[Tensor]:
    return [Tensor.constant(table, name="samples") for table in tables]
