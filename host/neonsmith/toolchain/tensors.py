"""The arrays that go into a compiled model, and those that come out."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from neonsmith.errors import UsageError
from neonsmith.graph import Array, TensorInfo
from neonsmith.toolchain.binding import ordered_inputs

_SIZE = "<i8"


def fitted_inputs(infos: Mapping[str, TensorInfo], given: Mapping[str, ArrayLike]) -> dict[str, Array]:
    """Return the inputs in the model's order and types, by the rules of an exported module."""
    try:
        return dict(zip(infos, ordered_inputs(infos, given), strict=True))
    except ValueError as error:
        raise UsageError(str(error)) from None


def joined_inputs(infos: Mapping[str, TensorInfo], arrays: Iterable[Array]) -> Iterator[bytes]:
    """Yield the raw bytes of fitted inputs, as a board reads them. One whose sizes vary comes after its shape."""
    for info, array in zip(infos.values(), arrays, strict=True):
        if info.varying:
            yield np.array(array.shape, _SIZE).tobytes()
        yield array.tobytes()


def read_outputs(infos: Mapping[str, TensorInfo], stream: IO[bytes]) -> dict[str, Array]:
    """Read the outputs of one inference, which come in the same way. Raise ValueError if they are cut short."""

    def read(shape: Sequence[int], dtype: DTypeLike) -> Array:
        return np.frombuffer(bytearray(stream.read(math.prod(shape) * np.dtype(dtype).itemsize)), dtype).reshape(shape)

    return {
        name: read(read([len(info.shape)], _SIZE).tolist() if info.varying else info.shape, info.dtype)
        for name, info in infos.items()
    }
