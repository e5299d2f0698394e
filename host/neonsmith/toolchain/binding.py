"""Calls a compiled model in this process, on numpy arrays. It needs cffi and numpy, and nothing else."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np


class Port(NamedTuple):
    """An input or an output. Where it is quantised, real = scale * (stored - zero point)."""

    shape: tuple[int, ...]
    dtype: str
    scales: tuple[float, ...] = ()
    zero_points: tuple[int, ...] = ()


class Description(NamedTuple):
    symbol: str
    declarations: str
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    arena_bytes: int
    state_bytes: int
    scratch_bytes: int


class Model:
    """A model with a workspace of its own. Calls take turns, so load it once for each thread that should not wait."""

    def __init__(self, library: Path, description: Description, threads: int = 1) -> None:
        from cffi import FFI

        self.inputs, self.outputs = description.inputs, description.outputs
        self._ffi = ffi = cast("Any", FFI())
        ffi.cdef(description.declarations)
        self._library, self._symbol = ffi.dlopen(str(library)), description.symbol
        missing = self._function("missing_feature")()
        if missing:
            raise OSError(f"The model needs the {ffi.string(missing).decode()} instructions, which this core lacks.")
        if not 1 <= threads <= 256:
            raise ValueError(f"The number of threads must be from 1 to 256, not {threads}.")
        self._turn = threading.Lock()
        self._context = ffi.new("neonsmith_context *")
        sizes = (description.arena_bytes, description.state_bytes, description.scratch_bytes * threads)
        self._workspace = np.empty(sum(sizes) + 64, np.uint8)
        start = ffi.cast("char *", self._workspace.ctypes.data + -self._workspace.ctypes.data % 64)
        self._context.arena, self._context.state = start, start + sizes[0]
        self._context.scratch = start + sizes[0] + sizes[1]
        if threads > 1:
            self._context.scheduler = self._function("start_threads")(threads)
            if not self._context.scheduler:
                raise OSError(f"This machine cannot start {threads} threads.")
            weakref.finalize(self, _stop_threads, self._library, self._symbol, self._context.scheduler).atexit = False
        self.reset()

    def reset(self) -> None:
        """Set the state to its initial value."""
        with self._turn:
            self._function("reset")(self._context)

    def __call__(self, inputs: Any) -> dict[str, Any]:
        """Take arrays by name, or the array of a sole input, and return new arrays by name."""
        arrays = ordered_inputs(self.inputs, inputs)
        outputs = {name: np.empty(port.shape, port.dtype) for name, port in self.outputs.items()}
        sources = [self._ffi.cast("void *", array.ctypes.data) for array in arrays]
        targets = [self._ffi.cast("void *", array.ctypes.data) for array in outputs.values()]
        with self._turn:
            self._function("run")(self._context, sources, targets)
        return outputs

    def _function(self, name: str) -> Any:
        return getattr(self._library, f"{self._symbol}_{name}")


def _stop_threads(library: Any, symbol: str, scheduler: Any) -> None:
    """Holding the library keeps its code loaded until the threads have ended."""
    getattr(library, f"{symbol}_stop_threads")(scheduler)


def ordered_inputs(ports: Mapping[str, Any], given: Any) -> list[Any]:
    """Return the inputs in the model's order, or raise ValueError. One that is ready as it is is not copied."""
    if not isinstance(given, Mapping):
        if len(ports) != 1:
            raise ValueError(f"The model takes its inputs {list(ports)} in a dictionary.")
        given = dict.fromkeys(ports, given)
    if set(given) != set(ports):
        raise ValueError(f"The model has the inputs {list(ports)}, but got {list(given)}.")
    return [_converted(name, port.shape, np.dtype(port.dtype), np.asarray(given[name])) for name, port in ports.items()]


def _converted(name: str, shape: tuple[int, ...], dtype: Any, array: Any) -> Any:
    if array.shape != shape:
        raise ValueError(f"The input {name!r} must have the shape {list(shape)}, not {list(array.shape)}.")
    if array.dtype.kind not in ("fiub" if dtype.kind == "f" else "iub"):
        raise ValueError(f"The input {name!r} must be {dtype}, not {array.dtype}.")
    converted = np.require(array, dtype, ["C", "A"])
    if dtype.kind != "f" and array.dtype != dtype and not np.array_equal(converted, array):
        raise ValueError(f"The input {name!r} has values outside the range of {dtype}.")
    return converted
