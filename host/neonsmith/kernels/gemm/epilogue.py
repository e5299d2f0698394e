"""What happens to sums while they are still in registers: bias, requantisation, bounds, and the layers fused in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from neonsmith.cost import Tuning, issue_cycles
from neonsmith.graph import Array, Node, Tensor
from neonsmith.kernels.elementwise.activation import FusedActivation, Operand, activation_after, scaling_after
from neonsmith.kernels.elementwise.quantized_add import is_byte_sum, sum_function
from neonsmith.kernels.elementwise.vectors import HEADERS
from neonsmith.kernels.family import Lowering
from neonsmith.kernels.gemm.operands import as_bytes, largest_sums, signed_offset, signed_type
from neonsmith.kernels.gemm.rescale import Rescale
from neonsmith.kernels.intrinsics import source_cycles
from neonsmith.layers import Convolution2d, DepthwiseConvolution2d, ElementwiseBinary, FullyConnected
from neonsmith.layers.weighted import Weighted
from neonsmith.numerics.rounding import UNBOUNDED, Bounds, stored_bounds
from neonsmith.rendering import render, suffix
from neonsmith.target import Target


@dataclass(frozen=True)
class Piece:
    """The sums of one pixel that share a record of constants, and where they go."""

    sums: tuple[str, ...]
    record: int
    pointer: str
    offset: int  # if there are no gaps between pixels
    channels: int
    pixel: int = 0


@dataclass(frozen=True)
class Store:
    """The pieces that fill one register of output."""

    pieces: tuple[Piece, ...]
    new_records: tuple[int, ...]  # those that no store before has loaded
    whole: bool  # the register goes to memory as it is


@dataclass(frozen=True)
class Epilogue:
    """8-bit values are signed here. `unsigned` says that they are stored as uint8."""

    sums: np.dtype[np.generic]
    stored: np.dtype[np.generic]
    bounds: Bounds = UNBOUNDED  # in stored values
    rescale: Rescale | None = None
    zero: int = 0
    unsigned: bool = False
    residual: Tensor | None = None
    addition: str = ""  # the C of a function that adds the residual
    activation: FusedActivation | None = None
    adds_last: bool = False  # the residual comes after the activation
    nodes: tuple[Node, ...] = ()

    @staticmethod
    def after(node: Node, lowering: Lowering, *, may_add: bool, may_scale: bool = False) -> "Epilogue":
        """Return the epilogue of a weighted layer, with whatever follows it that it can take in."""
        epilogue = _own_epilogue(node)
        if may_scale and node.output.dtype == np.int32:
            scaling = scaling_after(node.output, lowering, "NAME_activate")
            return replace(epilogue, activation=scaling, nodes=(node, *scaling.nodes)) if scaling else epilogue
        if may_add:
            epilogue = epilogue._with_residual(lowering)
        if node.output.dtype.kind == "f" and (
            activation := activation_after(epilogue.output, lowering, "NAME_activate")
        ):
            epilogue = replace(epilogue, activation=activation, nodes=(*epilogue.nodes, *activation.nodes))
            if may_add and not epilogue.residual:
                epilogue = epilogue._with_residual(lowering)
        return epilogue

    def _with_residual(self, lowering: Lowering) -> "Epilogue":
        follower = lowering.follower(self.output)
        if not follower or not (residual := _residual(follower, self.output)):
            return self
        addition, nodes = _addition(follower, residual, lowering.target), (*self.nodes, follower)
        return replace(self, residual=residual, addition=addition, adds_last=bool(self.activation), nodes=nodes)

    def __str__(self) -> str:
        """Its part in the description of a problem."""
        return f"to {self.suffix}" + " add" * bool(self.residual) + " activate" * bool(self.activation)

    @property
    def headers(self) -> tuple[str, ...]:
        return HEADERS if self.residual or self.activation else ()

    @property
    def output(self) -> Tensor:
        return self.nodes[-1].output

    @property
    def operands(self) -> tuple[Operand, ...]:
        return self.activation.operands if self.activation else ()

    @property
    def suffix(self) -> str:
        return suffix(self.stored)

    @property
    def sums_suffix(self) -> str:
        return suffix(self.sums)

    @property
    def granule(self) -> int:
        """The registers of sums in a piece."""
        return 2 if self.rescale else 1

    @property
    def channels(self) -> int:
        """The channels in a piece."""
        return self.granule * 16 // self.sums.itemsize

    @property
    def paired(self) -> int:
        """The pieces in a store."""
        return 16 // (self.channels * self.stored.itemsize)

    @property
    def limits(self) -> tuple[float | None, float | None]:
        """The bounds, as far as saturation does not already keep them."""
        least, most = (
            UNBOUNDED if not self.rescale else (np.iinfo(self.stored.name).min, np.iinfo(self.stored.name).max)
        )
        return _binding(self.bounds, least, most)

    def cycles(self, tuning: Tuning) -> float:
        """Return the cycles in which a register of sums is finished and stored."""
        clamps, stores = sum(limit is not None for limit in self.limits), 1 / (self.granule * self.paired)
        fused = source_cycles(self.activation.source, tuning) if self.activation else 0
        fused += len(self.operands) * tuning.load_cycles * tuning.in_order
        fused += stores * (source_cycles(self.addition, tuning) + tuning.load_cycles) if self.addition else 0
        if not self.rescale:
            return issue_cycles(tuning, multiplies=clamps, stores=1) + fused
        columns, floats = self.rescale.columns, {"float": 3, "double": 8}.get(self.rescale.multiply, 0)
        shifts = ("raise" in columns) + ("shift" in columns) + ("late" in columns) / 2 + bool(self.rescale.ties)
        narrowing = (1 + self.rescale.saturates + (self.paired == 2)) / 2
        narrowing += 0.25 if self.zero == -128 else 0.5 * bool(self.zero)
        others = shifts + narrowing + clamps * stores
        return issue_cycles(tuning, half_rate=1, multiplies=floats, vector=others, stores=stores) + fused

    @cached_property
    def fields(self) -> list[tuple[str, str, int]]:
        """The registers of a record after its bias, as (name, suffix of its type, offset in bytes)."""
        registers = [
            (f"{name}{index}", suffix(values.dtype))
            for name, values in self._columns.items()
            for index in range(self.channels * values.itemsize // 16)
        ]
        return [(*register, 16 * (self.granule + index)) for index, register in enumerate(registers)]

    @property
    def record_bytes(self) -> int:
        return 16 * (self.granule + len(self.fields))

    def records(self, bias: Array, starts: Array) -> Array:
        """Return a row of bytes for each piece that starts at one of these channels."""
        chosen = np.minimum(starts[:, None] + np.arange(self.channels), len(bias) - 1)
        columns = [bias[chosen].astype(self.sums), *(values[chosen % len(values)] for values in self._columns.values())]
        return np.hstack([as_bytes(column) for column in columns])

    def stores(self, pieces: Sequence[Piece]) -> list[Store]:
        stores, loaded = [], set[int]()
        for first in range(0, len(pieces), self.paired):
            group = tuple(pieces[first : first + self.paired])
            wanted = [
                (group[0].pointer, group[0].offset + i * self.channels, self.channels) for i in range(self.paired)
            ]
            whole = [(piece.pointer, piece.offset, piece.channels) for piece in group] == wanted
            stores.append(Store(group, tuple(sorted({piece.record for piece in group} - loaded)), whole))
            loaded.update(piece.record for piece in group)
        return stores

    @property
    def _columns(self) -> dict[str, Array]:
        if self.rescale:
            return self.rescale.columns
        constants = self.activation.constants if self.activation else ()
        return {f"operand{index}_": values for index, values in enumerate(constants)}


def _binding(bounds: Bounds, least: float, most: float) -> tuple[float | None, float | None]:
    return bounds[0] if bounds[0] > least else None, bounds[1] if bounds[1] < most else None


def _own_epilogue(node: Node) -> Epilogue:
    layer, output = node.layer, node.output
    assert isinstance(layer, Weighted)
    if not output.quantization:
        return Epilogue(output.dtype, output.dtype, layer.bounds, nodes=(node,))
    offset = signed_offset(output)
    least, most = (bound - offset for bound in stored_bounds(layer.bounds, output.info))
    zero = output.zero_point - offset
    scales = layer.scales(node.inputs[0], node.inputs[1], output.info)
    rescale = Rescale.choose(scales, layer.sum_rounding, least < zero, 8 * output.dtype.itemsize)
    if "shift" in rescale.columns and output.dtype.itemsize == 1 and _has_constant_filters(node):
        rescale = replace(rescale, saturates=bool((largest_sums(node) * scales).max() > 2**15 - 2))
    return Epilogue(np.dtype(np.int32), signed_type(output), (least, most), rescale, zero, bool(offset), nodes=(node,))


def _has_constant_filters(node: Node) -> bool:
    is_filtering = isinstance(node.layer, Convolution2d | DepthwiseConvolution2d | FullyConnected)
    return is_filtering and all(tensor.is_constant for tensor in node.inputs[1:])


def _residual(follower: Node, result: Tensor) -> Tensor | None:
    """Return what a node adds to a result, if it is a plain addition of equal shapes."""
    if not isinstance(follower.layer, ElementwiseBinary) or follower.layer.operation != "add":
        return None
    others = [tensor for tensor in follower.inputs if tensor is not result]
    fits = len(others) == 1 and others[0].shape == result.shape and (result.dtype.kind == "f" or is_byte_sum(follower))
    return others[0] if fits and not (others[0].is_constant and others[0].info.size == 1) else None


def _addition(node: Node, residual: Tensor, target: Target) -> str:
    """Return C for NAME_add(result, residual). An 8-bit result comes signed, and the sum goes as it is stored."""
    assert isinstance(node.layer, ElementwiseBinary)
    swapped, unsigned = node.inputs[0] is residual, residual.dtype.kind == "u"
    flips = (unsigned and not swapped, unsigned and swapped, False)
    return render(
        "gemm/addition.c.j2",
        byte_sum=is_byte_sum(node) and sum_function(node, "NAME_sum", target, flips),
        swapped=swapped,
        suffix=suffix(signed_type(residual)),
        limits=_binding(node.layer.bounds, *UNBOUNDED),
    )
