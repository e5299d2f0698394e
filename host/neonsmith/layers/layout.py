"""Layouts. Backends see channels-last data alone: a channels-first layer lowers to that, between two transposes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from neonsmith.errors import require
from neonsmith.graph import Add, Array, Layer, Tensor, TensorInfo
from neonsmith.graph.layer import check_count
from neonsmith.layers.reshaping import Transpose

Layout = Literal["NHWC", "NCHW", "NDHWC", "NCDHW"]


def channels_last(rank: int) -> Transpose:
    return Transpose((0, *range(2, rank), 1))


def channels_first(rank: int) -> Transpose:
    return Transpose((0, rank - 1, *range(1, rank - 1)))


@dataclass(frozen=True, kw_only=True)
class Spatial(Layer):
    """A layer that is defined on channels-last data, and gets its channels-first form from here."""

    layout: Layout = "NHWC"

    def infer_last(self, *inputs: Any, **unused: Any) -> TensorInfo:
        raise NotImplementedError

    def evaluate_last(self, *inputs: Any, **unused: Any) -> Array:
        raise NotImplementedError

    def follows_layout(self, index: int) -> bool:
        """Tell whether the layout orders the axes of this input too."""
        return index == 0

    def infer(self, *inputs: Tensor) -> TensorInfo:
        require(self.layout in ("NHWC", "NCHW", "NDHWC", "NCDHW"), f"there is no layout {self.layout!r}")
        check_count(type(self).infer_last, inputs)
        if self.layout.endswith("C"):
            return self.infer_last(*inputs)
        require(inputs[0].rank >= 3, "the input needs batch, channel and spatial axes")
        result = self.infer_last(*self._turned(lambda layer, x: Tensor(x.name, layer.infer(x)), inputs))
        return channels_first(len(result.shape)).infer(Tensor("result", result))

    def evaluate(self, *inputs: Tensor) -> Array:
        if self.layout.endswith("C"):
            return self.evaluate_last(*inputs)
        result = self.evaluate_last(*self._turned(lambda layer, x: layer.fold([x])[0], inputs))
        return result.transpose(channels_first(result.ndim).axes)

    def lower(self, add: Add, *inputs: Tensor) -> Tensor | None:
        if self.layout.endswith("C"):
            return None
        result = add(replace(self, layout="NDHWC" if inputs[0].rank == 5 else "NHWC"), *self._turned(add, inputs))
        return add(channels_first(result.rank), result)

    def _turned(self, apply: Callable[[Transpose, Tensor], Tensor], inputs: tuple[Tensor, ...]) -> list[Tensor]:
        return [apply(channels_last(x.rank), x) if self.follows_layout(i) else x for i, x in enumerate(inputs)]
