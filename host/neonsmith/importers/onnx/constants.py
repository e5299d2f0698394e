"""ONNX's element types, and the data of its constants, which may lie in files beside the model."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from neonsmith.alignment import ceil_div
from neonsmith.errors import ModelError, require
from neonsmith.graph import Array, Tensor
from neonsmith.graph.tensor import DTYPES
from neonsmith.importers import limits
from neonsmith.importers.blocks import Blocks
from neonsmith.importers.onnx.nodes import text
from neonsmith.spill import Spill

_NAMES = {code: name.lower() for name, code in TensorProto.DataType.items()} | {TensorProto.FLOAT: "float32"}
_FLOATS = ("float16", "bfloat16", "double")  # all computed in float32
_PACKED_BITS = {"int4": 4, "uint4": 4, "int2": 2, "uint2": 2}
_RECODED = {kind: f"{kind[:-1]}8" for kind in _PACKED_BITS} | {"uint16": "int16"}


def type_name(code: int) -> str:
    return _NAMES.get(code, f"number {code}")


def computed_type(code: int) -> np.dtype[Any]:
    """Return the type in which values of an ONNX type are computed."""
    name = type_name(code)
    require(name in DTYPES or name in _FLOATS, f"the type {name} is not one of {', '.join(DTYPES)}")
    return np.dtype("float32" if name in _FLOATS else name)


def boundary_type(code: int, subject: str) -> np.dtype[Any]:
    """Return the type of an input or an output, which must be the very one that the model declares."""
    name = type_name(code)
    require(name in DTYPES, f"{subject} has the type {name}, which is not one of {', '.join(DTYPES)}")
    return np.dtype(name)


class Constants:
    """Decodes the constants of one model."""

    def __init__(self, model_path: Path, files_read: set[Path], spill: Spill) -> None:
        # Tensors of types that layers lack. Integers of 2 or 4 bits take a byte each, and uint16 is int16, less 32,768.
        self.recoded: set[Tensor] = set()
        # Dequantised matrices as they were stored, by the axis that their blocks run along.
        self.blocks: dict[tuple[Tensor, int], Blocks] = {}
        self._folder = model_path.parent
        # In a download cache the model and its data are both links, into one other folder.
        self._allowed = {self._folder.resolve(), model_path.resolve().parent}
        self.widened_bytes = 0
        self._external_bytes = 0
        self._files_read, self._spill = files_read, spill

    def tensor(self, proto: TensorProto | SparseTensorProto) -> Tensor:
        stored = proto if isinstance(proto, TensorProto) else proto.values
        name = text(stored.name) or "constant"
        try:
            array = self._dense(proto) if isinstance(proto, TensorProto) else self._sparse(proto)
        except ModelError as error:
            raise ModelError(f"in the constant {name!r}: {error}") from None
        except (IndexError, TypeError, ValueError) as error:
            raise ModelError(f"the data of the constant {name!r} does not fit its type and shape ({error})") from error
        tensor = Tensor.constant(self._spill.hold(array), name=name)
        if type_name(stored.data_type) in _RECODED:
            self.recoded.add(tensor)
        if stored.data_type in (TensorProto.FLOAT16, TensorProto.BFLOAT16):
            self.widened_bytes += array.nbytes // 2
        return tensor

    def _dense(self, proto: TensorProto) -> Array:
        kind, shape = type_name(proto.data_type), tuple(proto.dims)
        bits = _PACKED_BITS.get(kind)
        dtype = np.dtype(_RECODED[kind]) if kind in _RECODED else computed_type(proto.data_type)
        require(min(shape, default=0) >= 0, f"the shape {list(shape)} has a negative size")
        limits.check_tensor(text(proto.name), shape, dtype.itemsize)
        if proto.data_location != TensorProto.EXTERNAL:
            array = numpy_helper.to_array(proto)
        elif bits:
            data = self._external(proto, ceil_div(math.prod(shape) * bits, 8)).tobytes()
            array = numpy_helper.to_array(TensorProto(dims=shape, data_type=proto.data_type, raw_data=data))
        else:
            stored = helper.tensor_dtype_to_np_dtype(proto.data_type)
            array = self._external(proto, math.prod(shape) * stored.itemsize).view(stored).reshape(shape)
        if kind == "uint16":
            return np.asarray(array ^ 0x8000).view(dtype)
        if dtype == np.bool:
            return np.asarray(array.view(np.uint8) != 0)
        with np.errstate(all="ignore"):
            if array.dtype == dtype or not array.ndim:
                return array.astype(dtype, copy=False)
            return self._spill.make(array.shape, dtype, array.__getitem__)

    def _sparse(self, proto: SparseTensorProto) -> Array:
        values, indices, shape = self._dense(proto.values), self._dense(proto.indices), tuple(proto.dims)
        limits.check_tensor(text(proto.values.name), shape, values.itemsize)
        dense = np.zeros(shape, values.dtype)
        dense.reshape(-1)[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)] = values
        return dense

    def _external(self, proto: TensorProto, nbytes: int) -> Array:
        entries = {entry.key: text(entry.value) for entry in proto.external_data}
        location, offset = entries.get("location", ""), int(entries.get("offset", 0))
        require(int(entries.get("length", 0)) in (0, nbytes), f"its external data must have {nbytes:,} bytes")
        self._external_bytes += nbytes
        limits.check_file(self._external_bytes)
        try:
            path = (self._folder / location).resolve()
            inside = not Path(location).is_absolute() and any(map(path.is_relative_to, self._allowed))
            require(inside, f"its external data {location!r} lies outside the model's folder. Move it there")
            require(path.is_file(), f"its external data {location!r} is missing. Put that file beside the model")
            whole = 0 <= offset <= path.stat().st_size - nbytes
            require(whole, f"its external data {location!r} is cut short. Copy that file again")
            self._files_read.add(path)
            return np.fromfile(path, np.uint8, nbytes, offset=offset)
        except (OSError, RuntimeError) as error:  # before Python 3.13, a loop of links is a RuntimeError
            raise ModelError(f"its external data {location!r} cannot be read ({error})") from None
