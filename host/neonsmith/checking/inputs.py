"""The inputs that a model is judged on when it is given none.

Noise at full scale drives many models to the same answer whatever their weights, so these vary in strength and
smoothness. Goldens know them by name, so what a name stands for must never change.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from neonsmith import layers
from neonsmith.checking.expectation import Expectation, evaluate
from neonsmith.checking.tolerances import LOOSE_TOLERANCE, has_magnitude, output_shares
from neonsmith.errors import UsageError
from neonsmith.graph import Array, Graph, Tensor, evaluate_all
from neonsmith.network import Network
from neonsmith.optimizer import OptimizedNetwork
from neonsmith.spill import side_by_side
from neonsmith.tasks.inputs import made_up, random_inputs

FIRST = "random-0"  # the one that `run` and `bench` take
_MOST_CHANNELS = 4  # a shorter axis is not smoothed


@dataclass(frozen=True)
class _Recipe:
    grain: int  # how many values lie between one random number and the next, along each axis
    floats: tuple[float, float]  # their range
    share: float  # of the way from an integer's zero to each end of its range. What passes an end is clipped


_RECIPES = {
    "noise-half": _Recipe(1, (0, 1), 1 / 2),
    "noise-quarter": _Recipe(1, (-0.25, 0.25), 1 / 4),
    "noise-faint": _Recipe(1, (-0.03, 0.03), 1 / 12),
    "noise-faintest": _Recipe(1, (-0.002, 0.002), 1 / 40),
    "grain-full": _Recipe(4, (0, 1), 1),
    "grain-half": _Recipe(4, (-0.5, 0.5), 1 / 2),
    "grain-faint": _Recipe(4, (0, 0.1), 1 / 8),
    "grain-strong": _Recipe(3, (-8, 8), 2),
    "smooth-full": _Recipe(16, (-1, 1), 1),
    "smooth-quarter": _Recipe(12, (0, 0.5), 1 / 4),
    "smooth-strong": _Recipe(8, (0, 255), 1.25),
}
NAMES = (FIRST, *_RECIPES)
_SIZES = (1, 1 / 4, 1 / 20, 0, 1 / 2, 1 / 9)  # in turn: how far sizes that vary lie from their least to their bounds


def default_inputs(network: Network | Graph, optimized: OptimizedNetwork) -> Iterator[tuple[str, dict[str, Array]]]:
    """Yield each input with its name. Floats beyond 1 are a guess, and are left out where they overflow."""
    graph = network.graph if isinstance(network, Network) else network
    for name in NAMES if graph.inputs else [FIRST]:
        inputs = default_input(graph, name)
        if not is_guess(graph, name) or _can_take(graph, optimized, inputs):
            yield name, inputs


def is_guess(graph: Graph, name: str) -> bool:
    takes_floats = any(tensor.dtype.kind == "f" for tensor in graph.inputs)
    return takes_floats and name in _RECIPES and _RECIPES[name].floats[1] > 1


def default_input(graph: Graph, name: str) -> dict[str, Array]:
    if name == FIRST:
        return random_inputs(graph.inputs)
    recipe, generator = _RECIPES[name], np.random.default_rng(list(name.encode()))

    def draw(tensor: Tensor) -> Array:
        if not has_magnitude(tensor) and tensor.dtype != np.int16:
            return generator.integers(0, _rows_indexed(graph, tensor) or 2, tensor.shape)
        field = _field(generator, tensor.shape, recipe.grain)
        if tensor.dtype.kind == "f":
            low, high = recipe.floats
            return low + field * (high - low)
        limits = np.iinfo(tensor.dtype)
        zero = tensor.quantization.broadcast(tensor.rank)[1] if tensor.quantization else 0
        start, span = zero + recipe.share * (limits.min - zero), recipe.share * (limits.max - limits.min)
        return np.asarray(np.clip(np.rint(start + field * span), limits.min, limits.max))

    return made_up(graph.inputs, draw, _SIZES[NAMES.index(name) % len(_SIZES)])


def _field(generator: np.random.Generator, shape: tuple[int, ...], grain: int) -> Array:
    """Return numbers from 0 to 1, interpolated between random ones. Plain arithmetic keeps them the same everywhere."""
    smoothed = [axis for axis, size in enumerate(shape) if grain > 1 and size > _MOST_CHANNELS]
    field = generator.random([size // grain + 2 if axis in smoothed else size for axis, size in enumerate(shape)])
    for axis in smoothed:
        before, beyond = np.divmod(np.arange(shape[axis]), grain)
        weight = (beyond / grain).reshape(-1, *[1] * (len(shape) - axis - 1))
        field = field.take(before, axis) * (1 - weight) + field.take(before + 1, axis) * weight
    return field


def _rows_indexed(graph: Graph, tensor: Tensor) -> int | None:
    """Return the size of the smallest table that an input, such as a row of tokens, picks from."""
    counts = []
    for node in graph.users(tensor):
        if isinstance(node.layer, layers.Gather) and tensor is node.inputs[1]:
            counts.append(node.inputs[0].shape[node.layer.axis])
        elif isinstance(node.layer, layers.Reshape | layers.Cast | layers.Widen) and (
            count := _rows_indexed(graph, node.output)
        ):
            counts.append(count)
    return min(counts, default=None)


def _can_take(graph: Graph, optimized: OptimizedNetwork, inputs: dict[str, Array]) -> bool:
    try:
        return _stays_in_range(graph, optimized, inputs)
    except UsageError:  # the inference fails, as when a size from the data passes its bound
        return False


def _stays_in_range(graph: Graph, optimized: OptimizedNetwork, inputs: dict[str, Array]) -> bool:
    if max(output_shares(optimized).values(), default=0) < LOOSE_TOLERANCE:
        return all(np.isfinite(output).all() for output in evaluate(graph, inputs).values())
    rounded = evaluate_all(optimized.graph, inputs)
    if not all(np.isfinite(piece).all() for value in rounded.values() for (piece,) in side_by_side(value)):
        return False
    outputs = {name: rounded[tensor] for name, tensor in optimized.graph.outputs.items()}
    del rounded
    return Expectation.of(graph, optimized, inputs).judge(outputs).passed
