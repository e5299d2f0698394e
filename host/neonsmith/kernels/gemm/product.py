"""The register-tiled product of pixels and packed weights, which every convolution comes down to."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from neonsmith.alignment import ceil_div, round_up
from neonsmith.cost import Cost, Traffic
from neonsmith.graph import Array, Tensor
from neonsmith.kernels.family import cheapest_first
from neonsmith.kernels.gemm.epilogue import Epilogue, Piece, Store
from neonsmith.kernels.gemm.interleaving import interleaved
from neonsmith.kernels.gemm.methods import LONGEST_HALF_SUM, STEP_BYTES, Method, methods_for, smull_steps
from neonsmith.kernels.gemm.packing import dense_part, input_order, pack_outliers, pack_panel, shuffled
from neonsmith.kernels.gemm.schedule import MOST_WEIGHTS_AHEAD, Schedule, schedule
from neonsmith.kernels.gemm.steps import prefetches, register_places, step
from neonsmith.kernels.gemm.tiling import InputLayout, Problem, Tiling, tilings
from neonsmith.kernels.statements import Statement
from neonsmith.spill import will_read
from neonsmith.target import Target
from neonsmith.workload import packed_weights

UNROLLED_MULTIPLIES = 300  # a tile with no more than these has no loop
SAMPLED_PANELS, USUAL_PANEL = 2, 16  # enough channels to estimate the rate of outliers


@dataclass(frozen=True)
class Panel:
    """A width of tile. A product has one, or two if its last panel is narrower."""

    channels: int
    vectors: int
    records_bytes: int
    pass_bytes: int
    loop: Schedule | None
    stores: list[Store]
    places: dict[str, int]  # the numbers of the registers that are not left to the compiler


@dataclass(frozen=True)
class Packed:
    """Each panel is the epilogue's records, where its outliers lie if the layer has any, and the dense weights."""

    blob: Tensor
    panel_bytes: int
    group_bytes: int
    has_outliers: bool


