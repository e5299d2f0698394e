"""Turns the flatbuffer of a .tflite file into plain values. Its job ends where operators get a meaning."""

import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import flatbuffers
import numpy as np
import tflite
from flatbuffers.number_types import Int32Flags

from neonsmith.errors import ModelError, require
from neonsmith.graph import Array, Quantization, Shape, Tensor
from neonsmith.importers import limits
from neonsmith.importers.blocks import Blocks
from neonsmith.importers.tflite.constants import decode, element_type
from neonsmith.spill import Spill


def names_of(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if isinstance(code, int)}


TYPES = {code: name.lower() for code, name in names_of(tflite.TensorType).items()} | {19: "int2"}
_OPERATORS = names_of(tflite.BuiltinOperator)
_OPTIONS, _MORE_OPTIONS = names_of(tflite.BuiltinOptions), names_of(tflite.BuiltinOptions2)
_EMPTY_TABLE = struct.pack("<HHi", 4, 4, 4)
_EXTERNAL_BUFFER_SLOT = 10
_BLOCKWISE = 2  # a kind of QuantizationDetails that is newer than the tflite package


@dataclass(frozen=True)
class Declaration:
    """What the file says of a tensor."""

    name: str
    type: str
    shape: Shape
    open_shape: tuple[int | None, ...]  # with None for each size that the user chooses
    quantization: Quantization | None
    is_variable: bool
    stored: Tensor | Blocks | None

    @cached_property
    def constant(self) -> Tensor | None:
        return self.stored.real() if isinstance(self.stored, Blocks) else self.stored


@dataclass(frozen=True)
class Operator:
    kind: str
    inputs: tuple[int, ...]  # -1 for one that is left out
    outputs: tuple[int, ...]
    intermediates: tuple[int, ...]
    options: Mapping[str, Any]  # by their names in the schema
    stated: frozenset[str]  # the options that differ from their defaults
    custom_options: bytes


@dataclass(frozen=True)
class Subgraph:
    index: int
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    operators: tuple[Operator, ...]


@dataclass(frozen=True)
class Signature:
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


