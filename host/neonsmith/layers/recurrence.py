"""Loops over time. A recurrent layer defines one step in other layers, and backends put their kernels in a loop."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neonsmith.errors import require
from neonsmith.graph import Add, Array, Composite, Layer, Tensor, TensorInfo
from neonsmith.graph.layer import bare, several
from neonsmith.layers.elementwise import Activation, Comparison, Select
from neonsmith.layers.reshaping import Reshape, Transpose
from neonsmith.layers.slicing import StridedSlice

# An Activation's function, alone or with its parameters: "tanh", or ("bounded_relu", 6, 0).
Nonlinearity = str | tuple[str, float | None, float | None]


@dataclass(frozen=True)
class Recurrence(Layer):
    """Applies `step` along the first axis of some sequences. Recurrent layers lower to it.

    The inputs are the sequences, the states, and whatever else the step takes. The step gets one element of each
    sequence in their place, and gives an output and the next states. The results are its outputs, stacked in the order
    of the sequences, and the last states.
    """

    step: Layer
    sequences: int
    reverse: bool = False

    def step_inputs(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        elements = (Tensor(x.name, x.info.with_shape(x.shape[1:])) for x in inputs[: self.sequences])
        return [*elements, *inputs[self.sequences :]]

    def infer(self, *inputs: Tensor) -> tuple[TensorInfo, ...]:
        output, *states = self.step.output_infos(self.step_inputs(inputs))
        kept = all(after == before.info for after, before in zip(states, inputs[self.sequences :], strict=False))
        require(kept, "a step must keep the shape, type and quantisation of each state")
        return output.with_shape((inputs[0].shape[0], *output.shape)), *states

    def evaluate(self, *inputs: Tensor) -> tuple[Array, ...]:
        stacked, *states = self.infer(*inputs)
        outputs, carried = np.zeros(stacked.shape, stacked.dtype), list(inputs[self.sequences :])
        for time in range(len(outputs))[:: -1 if self.reverse else 1]:
            elements = [Tensor.constant(x.value[time], x.quantization) for x in inputs[: self.sequences]]
            output, *carried[: len(states)] = self.step.fold([*elements, *carried])
            outputs[time] = output.value
        return outputs, *(state.value for state in carried[: len(states)])

    def macs(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        return inputs[0].shape[0] * step_macs(self.step, self.step_inputs(inputs))


class Attention(Recurrence):
    """A loop over the heads of an attention, which have no states and so do not wait for each other."""


@dataclass(frozen=True)
class Routine(Composite):
    """Layers in turn, each with the numbers of its inputs among the routine's own and then the results so far."""

    steps: tuple[tuple[Layer, tuple[int, ...]], ...]
    results: tuple[int, ...] = (-1,)

    def expand(self, add: Add, *inputs: Tensor) -> Tensor:
        values = list(inputs)

        def numbered(numbers: Sequence[int]) -> tuple[Tensor, ...]:
            require(all(-len(values) <= n < len(values) for n in numbers), "it reads a tensor before that exists")
            return tuple(values[number] for number in numbers)

        for layer, numbers in self.steps:
            values += several(add, layer, *numbered(numbers))
        return bare(numbered(self.results))


