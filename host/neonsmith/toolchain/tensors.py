"""The arrays that go into a compiled model, and those that come out."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from neonsmith.errors import UsageError
from neonsmith.graph import Array, TensorInfo
from neonsmith.toolchain.binding import ordered_inputs


def fitted_inputs(infos: Mapping[str, TensorInfo], given: Mapping[str, ArrayLike]) -> dict[str, Array]:
    """Return the inputs in the model's order and types, by the rules of an exported module."""
    try:
        return dict(zip(infos, ordered_inputs(infos, given), strict=True))
    except ValueError as error:
        raise UsageError(str(error)) from None


def split_outputs(infos: Mapping[str, TensorInfo], data: bytes | bytearray) -> dict[str, Array]:
    """Return the outputs whose raw bytes follow each other in `data`. Slicing copies each, which aligns it."""
    outputs, start = {}, 0
    for name, info in infos.items():
        outputs[name] = np.frombuffer(data[start : start + info.nbytes], info.dtype).reshape(info.shape)
        start += info.nbytes
    return outputs
