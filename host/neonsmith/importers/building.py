"""What importers share while they turn a file's operators into layers."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from itertools import count

import numpy as np
from numpy.typing import DTypeLike

from neonsmith.errors import ModelError, require
from neonsmith.graph import Array, Layer, Node, Quantization, Shape, Tensor
from neonsmith.importers import limits
from neonsmith.layers import ElementwiseBinary, LogicalBinary
from neonsmith.network import Network
from neonsmith.sizes.contents import settled
from neonsmith.sizes.following import follow
from neonsmith.sizes.tracker import Sizes
from neonsmith.spill import Spill

FOLDED_ELEMENTS = 1024


class Builder:
    """Adds layers to a network, within the limits.

    Layers on small constants are worked out at once, because later operators need shapes and axes as numbers. With
    `folds_weights`, so are those on large constants, unless they grow. Whatever is quantised is left to the rewrites.
    """

    def __init__(self, name: str, folds_weights: bool = False) -> None:
        self.network = Network(name)
        self.spill = Spill()
        self._folds_weights = folds_weights
        self._layers = count(1)
        self.is_apart = False  # its layers are taken into another network, and its states are not
        self.failures: dict[str, Tensor] = {}  # for each message, whether an inference must fail with it
        self.sizes = Sizes(self._add_whole, self.fail_if)
        self._draws: Counter[object] = Counter()
        self._inferences: Tensor | None = None

    def input(self, name: str, shape: Shape, dtype: DTypeLike, quantization: Quantization | None = None) -> Tensor:
        limits.check_tensor(name, shape, np.dtype(dtype).itemsize)
        return self.network.input(name, shape, dtype, quantization)

    def add_all(self, name: str, layer: Layer, *inputs: Tensor | Array) -> tuple[Tensor, ...]:
        """Add a layer, or whatever gives its result on the parts of its inputs that are in use."""
        tensors = [given if isinstance(given, Tensor) else self.network.constant(given) for given in inputs]
        sizes = self.sizes.named(name)
        return tuple(settled(sizes, x, layer, tensors) for x in follow(sizes, layer, *tensors))

    def fail_if(self, flag: Tensor, message: str) -> None:
        """Make each inference in which one bool is true fail."""
        require(not self.is_apart, "sizes cannot come at run time in this subgraph")
        if flag in self.failures.values():
            return
        earlier = self.failures.get(message)
        self.failures[message] = self._add_whole("failure", LogicalBinary("or"), earlier, flag)[0] if earlier else flag

    def _add_whole(self, name: str, layer: Layer, *tensors: Tensor) -> tuple[Tensor, ...]:
        self.count_layer()
        limits.check_attributes(layer)
        for tensor in tensors:
            tensor.move_to(self.spill)
        most = max([FOLDED_ELEMENTS, *(tensor.info.size for tensor in tensors if self._folds_weights)])
        if all(tensor.is_constant and _is_foldable(tensor, most) for tensor in tensors):
            outputs = _checked(Node.create(name, layer, tensors).outputs)
            if all(_is_foldable(output, most) for output in outputs):
                with np.errstate(all="ignore"):
                    return tuple(Tensor(name, folded.info, folded.data) for folded in layer.fold(tensors))
        return _checked(self.network.add_all(layer, *tensors, name=name))

    def count_layer(self) -> None:
        """Count a step of importing that adds no layer as one, so that every loop ends."""
        limits.check_layers(next(self._layers))

    def count_draw(self, seed: object) -> int:
        """Number the draws of random numbers that share a seed, so that each gets other ones."""
        self._draws[seed] += 1
        return self._draws[seed]

    def inference_count(self) -> Tensor:
        """Return a state that counts the inferences since the last reset."""
        require(not self.is_apart, "it cannot draw random numbers in this subgraph")
        if self._inferences is None:
            self._inferences = self.network.state("inferences", np.int32(0))
            (following,) = self.add_all("inferences", ElementwiseBinary("add"), self._inferences, np.ones((), np.int32))
            self.network.update(self._inferences, following)
        return self._inferences

    def apart(self) -> "Builder":
        """Return the builder of another network, whose layers count towards this one's limit."""
        builder = Builder(self.network.name, self._folds_weights)
        builder._layers, builder.spill, builder.is_apart = self._layers, self.spill, True
        return builder


def _is_foldable(tensor: Tensor, most: int) -> bool:
    return tensor.info.size <= most and not tensor.quantization


def _checked(tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    for tensor in tensors:
        limits.check_tensor(tensor.name, tensor.shape, tensor.dtype.itemsize)
    return tensors


def refuse_missing(used: Iterable[str], supported: Container[str]) -> None:
    """Raise one error that lists every operator of a model that has no converter."""
    missing = Counter(name for name in used if name not in supported)
    if missing:
        shown = {name: name if name.isprintable() else repr(name) for name in sorted(missing)}
        listed = ", ".join(
            text if missing[name] == 1 else f"{text} ({missing[name]} times)" for name, text in shown.items()
        )
        raise ModelError(
            f"it uses operators that neonsmith lacks: {listed}. docs/operators.md lists those that it has; "
            "export the model again without the others"
        )


@contextmanager
def converting(kind: str, name: str) -> Iterator[None]:
    """Say which operator an error is about. Operands that no specification allows can fail in any of these ways."""
    try:
        with np.errstate(all="ignore"):
            yield
    except ModelError as error:
        raise ModelError(f"in the {kind} operator {name!r}: {error}") from None
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise ModelError(f"the {kind} operator {name!r} has malformed operands or options ({error})") from error


def unique_names(names: Iterable[str], fallback: str) -> list[str]:
    """Return the names, with a number on each repeat, and `fallback` for an empty one."""
    taken: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for given in names:
        name = wanted = given or fallback
        while name in taken:
            repeats[wanted] += 1
            name = f"{wanted}_{repeats[wanted]}"
        taken[name] = None
    return list(taken)
