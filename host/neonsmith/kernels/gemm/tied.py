"""Look-ups in a table of floats that is also a product's weights, as a language model's embeddings often are.

They read the product's packing, so the program holds the table once. A row then costs a line for each element, which
is little beside a product that reads the whole table.
"""

from collections.abc import Iterable

import numpy as np

from neonsmith.alignment import LINE_BYTES
from neonsmith.cost import Cost, Traffic, Tuning, issue_cycles
from neonsmith.graph import Node, Tensor
from neonsmith.kernels.gemm.product import Gemm
from neonsmith.kernels.varying.needs import Need
from neonsmith.kernels.varying.rows import only_needed
from neonsmith.layers import FullyConnected, Gather
from neonsmith.rendering import render
from neonsmith.spill import slabs
from neonsmith.workload import PackedMatrix, PanelShape, Workload

LEAST_TABLE_BYTES = 1 << 20


def packed_matrix(node: Node, gemm: Gemm) -> PackedMatrix | None:
    """Say where the weights of a product lie in its packing, if a look-up could want them."""
    matrix = node.inputs[1]
    if not isinstance(node.layer, FullyConnected) or not gemm.method.is_float or matrix.info.nbytes < LEAST_TABLE_BYTES:
        return None
    shapes = [PanelShape(panel.records_bytes, panel.vectors * gemm.method.lanes) for panel in gemm.panels]
    return PackedMatrix(matrix, gemm.packed.blob, gemm.packed.panel_bytes, usual=shapes[0], last=shapes[-1])


def tied_look_up(node: Node, need: Need, matrices: Iterable[PackedMatrix], tuning: Tuning) -> Workload | None:
    layer = node.layer
    if not isinstance(layer, Gather) or layer.axis not in (0, -2) or layer.batch_dims:
        return None
    (table, indices), y = node.inputs, node.output
    tied = next((each for each in matrices if _are_equal(each.matrix, table)), None)
    if not tied:
        return None
    read = min(y.info.size * LINE_BYTES, table.info.nbytes)
    whole = Workload(
        f"{table.dtype}_gather_from_packed",
        (node,),
        (tied.packed, indices),
        (y,),
        render("indexing/gather_packed.c.j2", tied=tied, table=table, indices=indices),
        rows=indices.info.size,
        cost=Cost(issue_cycles(tuning, scalar=4 * y.info.size), (Traffic("weights", read),)),
    )
    return only_needed(whole, need, [(indices.info.size, y.shape[-1])])


def _are_equal(matrix: Tensor, table: Tensor) -> bool:
    """Exporters often store such a table twice."""
    if not table.is_constant or table.info != matrix.info:
        return False
    first, second = (x.value.view(f"u{x.dtype.itemsize}") for x in (matrix, table))
    return all(np.array_equal(first[rows], second[rows]) for rows in slabs(table.shape))
