"""Lays out a program's constants, so that it is hardly larger than its model.

Packed weights can be several times the model's own. A large program then stores the largest of them in
a shorter form, and unpacks those as it loads. Any other has nothing to do at start-up.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neonsmith.graph import Array, Tensor
from neonsmith.memory.views import Space
from neonsmith.memory.weights import Weights
from neonsmith.numerics.halves import as_exact_bfloat16, as_exact_halves
from neonsmith.spill import Spill
from neonsmith.workload import Recipe

LARGE_WEIGHT_BYTES = 8 << 20  # once packed
MOST_GROWTH = 1.1  # from a large model's weights to those that its program stores
_LEAST_BYTES = 1 << 12  # of a constant that is worth unpacking


class Unpacking(NamedTuple):
    """A recipe, with the offsets of its stored form and of its result."""

    function: str
    argument: str
    source: int
    source_bytes: int
    target: int


@dataclass(frozen=True)
class Constants:
    stored: Weights
    places: Mapping[Tensor, tuple[Space, int]]
    unpackings: tuple[Unpacking, ...] = ()
    unpacked_bytes: int = 0

    @property
    def nbytes(self) -> int:
        """What an inference has in memory."""
        return self.stored.nbytes - sum(step.source_bytes for step in self.unpackings) + self.unpacked_bytes


def lay_out(
    reaches: Mapping[Tensor, int], recipes: Mapping[Tensor, Callable[[], Recipe | None]], model_bytes: int | None
) -> Constants:
    """`reaches` says how many bytes kernels may read from the start of each constant."""
    whole = Weights()
    offsets = {tensor: whole.add(tensor.value, reach) for tensor, reach in reaches.items()}
    chosen: dict[int, Recipe] = {}
    if model_bytes is not None and whole.nbytes > LARGE_WEIGHT_BYTES:
        chosen = _chosen_recipes(offsets, recipes, whole.nbytes - MOST_GROWTH * model_bytes)
    if not chosen:
        return Constants(whole, {tensor: ("weights", offset) for tensor, offset in offsets.items()})

    stored, unpacked = Weights(), Weights()
    places: dict[Tensor, tuple[Space, int]] = {}
    unpackings: dict[int, Unpacking] = {}
    for tensor, reach in reaches.items():
        recipe = chosen.get(offsets[tensor]) if tensor.info.size else None
        if not recipe:
            places[tensor] = "weights", stored.add(tensor.value, reach)
            continue
        places[tensor] = "unpacked", (target := unpacked.add(tensor.value, reach))
        if target not in unpackings:
            source = stored.add(recipe.stored, shared=False)  # its pages are given back
            unpackings[target] = Unpacking(recipe.function, recipe.argument, source, recipe.stored.nbytes, target)
    return Constants(stored, places, tuple(unpackings.values()), unpacked.nbytes)


def _chosen_recipes(
    offsets: Mapping[Tensor, int], recipes: Mapping[Tensor, Callable[[], Recipe | None]], excess_bytes: float
) -> dict[int, Recipe]:
    """Return the recipes that save so many bytes, by the offsets of their constants, which equal ones share."""
    chosen: dict[int, Recipe] = {}
    spill = Spill()
    for tensor in sorted(offsets, key=lambda tensor: -tensor.info.nbytes):
        if excess_bytes <= 0 or tensor.info.nbytes < _LEAST_BYTES:
            break
        if offsets[tensor] in chosen:
            continue
        recipe = recipes[tensor]() if tensor in recipes else _from_halves(tensor.value)
        if recipe:
            chosen[offsets[tensor]] = recipe._replace(stored=spill.hold(recipe.stored))
            excess_bytes -= tensor.info.nbytes - recipe.stored.nbytes
    return chosen


def _from_halves(array: Array) -> Recipe | None:
    """Weights that had 16 bits in the model's file lose nothing by having them again, however they are packed."""
    if array.dtype != np.float32 and (array.dtype != np.uint8 or array.ndim != 1 or array.size % 4):
        return None
    floats = array if array.dtype == np.float32 else np.ascontiguousarray(array).view(np.float32)
    for function, shortened in (("widen_halves", as_exact_halves), ("widen_bfloat16", as_exact_bfloat16)):
        if (stored := shortened(floats)) is not None:
            return Recipe(stored, function, str(stored.size))
    return None