@contextmanager
def reading() -> Iterator[None]:
    """The flatbuffers library checks no offset, so one that leads outside the file fails in one of these ways."""
    try:
        yield
    except (struct.error, ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise ModelError("the file is cut short or damaged. Copy or download it again") from error


class ModelFile:
    """Parts are read when they are first asked for."""

    def __init__(self, content: bytes, spill: Spill) -> None:
        self.content, self._spill = content, spill
        self._subgraphs: dict[int, Subgraph] = {}
        self._declarations: dict[tuple[int, int], Declaration] = {}
        self._decoded: dict[object, Array] = {}  # by buffer, which many tensors may share
        self._unpacked_bytes = 0
        with reading():
            self._root = tflite.Model.GetRootAs(content)
            version = self._root.Version()
        require(version == 3, f"it has version {version} of the TFLite schema, and neonsmith reads version 3")

    def subgraph(self, index: int) -> Subgraph:
        if index not in self._subgraphs:
            with reading():
                table = item(self._root, "Subgraphs", index)
                limits.check_layers(table.OperatorsLength() + sum(len(s.operators) for s in self._subgraphs.values()))
                operators = tuple(map(self._operator, items(table, "Operators")))
                self._subgraphs[index] = Subgraph(
                    index, _indices(table, "Inputs"), _indices(table, "Outputs"), operators
                )
        return self._subgraphs[index]

    def declaration(self, subgraph: Subgraph, index: int) -> Declaration:
        key = subgraph.index, index
        if key not in self._declarations:
            with reading():
                self._declarations[key] = self._declare(self._root.Subgraphs(subgraph.index), index)
        return self._declarations[key]

    def signatures(self) -> dict[str, Signature]:
        def tensors(table: Any, field: str) -> dict[str, int]:
            return {text(entry.Name()): entry.TensorIndex() for entry in items(table, field)}

        with reading():
            return {
                text(table.SignatureKey()): Signature(
                    table.SubgraphIndex(), tensors(table, "Inputs"), tensors(table, "Outputs")
                )
                for table in items(self._root, "SignatureDefs")
            }

    def metadata(self, name: str) -> bytes | None:
        with reading():
            found = (entry.Buffer() for entry in items(self._root, "Metadata") if text(entry.Name()) == name)
            return next((bytes(self._buffer(index)) for index in found), None)

    def _buffer(self, index: int) -> memoryview:
        table = item(self._root, "Buffers", index)
        if table.Offset() > 1:
            return self._outside(table.Offset(), table.Size())
        return memoryview(table.DataAsNumpy() if table.DataLength() else b"")

    def _outside(self, offset: int, size: int) -> memoryview:
        """Return bytes that follow the flatbuffer in the file."""
        return np.frombuffer(self.content, np.uint8, size, offset).data

    def _declare(self, subgraph: Any, index: int) -> Declaration:
        table = item(subgraph, "Tensors", index)
        name, kind = text(table.Name()), TYPES.get(table.Type(), f"number {table.Type()}")
        shape = _indices(table, "Shape")
        limits.check_tensor(name, shape, 1)
        require(min(shape, default=0) >= 0, f"the tensor {name!r} has the shape {list(shape)}")
        require(not has_slot(table, _EXTERNAL_BUFFER_SLOT), f"the tensor {name!r} is kept in another file")
        open_axes = {axis for axis, size in enumerate(_indices(table, "ShapeSignature")) if size < 0}
        open_shape = tuple(None if axis in open_axes else size for axis, size in enumerate(shape))
        data = self._buffer(table.Buffer()) if table.Buffer() else b""
        sparsity = table.Sparsity()
        is_constant = bool(len(data) or sparsity)
        try:
            # A bias's scale follows from those of the data and the weights, and files often state it wrongly.
            is_plain = not re.fullmatch(r"u?int\d+", kind) or (is_constant and kind in ("int32", "int64"))
            parameters = None if is_plain else table.Quantization()
            by_blocks = is_constant and parameters and parameters.DetailsType() == _BLOCKWISE
            quantization = None if by_blocks else _quantization(parameters, len(shape))
            stored: Tensor | Blocks | None = None
            if is_constant:
                limits.check_tensor(name, shape, element_type(kind).itemsize)
                key = table.Buffer(), kind, shape, table._tab.Pos if sparsity else None
                if key not in self._decoded:
                    self._decoded[key] = array = self._apart(decode(data, kind, shape, sparsity))
                    is_packed_again = by_blocks and kind in ("int2", "int4")
                    self._count_unpacked(array.nbytes // 2 if is_packed_again else array.nbytes)
                stored = Tensor.constant(self._decoded[key], quantization, name)
                stored = self._scaled(subgraph, stored, kind, table.Quantization().Details()) if by_blocks else stored
        except ModelError as error:
            raise ModelError(f"in the tensor {name!r}: {error}") from None
        return Declaration(name, kind, shape, open_shape, quantization, table.IsVariable(), stored)

    def _count_unpacked(self, nbytes: int) -> None:
        self._unpacked_bytes += nbytes
        limits.check_file(self._unpacked_bytes)

    def _apart(self, array: Array) -> Array:
        """Return a constant that is no view of the file's bytes, so that those can go once it is read."""
        held = self._spill.hold(array)
        return array.copy() if held is array else held

    def _scaled(self, subgraph: Any, steps: Tensor, kind: str, details: Any) -> Tensor | Blocks:
        """Return what weights mean that have a scale for each block of their rows. Another tensor holds the scales."""
        require(details is not None, "its quantisation by blocks is not described")
        scales, zero_points, size = (details.GetSlot(place, 0, Int32Flags) for place in (4, 6, 8))
        require(zero_points < 0 and not details.Offset(10), "its blocks have zero points, or span several axes")
        table = item(subgraph, "Tensors", scales)
        factors = decode(self._buffer(table.Buffer()), TYPES[table.Type()], _indices(table, "Shape"), None)
        require(factors.size * size == steps.info.size, f"{factors.size} scales do not fit its blocks of {size}")
        if steps.rank == 2 and steps.shape[1] % size == 0:
            by_rows = Tensor.constant(factors.reshape(steps.shape[0], -1))
            if blocks := Blocks.of(steps, by_rows, None, 4 if kind in ("int2", "int4") else 8, size, self._spill):
                return blocks
        limits.check_tensor(steps.name, steps.shape, 4)
        real = steps.value.reshape(-1, size) * factors.reshape(-1, 1).astype(np.float32)
        self._count_unpacked(real.nbytes)
        return Tensor.constant(real.reshape(steps.shape), name=steps.name)

    def _operator(self, table: Any) -> Operator:
        entry = item(self._root, "OperatorCodes", table.OpcodeIndex())
        code = max(entry.DeprecatedBuiltinCode(), entry._tab.GetSlot(10, 0, Int32Flags))
        kind = _OPERATORS.get(code, f"builtin operator {code}")
        custom = b""
        if kind == "CUSTOM":
            kind = text(entry.CustomCode())
            if table.LargeCustomOptionsOffset() > 1:
                custom = bytes(self._outside(table.LargeCustomOptionsOffset(), table.LargeCustomOptionsSize()))
            elif table.CustomOptionsLength():
                custom = table.CustomOptionsAsNumpy().tobytes()
        if table.BuiltinOptions2Type():
            options, stated = _options(_MORE_OPTIONS.get(table.BuiltinOptions2Type()), table.BuiltinOptions2())
        else:
            options, stated = _options(_OPTIONS.get(table.BuiltinOptionsType()), table.BuiltinOptions())
        inputs, outputs, intermediates = (_indices(table, field) for field in ("Inputs", "Outputs", "Intermediates"))
        return Operator(kind, inputs, outputs, intermediates, options, stated, custom)


def item(table: Any, field: str, index: int) -> Any:
    if not 0 <= index < getattr(table, f"{field}Length")():
        raise IndexError(f"{field} has no item {index}")
    return getattr(table, field)(index)


def items(table: Any, field: str) -> list[Any]:
    return [getattr(table, field)(index) for index in range(_length(table, field))]


def text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def has_slot(table: Any, slot: int) -> bool:
    """Tell whether a table has a field, by its place, for those that are newer than the tflite package."""
    return bool(table._tab.Offset(4 + 2 * slot))


def _length(table: Any, field: str) -> int:
    length: int = getattr(table, f"{field}Length")()
    if length > limits.LAYERS:
        raise ValueError(f"{field} has {length} items")
    return length


def _indices(table: Any, field: str) -> tuple[int, ...]:
    return tuple(getattr(table, f"{field}AsNumpy")().tolist()) if _length(table, field) else ()


def _quantization(table: Any, rank: int) -> Quantization | None:
    if table is None:
        return None
    require(not table.DetailsType(), "its quantisation is not by tensor, by channel or by blocks of a row")
    if not table.ScaleLength():
        return None
    scales, zero_points = table.ScaleAsNumpy(), table.ZeroPointAsNumpy() if table.ZeroPointLength() else 0
    if scales.tolist() == [0]:
        return None
    # A channel whose weights are all zero may have a scale of zero.
    scales = np.where(scales == 0, np.finfo(np.float32).tiny, scales)
    return Quantization(scales, zero_points, table.QuantizedDimension() if rank > 1 else 0)


def _options(kind: str | None, union: Any) -> tuple[dict[str, Any], frozenset[str]]:
    if kind in (None, "NONE") or union is None:
        return {}, frozenset()
    table = getattr(tflite, str(kind))()
    table.Init(union.Bytes, union.Pos)
    defaults, slots = _defaults(kind)
    options = _fields(table)
    stated = {name for name, value in options.items() if value != defaults[name]}
    stated |= {f"number {slot} of {kind}" for slot in range(slots, slots + 4) if has_slot(table, slot)}
    return options, frozenset(stated)


@cache
def _defaults(kind: str) -> tuple[dict[str, Any], int]:
    """Return the options of an empty table, and the number of its fields."""
    table, builder = getattr(tflite, kind)(), flatbuffers.Builder()
    table.Init(_EMPTY_TABLE, 4)
    getattr(tflite, f"{kind}Start")(builder)
    return _fields(table), len(builder.current_vtable)


def _fields(table: Any) -> dict[str, Any]:
    return {
        name: tuple(items(table, method)) if is_vector else getattr(table, method)()
        for name, method, is_vector in _accessors(table.__class__)
    }


@cache
def _accessors(kind: type) -> list[tuple[str, str, bool]]:
    """Return each field's name in the schema, its generated method, and whether it is a vector."""
    helpers = re.compile(r"_.*|Init|GetRootAs.*|.*(BufferHasIdentifier|AsNumpy|Length|IsNone)")
    return [
        (re.sub("(?<!^)(?=[A-Z])", "_", method).lower(), method, hasattr(kind, f"{method}IsNone"))
        for method in vars(kind)
        if not helpers.fullmatch(method)
    ]
