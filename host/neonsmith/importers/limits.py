"""The sizes past which a model is refused, before time or memory is spent on it. docs/limits.md states them."""

import math
from collections.abc import Sequence

from neonsmith.errors import ModelError, require

FILE_BYTES = 2**31
TENSOR_BYTES = 2**30
LAYERS = 50_000
RANK = 8
ITERATIONS = 1024  # of a loop that is unrolled
NESTING = 16  # of subgraphs and functions within each other


def check_file(nbytes: int) -> None:
    require(nbytes <= FILE_BYTES, f"it has {nbytes:,} bytes, and the limit for a model is {FILE_BYTES:,}")


def check_layers(count: int) -> None:
    require(count <= LAYERS, f"it has more than {LAYERS:,} layers, which is the limit")


def check_nesting(depth: int) -> None:
    require(depth <= NESTING, f"its subgraphs nest more than {NESTING} deep, which is the limit")


def check_tensor(name: str, shape: Sequence[int], itemsize: int) -> None:
    """An empty tensor counts as if its empty axes had one element, since loops still run over the others."""
    if len(shape) > RANK:
        raise ModelError(f"the tensor {name!r} has {len(shape)} axes, and the limit is {RANK}")
    if math.prod(max(size, 1) for size in shape) * itemsize > TENSOR_BYTES:
        raise ModelError(f"the tensor {name!r} of shape {list(shape)} passes the limit of {TENSOR_BYTES:,} bytes")
