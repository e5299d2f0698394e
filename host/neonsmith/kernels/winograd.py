"""3x3 convolution by Winograd's minimal filtering: F(2x2, 3x3) saves 5 multiplies of 9, and F(4x4, 3x3) 3 of 4.

For 8-bit data both are exact. The filter transform is scaled along each axis so that it stays whole, the products are
of 16-bit values, and the sums come out exactly 4 or 576 times too large, modulo 2^32.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from neonsmith.alignment import LINE_BYTES, ceil_div, odd_lines, round_up
from neonsmith.cost import Cost, Traffic, issue_cycles, planned_cycles
from neonsmith.graph import Array, Tensor
from neonsmith.kernels.convolution.image import Image, bands
from neonsmith.kernels.family import cheapest_first
from neonsmith.kernels.gemm.epilogue import Epilogue, Piece, Store
from neonsmith.kernels.gemm.product import Gemm
from neonsmith.kernels.gemm.tiling import InputLayout
from neonsmith.numerics.halves import as_exact_halves
from neonsmith.rendering import suffix
from neonsmith.spill import slabs
from neonsmith.target import Target
from neonsmith.workload import Recipe, packed_weights


def _filter_transform(*points: float) -> Array:
    """Evaluate a filter at each point and at infinity, with the divisors of interpolation folded in."""
    rows = [p ** np.arange(3.0) / math.prod(p - other for other in points if other != p) for p in points]
    return np.vstack([*rows, [0, 0, 1]])


# By the side of a tile. kernels_c/winograd.h has the transforms of the data and of the sums, for the same points.
WHOLE_FILTER_TRANSFORMS = {
    2: np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]),
    4: np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 6]]),
}
FLOAT_FILTER_TRANSFORMS = {
    2: WHOLE_FILTER_TRANSFORMS[2] / 2,
    4: _filter_transform(0, 0.5**0.5, -(0.5**0.5), 2**0.5, -(2**0.5)),
}
TRANSFORMED_ONES = {2: (0, 2, 0, 0), 4: (0, -6, 0, 0, 0, 0)}  # what the integers' data transform makes of ones
EXACT_SUMS = {2: 2**29, 4: 2**25}  # the bits that the powers of two in 4 and 576 leave
TRANSFORM_OPERATIONS = {2: (4, 4), 4: (17, 13)}  # along one axis, on the way in and on the way out

# The transforms magnify the rounding of half-precision sums, by about 1.7 and 5 times.
LONGEST_HALF_SUMS = {2: 768, 4: 16}
MOST_HALF_CHANNELS = {2: 768 * 16, 4: 256}
# They also enlarge the data, which could overflow, and shrink the filters. Moving this factor across undoes both.
HALF_HEADROOM = {2: 4, 4: 16}


@dataclass(frozen=True)
class Winograd:
    """Computes up to `band` rows of output in a call. `gemm` is the product of any one point of the tiles."""

    image: Image
    epilogue: Epilogue
    rows_at_once: int  # the side of a tile of output
    band: int
    gemm: Gemm

    template = "winograd/winograd.j2"
    overread_bytes = 0
    AHEAD_BYTES = 2 * LINE_BYTES  # of each of the transforms' many streams

    @staticmethod
    def candidates(image: Image, epilogue: Epilogue, target: Target) -> Iterator["Winograd"]:
        rankings = []
        widest = max(image.channels, len(image.operands.bias)) * epilogue.sums.itemsize
        for side in (side for side in (2, 4) if _serves(side, image, target)):
            row_bytes = ceil_div(image.horizontal.count, side) * (side + 2) ** 2 * widest
            for tile_rows in bands(ceil_div(image.vertical.count, side), row_bytes):
                rankings.append(_in_bands_of(tile_rows, side, image, epilogue, target))
        return cheapest_first(*rankings)

    @property
    def key(self) -> str:
        return f"winograd{self.rows_at_once} band={self.band} {self.gemm.key}"

    @property
    def label(self) -> str:
        return f"winograd{self.rows_at_once}x{self.rows_at_once}_{self.gemm.label}"

    @property
    def is_exact(self) -> bool:
        return not self.gemm.method.is_float

    @property
    def headroom(self) -> int:
        """The data is divided by this, and the filters are multiplied."""
        return HALF_HEADROOM[self.rows_at_once] if self.image.operands.data == np.float16 else 1

    @property
    def prefetches(self) -> bool:
        return self.gemm.target.tuning.gains_by_prefetching

    @property
    def points(self) -> int:
        """Along one side of a tile."""
        return self.rows_at_once + 2

    @property
    def across(self) -> int:
        return ceil_div(self.image.horizontal.count, self.rows_at_once)

    @property
    def tiles(self) -> int:
        return self.gemm.problem.pixels

    @property
    def outputs(self) -> int:
        return len(self.image.operands.bias)

    @property
    def lanes(self) -> int:
        """In a register of transformed data."""
        return 16 // self.gemm.method.itemsize

    @property
    def registers(self) -> int:
        """For the channels of one pixel."""
        return ceil_div(self.image.channels, self.lanes)

    @property
    def registers_at_once(self) -> int:
        """Of each point, in the data's transform: a whole line, if that leaves a few registers to work in."""
        return min(LINE_BYTES // 16, (self.gemm.target.vector_registers - 6) // self.points)

    @property
    def splits_by_panels(self) -> bool:
        """Tell whether threads share out the weights, at the price that each transforms all the data."""
        whole_pieces = self.gemm.panels[0].channels % self.epilogue.channels == 0
        all_tiles = self.across * ceil_div(self.image.vertical.count, self.rows_at_once)
        return whole_pieces and self.outputs >= 4 * all_tiles and self.gemm.panel_count >= 4

    @property
    def strip_width(self) -> int:
        """The strip is one row of tiles with its padding, transformed down its columns."""
        window = self.image.horizontal
        return max(self.across * self.rows_at_once + 2, window.before + window.size)

    @property
    def strip_row_bytes(self) -> int:
        return odd_lines(self.strip_width * self.image.channels * self.gemm.method.itemsize + 16)

    @property
    def margins(self) -> list[int]:
        return [self.image.operands.zero * one for one in TRANSFORMED_ONES[self.rows_at_once]]

    @property
    def slot_bytes(self) -> int:
        data, sums = 16 * self.registers, self.gemm.output_step * self.epilogue.sums.itemsize
        return odd_lines(self.tiles * max(data, sums))

    @property
    def scratch(self) -> dict[str, int]:
        """The offsets of the parts of the scratch, and at "end" its size."""
        sizes = {
            "product": self.gemm.scratch_bytes,
            "strip": self.points * self.strip_row_bytes,
            "slots": (self.points**2 + 1) * self.slot_bytes + self.gemm.overread_bytes,
            "padding": self.image.row_bytes,  # last, as it grows if the input has gaps
        }
        return dict(zip([*sizes, "end"], accumulate(map(round_up, sizes.values()), initial=0), strict=True))

    @property
    def scratch_bytes(self) -> int:
        return self.scratch["end"]

    @cached_property
    def records(self) -> Array:
        starts = np.arange(0, self.outputs, self.epilogue.channels)
        return _in_whole_lines(self.epilogue.records(self.image.operands.bias, starts).ravel())

    @cached_property
    def blob(self) -> Tensor:
        """The epilogue's records, and then the packed weights of each point."""
        taps, transform = self._packed_taps(), np.kron(self._filter_transform, self._filter_transform)
        blob = np.empty(self.records.size + len(transform) * taps[0].nbytes, np.uint8)
        blob[: self.records.size] = self.records
        points = blob[self.records.size :].view(taps.dtype).reshape(len(transform), -1)
        for columns in slabs(points.T.shape):
            points[:, columns] = transform @ taps[:, columns].astype(np.float64)
        return packed_weights(blob)

    def recipe(self) -> Recipe | None:
        """The records and the taps, for the board to transform. Integers go as bytes, counted from the lowest."""
        stored = taps = self._packed_taps()
        offset = int(taps.min()) if self.is_exact else 0
        if self.is_exact:
            if int(taps.max()) - offset > np.iinfo(np.uint8).max:
                return None
            stored = (taps - offset).astype(np.uint8)
        elif taps.dtype == np.float32 and (halves := as_exact_halves(taps)) is not None:
            stored = halves
        rows = ", ".join("{" + ", ".join(f"{x:.9g}" for x in row) + "}" for row in self._filter_transform)
        return Recipe(
            np.concatenate([self.records, stored.ravel().view(np.uint8)]),
            f"transform_filters_{suffix(stored.dtype)}_to_{suffix(taps.dtype)}",
            f"&(filter_transform){{{self.records.size}, {taps.shape[1]}, {self.points}, {offset}, {{{rows}}}}}",
        )

    @property
    def _filter_transform(self) -> Array:
        """Along one axis."""
        transforms = WHOLE_FILTER_TRANSFORMS if self.is_exact else FLOAT_FILTER_TRANSFORMS
        return np.asarray(math.sqrt(self.headroom) * transforms[self.rows_at_once])

    def _packed_taps(self) -> Array:
        """Return each tap's weights as a product's. Packing only moves them and adds zeros, so points mix these."""
        weights = self.image.operands.weights
        padding = [(0, self.gemm.output_step - self.outputs), (0, 0)]
        taps = (np.pad(weights[:, y, x], padding)[:, None] for y in range(3) for x in range(3))
        packed = [_in_whole_lines(replace(self.gemm, weights=tap).packed.blob.value) for tap in taps]
        return np.stack(packed).view(weights.dtype)

    @property
    def point_bytes(self) -> int:
        return (self.blob.info.size - self.records.size) // self.points**2

    def stores(self, row: int, width: int, channels: int) -> list[Store]:
        """Return the stores of one row of a tile, for one piece of channels."""
        step, registers = self.outputs, range(self.epilogue.granule)
        sums = (tuple(f"y{i}[{row}][{x}]" for i in registers) for x in range(width))
        return self.epilogue.stores([Piece(each, 0, "o", x * step, channels, x) for x, each in enumerate(sums)])

    @cached_property
    def cycles(self) -> float:
        """For one image."""
        return planned_cycles(self.cost, self.gemm.target.tuning)

    @property
    def cost(self) -> Cost:
        """Of one image."""
        bands = ceil_div(self.image.vertical.count, self.rows_at_once) * self.across / self.tiles
        inward, products = self._inward_cost(), self._products_cost()
        # A slot waits for its product, and its sums for their transform, while a share of the weights passes.
        held, weights = inward.footprint, products.first_touch("weights")
        sums = self.points**2 * self.tiles * self.gemm.output_step * self.epilogue.sums.itemsize
        data, early = inward.first_touch("scratch"), float(self.prefetches)
        first = next(part.prefetched for part in self.gemm.once.traffic if part.kind == "input")
        slots = [
            Traffic("scratch", nbytes / 3, max(held, sums) + share * weights, prefetched)
            for nbytes, prefetched in ((data, first), (sums, early))
            for share in (1 / 6, 1 / 2, 5 / 6)
        ]
        growth = Traffic("scratch", max(0, sums - data))
        band = inward + products + self._outward_cost(sums) + Cost(0, (growth, *slots))
        whole = band.repeated(bands, overlap=self.image.overlap_bytes)
        return replace(whole, repeated_issue=0.75 * bands * inward.issue * self.splits_by_panels)

    def _inward_cost(self) -> Cost:
        """Each row of tiles goes down its columns into the strip, and along that into the slots."""
        tuning, points, early = self.gemm.target.tuning, self.points, float(self.prefetches)
        work = {"vector" if self.is_exact else "multiplies": TRANSFORM_OPERATIONS[self.rows_at_once][0]}
        each = issue_cycles(tuning, **work, loads=points, stores=points, scalar=4 + early * points / 2)
        lines, strip = self.across * self.registers, points * self.strip_row_bytes
        rows = Traffic("input", min(points, self.image.vertical.size) * self.image.row_bytes, None, early)
        down = Cost(self.rows_at_once * lines * each, (rows, Traffic("output", strip, None, early)))
        slots = Traffic("output", 16 * points**2 * lines, None, early)
        along = Cost(points * lines * each, (Traffic("input", strip), slots))
        band = down.feeding(along).repeated(self.tiles / self.across, overlap=self.image.overlap_bytes)
        return band.feeding(Cost())

    def _products_cost(self) -> Cost:
        """Each point has weights of its own, and writes over the data of the point before."""
        once, count, traffic = self.gemm.once, self.points**2, []
        for part in once.traffic:
            if part.kind in ("code", "scratch") and part.distance is None:
                traffic.append(part)
            elif part.kind == "weights":
                traffic.append(part._replace(nbytes=count * part.nbytes))
            elif part.kind == "output" or part.distance is not None:
                traffic.append(
                    Traffic("scratch", count * part.nbytes, part.distance or once.footprint, part.prefetched)
                )
        return Cost(count * once.issue, tuple(traffic))

    def _outward_cost(self, sums_bytes: int) -> Cost:
        tuning, side, points = self.gemm.target.tuning, self.rows_at_once, self.points
        operations = (side + points) * TRANSFORM_OPERATIONS[side][1] + side**2 * (1 + self.is_exact)
        work = {"vector" if self.is_exact else "multiplies": operations}
        each = issue_cycles(tuning, **work, loads=points**2, scalar=20 + self.prefetches * points**2 / 2)
        each += side**2 * self.epilogue.cycles(tuning)
        share = self.image.horizontal.count / (self.across * side)  # of the tiles' columns, inside the image
        written = share * self.tiles * side**2 * self.outputs * self.epilogue.stored.itemsize
        return Cost(each * sums_bytes / points**2 / 16, (Traffic("output", written, None, float(self.prefetches)),))


def _in_whole_lines(data: Array) -> Array:
    return np.pad(data, (0, -data.size % LINE_BYTES))


def _serves(side: int, image: Image, target: Target) -> bool:
    """Tell whether tiles of this side give a layer's exact integers, or floats within their stated error."""
    data, weights = image.operands.data, image.operands.weights
    plain = all((w.kernel, w.stride, w.dilation) == (3, 1, 1) for w in (image.vertical, image.horizontal))
    if not plain or weights.shape[3] != image.channels or image.channels < 8:
        return False
    if data == np.float16:
        sizes, half = np.abs(weights.astype(np.float32)), np.finfo(np.float16)
        fits = half.smallest_normal <= sizes.mean() and 9 * HALF_HEADROOM[side] * sizes.max() < half.max
        return bool(fits) and image.channels <= MOST_HALF_CHANNELS[side]
    if data == np.int8 and "dotprod" not in target.features:
        filters = np.abs(weights).sum((1, 2), np.int64)
        stay_short = side == 2 or 16 * filters.max() < 2**15  # only the points 1 and -1 can pass 16 bits
        return bool(stay_short and 128 * filters.sum(1).max() < EXACT_SUMS[side])
    return bool(data == np.float32)


def _in_bands_of(tile_rows: int, side: int, image: Image, epilogue: Epilogue, target: Target) -> Iterator[Winograd]:
    """The product is planned for weights of zero, as only the plan that is selected transforms the real ones."""
    dtype, outputs = image.operands.weights.dtype, round_up(len(image.operands.bias), epilogue.channels)
    tiles = tile_rows * ceil_div(image.horizontal.count, side)
    products = Gemm.candidates(
        np.zeros((outputs, image.channels), dtype),
        np.zeros(outputs, epilogue.sums),
        dtype,
        InputLayout(step=round_up(image.channels, 16 // dtype.itemsize), depth=image.channels),
        Epilogue(epilogue.sums, epilogue.sums),
        target,
        pixels=tiles,
        fewest_pixels=tiles,
        calls=(side + 2) ** 2 * ceil_div(image.vertical.count, side) / tile_rows,
        longest_half_sum=LONGEST_HALF_SUMS[side],
    )
    return (Winograd(image, epilogue, side, tile_rows * side, gemm) for gemm in products)