@dataclass(frozen=True)
class Gemm:
    weights: Array  # [outputs, runs, depth]
    bias: Array
    problem: Problem
    tiling: Tiling
    epilogue: Epilogue
    output_step: int
    target: Target
    row_term: int | None = None  # where, after each pixel's data, a vector lies that its sums start from

    @staticmethod
    def candidates(
        weights: Array,
        bias: Array,
        data: np.dtype[np.generic],
        layout: InputLayout,
        epilogue: Epilogue,
        target: Target,
        *,
        pixels: int,
        fewest_pixels: int,
        calls: float = 1,
        flips: bool = False,
        longest_half_sum: int = LONGEST_HALF_SUM,
    ) -> Iterator["Gemm"]:
        matrix = weights.reshape(len(weights), layout.runs, layout.depth)
        record_bytes = epilogue.record_bytes / epilogue.channels
        finishing = (epilogue.granule, epilogue.cycles(target.tuning), record_bytes, epilogue.stored.itemsize)
        problem = Problem(layout, len(matrix) // layout.groups, pixels, fewest_pixels, calls, *finishing, flips)
        methods = methods_for(data, target, long_sums=layout.runs * layout.depth > longest_half_sum)
        rankings = (
            tilings(problem, method, _outlier_rate(matrix, method), target)
            for method in methods
            if layout.depth >= method.step or not method.balanced
        )
        for tiling in cheapest_first(*rankings):
            yield Gemm(matrix, bias, problem, tiling, epilogue, len(matrix), target)

    @property
    def key(self) -> str:
        return self.tiling.key

    @property
    def cycles(self) -> float:
        return self.tiling.cycles

    @property
    def once(self) -> Cost:
        """The cost of one call. Its code is a round of the loop, and the start and the finish of a tile."""
        sums = self.tiling.rows * self.tiling.vectors
        instructions = sums * (2 * self.method.step / self.method.unit + 4) + 100
        return self.tiling.once + Cost(0, (Traffic("code", 4 * instructions),))

    @property
    def method(self) -> Method:
        return self.tiling.method

    @property
    def label(self) -> str:
        return self.tiling.label

    @property
    def panels_in_group(self) -> int:
        return ceil_div(self.problem.channels, self.tiling.vectors * self.method.lanes)

    @property
    def tiles_across(self) -> int:
        return ceil_div(self.problem.layout.width or self.problem.pixels, self.tiling.rows)

    @property
    def panel_count(self) -> int:
        return self.panels_in_group * self.problem.layout.groups

    @property
    def scratch_bytes(self) -> int:
        """Room for the sums of a block between passes."""
        return 16 * self.tiling.rows * self.tiling.vectors * self.tiling.block * (self.tiling.passes > 1)

    @property
    def overread_bytes(self) -> int:
        return STEP_BYTES if self.problem.layout.depth % self.method.step or self.tiling.scheduled else 0

    @cached_property
    def one_pass(self) -> tuple[InputLayout, int]:
        """What one pass reads, and the elements from it to the next."""
        layout, passes = self.problem.layout, self.tiling.passes
        if passes > 1 and layout.loops:
            return replace(layout, loops=layout.loops[1:]), layout.loops[0][1]
        return replace(layout, depth=layout.depth // passes), layout.depth // passes

    @property
    def steps(self) -> list[tuple[int, int, int]]:
        """The steps along one run, as (multiplies into each register of sums, count, inputs)."""
        method, depth = self.method, self.one_pass[0].depth
        if method.chain:
            return [(pairs, count, 2 * pairs) for pairs, count in smull_steps(depth)]
        whole, rest = divmod(depth, method.step)
        steps = [(method.step // method.unit, whole, method.step), (ceil_div(rest, method.unit), 1, rest)]
        return [step for step in steps if step[0] and step[1]]

    @property
    def unrolled(self) -> bool:
        multiplies = self.one_pass[0].runs * sum(units * count for units, count, _ in self.steps)
        return multiplies * self.tiling.rows * self.tiling.vectors <= UNROLLED_MULTIPLIES

    def step_elements(self, vectors: int, units: int) -> int:
        """The packed weights that a step takes, with its shuffle."""
        inputs = units * self.method.unit
        return inputs * (vectors * self.method.lanes + (self.method.balanced and inputs == self.method.step))

    def statements(self, panel: Panel, units: int) -> Iterator[Statement]:
        method, rows = self.method, self.tiling.rows
        statements = step(method, rows, panel.vectors, units, self.target)
        if units * method.unit < method.step or not self.target.tuning.gains_by_prefetching:
            return statements
        nbytes = self.step_elements(panel.vectors, units) * method.itemsize
        asked = list(prefetches(nbytes, 0 if self.unrolled else rows))
        return interleaved(statements, asked) if method.split_loads else chain(asked, statements)

    @cached_property
    def panels(self) -> list[Panel]:
        width = self.tiling.vectors * self.method.lanes
        full, rest = divmod(self.problem.channels, width)
        return [self._panel(channels) for channels in [width] * (full > 0) + [rest] * (rest > 0)]

    def _panel(self, channels: int) -> Panel:
        method, epilogue, rows = self.method, self.epilogue, self.tiling.rows
        vectors, units = ceil_div(channels, method.lanes), ceil_div(channels, epilogue.channels)
        columns = [range(first, min(first + epilogue.paired, units)) for first in range(0, units, epilogue.paired)]
        pieces = [
            Piece(
                sums=tuple(f"c{row}_{min(unit * epilogue.granule + i, vectors - 1)}" for i in range(epilogue.granule)),
                record=unit,
                pointer="o",
                offset=row * self.output_step + unit * epilogue.channels,
                channels=min(epilogue.channels, channels - unit * epilogue.channels),
                pixel=row,
            )
            for column in columns
            for row in range(rows)
            for unit in column
        ]
        run_elements = sum(count * self.step_elements(vectors, units) for units, count, _ in self.steps)
        loop = schedule(method, rows, vectors, self.target.tuning.pairs_loads) if self.tiling.scheduled else None
        pass_bytes = self.one_pass[0].runs * run_elements * method.itemsize
        places = register_places(method, rows, vectors, self.target)
        return Panel(
            channels, vectors, units * epilogue.record_bytes, pass_bytes, loop, epilogue.stores(pieces), places
        )

    @cached_property
    def packed(self) -> Packed:
        return self._joined(list(self._packed_panels()))

    def blob(self, sketch: bool) -> Tensor:
        """Return the packed weights. Bytes are slow to pack, so a sketch gets others of about their size."""
        if not sketch or self.method.itemsize > 1 or self.panel_count <= 2:
            return self.packed.blob
        first = self._joined([next(self._packed_panels())])
        panels = len(self.weights) / min(self.problem.channels, self.tiling.vectors * self.method.lanes)
        return packed_weights(np.resize(self.weights.astype(np.uint8), round(panels * first.blob.info.size)))

    def _packed_panels(self) -> Iterator[tuple[Array, Array, Array]]:
        """Yield each panel's records, dense weights and outliers."""
        offsets = np.arange(self.problem.layout.depth)
        for count, stride in reversed(self.problem.layout.loops):
            offsets = (stride * np.arange(count)[:, None] + offsets).ravel()
        width = self.tiling.vectors * self.method.lanes
        for base in range(0, len(self.weights), self.problem.channels):
            group = self.weights[base : base + self.problem.channels]
            for first in range(0, len(group), width):
                panel = group[first : first + width]
                will_read(panel.nbytes)
                starts = base + first + np.arange(0, len(panel), self.epilogue.channels)
                yield self.epilogue.records(self.bias, starts), *self._packed_weights(panel, offsets)

    def _packed_weights(self, panel: Array, offsets: Array) -> tuple[Array, Array]:
        """Return a panel's dense weights and its outliers. `offsets` say where each weight's data lies."""
        method, order = self.method, input_order(panel, self.method)
        vectors = ceil_div(len(panel), method.lanes)
        if method.itemsize > 1:
            return pack_panel(panel, vectors, method, order), panel[:0]
        panel, offsets = shuffled(panel, order), shuffled(offsets.reshape(1, *order.shape), order).ravel()
        kept = dense_part(panel, method)
        return pack_panel(kept, vectors, method, order), pack_outliers(panel - kept, vectors, offsets)

    def _joined(self, parts: list[tuple[Array, Array, Array]]) -> Packed:
        has_outliers = any(len(outliers) for _, _, outliers in parts)
        sizes = [records.size + 16 * has_outliers + round_up(dense.size, 16) for records, dense, _ in parts]
        chunks, table = [], sum(sizes)
        for records, dense, outliers in parts:
            where = np.array([table, len(outliers), 0, 0] * has_outliers, np.uint32).view(np.uint8)
            chunks += [records.ravel(), where, dense, np.zeros(-dense.size % 16, np.uint8)]
            table += outliers.size
        chunks += [outliers.ravel() for _, _, outliers in parts if has_outliers]
        # A scheduled loop loads the first weights of a round that never comes.
        chunks += [np.zeros(16 * MOST_WEIGHTS_AHEAD * self.tiling.scheduled, np.uint8)]
        blob = packed_weights(np.concatenate(chunks))
        return Packed(blob, sizes[0], sum(sizes[: self.panels_in_group]), has_outliers)


_OUTLIER_RATES: dict[object, float] = {}  # a layer is looked at for each way to fuse it, and for each target


def _outlier_rate(weights: Array, method: Method) -> float:
    """Estimate the share of the weights that the dense loop cannot take."""
    if method.itemsize > 1:
        return 0
    sample = weights[: SAMPLED_PANELS * USUAL_PANEL]
    key = hashlib.sha256(sample.tobytes()).digest(), sample.shape, method
    if key not in _OUTLIER_RATES:
        panels = np.split(sample, range(USUAL_PANEL, len(sample), USUAL_PANEL))
        sample = np.concatenate([shuffled(panel, input_order(panel, method)) for panel in panels])
        _OUTLIER_RATES[key] = round(float((dense_part(sample, method) != sample).mean()), 5)
    return _OUTLIER_RATES[key]