@dataclass(frozen=True)
class Scan(Composite):
    """A loop along the first axis of its first `sequences` inputs. Then come the states, and then any other inputs.

    Each of `steps` is a layer and the numbers of its inputs. The Scan's own inputs are numbered from 0, with one
    element in place of each sequence, and the steps' outputs follow. `results` numbers an iteration's output, and then
    each state's next value. The Scan gives the outputs, stacked along a first axis, and then the last states.
    """

    steps: tuple[tuple[Layer, tuple[int, ...]], ...]
    results: tuple[int, ...]
    sequences: int = 1

    def expand(self, add: Add, *inputs: Tensor) -> Tensor:
        counts = self.results and 0 < self.sequences <= len(inputs) - len(self.results) + 1
        require(counts, "it needs a sequence, an output, and a state for each further result")
        lengths = {x.shape[:1] for x in inputs[: self.sequences]}
        require(len(lengths) == 1 and lengths != {()}, "the sequences must have first axes of one length")
        require(not any(layer.opaque for layer, _ in self.steps), "a step cannot be a layer that only a backend knows")
        return add(Recurrence(Routine(self.steps, self.results), self.sequences), *inputs)

    def macs(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        return step_macs(self, inputs)


def step_macs(layer: Layer, inputs: Sequence[Tensor]) -> int:
    """Count the products of a layer, or of those that it lowers to."""
    counts = []

    def add(part: Layer, *given: Tensor) -> Tensor:
        counts.append(step_macs(part, given))
        return bare(tuple(Tensor("", info) for info in part.output_infos(given)))

    if isinstance(layer, Composite):
        layer.expand(add, *inputs)
        return sum(counts)
    return layer.macs(inputs, [Tensor("", info) for info in layer.output_infos(inputs)])


@dataclass(frozen=True)
class Masked(Composite):
    """A step that gives zeros, and leaves the states alone, for the sequences of a batch that are not `live`."""

    step: Layer

    def expand(self, add: Add, live: Tensor, element: Tensor, *carried: Tensor) -> tuple[Tensor, ...]:
        output, *states = several(add, self.step, element, *carried)
        zero = Tensor.constant(np.array(output.zero_point, output.dtype), output.quantization)
        return tuple(add(Select(), live, *pair) for pair in zip([output, *states], [zero, *carried], strict=False))


@dataclass(frozen=True, kw_only=True)
class Sequential(Composite):
    """A recurrent layer over [batch, time, features]. It gives every step's output, and then the last states."""

    time_major: bool = False  # the data is [time, batch, features]
    reverse: bool = False  # runs from the last step to the first; the outputs keep the order of the data
    masked: bool = False  # a last input gives each sequence's length; the outputs past it are zeros

    def prepare(self, add: Add, x: Tensor, *inputs: Tensor) -> tuple[Layer, list[Tensor]]:
        """Return the step and its inputs. The first is a sequence: all that the step does with x, done at once."""
        raise NotImplementedError

    def expand(self, add: Add, x: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        require(x.rank == 3, "the data must have 3 axes")
        swap = Transpose((1, 0, 2))
        x = x if self.time_major else add(swap, x)
        step, operands = self.prepare(add, x, *inputs[: len(inputs) - self.masked])
        if self.masked:
            lengths = inputs[-1]
            fits = lengths.shape == x.shape[1:2] and lengths.dtype.name in ("int32", "int64")
            require(fits, f"the last input must hold {x.shape[1]} lengths, as int32 or int64")
            times = Tensor.constant(np.arange(x.shape[0], dtype=lengths.dtype).reshape(-1, 1, 1))
            step, operands = Masked(step), [add(Comparison("less"), times, add(Reshape((-1, 1)), lengths)), *operands]
        outputs, *states = several(add, Recurrence(step, 1 + self.masked, self.reverse), *operands)
        return outputs if self.time_major else add(swap, outputs), *states

    def macs(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int:
        return step_macs(self, inputs)


def activation(function: Nonlinearity) -> Activation:
    return Activation(function) if isinstance(function, str) else Activation(*function)


def clipped(add: Add, x: Tensor, limit: float) -> Tensor:
    """A limit of 0 is none."""
    return add(Activation("bounded_relu", limit, -limit), x) if limit > 0 else x


def part(add: Add, x: Tensor, index: int, size: int, axis: int = -1) -> Tensor:
    """Return one gate's share of values that are stacked along an axis."""
    return add(StridedSlice.along(axis % x.rank, index * size, (index + 1) * size), x)


def require_shapes(**tensors: tuple[Tensor | None, tuple[int, ...]]) -> None:
    for name, (tensor, shape) in tensors.items():
        require(tensor is None or tensor.shape == shape, f"the {name.replace('_', ' ')} must be {list(shape)}")
