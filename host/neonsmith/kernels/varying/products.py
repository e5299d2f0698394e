"""Products with constant weights, for a number of pixels that comes at run time.

One packing serves every number. The tile that suits the bound does the bulk, and a lower one does what is left, while
each panel of weights is still in the cache.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from itertools import chain, islice

import numpy as np

from neonsmith.graph import Node, Tensor
from neonsmith.kernels.convolution.image import Image
from neonsmith.kernels.family import Lowering
from neonsmith.kernels.gemm.epilogue import Epilogue
from neonsmith.kernels.gemm.operands import Operands
from neonsmith.kernels.gemm.product import Gemm, Packed
from neonsmith.kernels.gemm.schedule import schedule
from neonsmith.kernels.gemm.tied import packed_matrix
from neonsmith.kernels.gemm.tiling import InputLayout, cycles_for
from neonsmith.kernels.movement.copies import padded_copy
from neonsmith.kernels.movement.shuffles import tile_move
from neonsmith.kernels.varying.needs import HEADERS, Need
from neonsmith.layers import Convolution2d, FullyConnected, Pad
from neonsmith.rendering import suffix
from neonsmith.sizes.extents import mapped
from neonsmith.target import Target
from neonsmith.workload import Workload

_ENOUGH_PANELS = 8  # for threads to share, however few the pixels are
_NEARLY_AS_FAST = 1.1  # at the bound
_MOST_TRIED = 400
_SHORT_AXIS = 4096  # of up to this many pixels, a few may be in use. Along a longer one a tile's waste is nothing


@dataclass(frozen=True)
class Lower(Gemm):
    """A tile of fewer rows, on the weights that another has packed."""

    taller: Gemm = field(kw_only=True)

    @staticmethod
    def than(gemm: Gemm, rows: int) -> "Lower":
        loop = schedule(gemm.method, rows, gemm.tiling.vectors, gemm.target.tuning.pairs_loads)
        scheduled = gemm.tiling.scheduled and loop is not None
        parts = {part.name: getattr(gemm, part.name) for part in fields(gemm)}
        parts["tiling"] = replace(gemm.tiling, rows=rows, scheduled=scheduled, passes=1, block=1)
        parts["problem"] = replace(gemm.problem, pixels=rows)
        return Lower(**parts, taller=gemm)

    @property
    def packed(self) -> Packed:
        return self.taller.packed


@dataclass(frozen=True)
class Runs:
    """A layer as runs of pixels that follow on evenly. Each starts at the last axis of the output with an extent."""

    node: Node
    need: Need
    layout: InputLayout
    padding: tuple[tuple[int, int], ...] = ()  # that the input needs first

    @staticmethod
    def of(node: Node, need: Need, lowering: Lowering) -> "Runs | None":
        """These are products of single pixels, and convolutions along one row."""
        x, y = node.inputs[0], node.output
        if need.tensor.shape != y.shape:
            return None
        need = need.in_whole_pixels
        if not need.extents or not isinstance(node.layer, Convolution2d | FullyConnected):
            return None
        channels, depth = x.shape[-1], node.inputs[1].shape[-1]
        layout = InputLayout(step=channels, depth=depth, groups=channels // depth, group_step=depth)
        if isinstance(node.layer, FullyConnected) or (
            Image.of(node, lowering).is_pointwise and x.shape[:3] == y.shape[:3]
        ):
            return Runs(node, need, layout)
        down, across = node.layer.geometry(*node.inputs[:2])
        if (down.size, down.kernel, down.count, down.before) != (1, 1, 1, 0) or 2 not in need.extents:
            return None
        layout = replace(layout, step=across.stride * channels, loops=((across.kernel, across.dilation * channels),))
        margins = across.before, across.after
        return Runs(node, need, layout, ((0, 0), (0, 0), margins, (0, 0)) if any(margins) else ())

    @property
    def axis(self) -> int:
        return max(self.need.extents)

    @property
    def pixels(self) -> int:
        return math.prod(self.need.tensor.shape[self.axis : -1])

    @property
    def count(self) -> int:
        return math.prod(self.need.tensor.shape[: self.axis])

    def lower(self, epilogue: Epilogue, lowering: Lowering) -> list[Workload]:
        x, layout = self.node.inputs[0], self.layout
        sizes = f"{self.count}x{self.pixels}x{layout.runs}x{layout.depth}x{self.node.output.shape[-1]}"
        problem = f"counted product {suffix(x.dtype)} {sizes} step {layout.step} groups {layout.groups} {epilogue}"
        gemm = lowering.select(problem, self._candidates(lowering.operands(self.node), epilogue, lowering.target))
        if not self.padding:
            return [self._workload(x, gemm, lowering)]
        padded = self._padded()
        copies = padded_copy(Pad(self.padding), x, padded, tile_move, lowering.target.tuning)
        return [*copies, self._workload(padded.tensor, gemm, lowering)]

    def _padded(self) -> Need:
        """Return the copy of the input that has its padding, and how much of that is read."""
        x, weights = self.node.inputs[:2]
        assert isinstance(self.node.layer, Convolution2d)
        across, extents = self.node.layer.geometry(x, weights)[1], self.need.extents
        read = mapped(extents, 0, 0) | mapped(extents, 2, 2, across.stride, across.span - across.stride)
        return Need(Tensor(f"{x.name}/padded", Pad(self.padding).infer(x)), read)

    def _candidates(self, operands: Operands, epilogue: Epilogue, target: Target) -> Iterator[Gemm]:
        target = replace(target, features=target.features - {"i8mm"})  # whose tiles have an even number of rows
        ranked = Gemm.candidates(
            operands.weights,
            operands.bias,
            operands.data,
            self.layout,
            epilogue,
            target,
            pixels=self.pixels,
            fewest_pixels=self.pixels,
            calls=self.count,
            flips=self.node.inputs[0].dtype.kind == "u",
        )
        return _for_every_count(ranked, target) if self.pixels <= _SHORT_AXIS else ranked

    def _workload(self, x: Tensor, gemm: Gemm, lowering: Lowering) -> Workload:
        epilogue, is_short = gemm.epilogue, self.pixels <= _SHORT_AXIS
        by_panels = gemm.panel_count >= (_ENOUGH_PANELS if is_short else self.pixels)
        lower = [Lower.than(gemm, rows) for rows in range(1, gemm.tiling.rows) if by_panels]
        rows = gemm.panel_count if by_panels else self.pixels // gemm.tiling.rows
        ends = {"input": x, "output": epilogue.output, "residual": epilogue.residual}
        source = lowering.source(
            "varying/runs.c.j2", runs=self, gemm=gemm, lower=lower, by_panels=by_panels, rows=rows, **ends
        )
        return Workload(
            f"{suffix(x.dtype)}_gemm_{gemm.label}_counted",
            epilogue.nodes,
            (
                x,
                *filter(None, [epilogue.residual]),
                *(operand.tensor for operand in epilogue.operands),
                gemm.blob(lowering.sketch),
                *self.need.counts,
            ),
            (epilogue.output,),
            source,
            headers=("products.h", *epilogue.headers, *HEADERS),
            rows=rows,
            scratch_bytes=gemm.scratch_bytes,
            overread_bytes=gemm.overread_bytes,
            cost=gemm.once.repeated(self.count),
            matrix=packed_matrix(self.node, gemm),
        )


def _for_every_count(ranked: Iterator[Gemm], target: Target) -> Iterator[Gemm]:
    """Of the tiles that suit the bound, put first the one that is on average least behind the best for each count."""
    tried = list(islice(ranked, _MOST_TRIED))
    problem, close = tried[0].problem, (gemm for gemm in tried if gemm.cycles <= _NEARLY_AS_FAST * tried[0].cycles)
    tiles = list({(gemm.label, gemm.tiling.scheduled): gemm for gemm in reversed(list(close))}.values())[::-1]
    counts = [count for count in (*range(1, 17), 32, 64) if count < problem.pixels]
    cycles = np.array([[*(cycles_for(n, g.tiling, problem, target.tuning) for n in counts), g.cycles] for g in tiles])
    best = tiles[(cycles / cycles.min(0)).mean(1).argmin()]
    return chain([best], (gemm for gemm in tried if gemm is not best), ranked)
