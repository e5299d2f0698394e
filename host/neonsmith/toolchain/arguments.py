"""Checks the arrays that a caller gives to a compiled model."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from neonsmith.errors import UsageError
from neonsmith.graph import Array, TensorInfo


def ordered_inputs(wanted: Mapping[str, TensorInfo], given: Mapping[str, ArrayLike]) -> list[Array]:
    """Return the inputs in the model's order, each contiguous. One that is so already is not copied."""
    if not isinstance(given, Mapping) or set(given) != set(wanted):
        names = list(given) if isinstance(given, Mapping) else f"a {type(given).__name__}"
        raise UsageError(f"The model takes a mapping with the inputs {list(wanted)}, but got {names}.")
    return [_converted(name, info, np.asarray(given[name])) for name, info in wanted.items()]


def _converted(name: str, info: TensorInfo, array: Array) -> Array:
    if array.shape != info.shape:
        raise UsageError(f"The input {name!r} must have the shape {list(info.shape)}, not {list(array.shape)}.")
    if array.dtype.kind not in ("fiub" if info.dtype.kind == "f" else "iub"):
        hint = f" Quantise it with {info.quantization}." if info.quantization else ""
        raise UsageError(f"The input {name!r} must be {info.dtype}, not {array.dtype}.{hint}")
    converted: Array = np.require(array, info.dtype, ["C", "A"])
    if info.dtype.kind != "f" and array.dtype != info.dtype and not np.array_equal(converted, array):
        raise UsageError(f"The input {name!r} has values outside the range of {info.dtype}.")
    return converted
