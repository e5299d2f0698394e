"""The LSTMs of the catalogue. Each takes its states and gives the next ones, for Network.state and update to keep."""

from dataclasses import dataclass

from neonsmith.errors import require
from neonsmith.graph import Add, Composite, Layer, Tensor
from neonsmith.layers.lstm.floats import FloatStep, LstmOptions
from neonsmith.layers.lstm.integers import RAW_SUMS, Int8Step, uint8_step
from neonsmith.layers.recurrence import Sequential


@dataclass(frozen=True)
class Lstm(LstmOptions):
    """One step of an LSTM on float [batch, features]. It gives the next hidden state and cell."""

    def expand(self, add: Add, x: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        require(x.dtype.kind == "f", "the data must be float; QLstm takes int8")
        return _one_step(self, add, x, *inputs)


@dataclass(frozen=True)
class QLstm(LstmOptions):
    """One step of an LSTM on int8, with int8 weights, int32 biases, and an int16 cell, peepholes and layer norms.

    Stacked inputs may have a scale for each gate. The scale of a layer norm's bias is its factors' over 1024.
    """

    def expand(self, add: Add, x: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        require(x.dtype.kind != "f", "the data must be int8; Lstm takes floats")
        return _one_step(self, add, x, *inputs)


@dataclass(frozen=True)
class QuantizedLstm(Composite):
    """One step of a plain LSTM on uint8 that spans -1 to 1, with an int16 cell that spans -16 to 16."""

    def expand(
        self, add: Add, x: Tensor, hidden: Tensor, cell: Tensor, weights: Tensor, recurrent: Tensor, bias: Tensor
    ) -> tuple[Tensor, Tensor]:
        require(x.rank == 2, "the data must be [batch, features]")
        LstmOptions().check(x, (hidden, cell, weights, recurrent, bias))
        return uint8_step(add, x, hidden, cell, weights, recurrent, bias)


@dataclass(frozen=True)
class UnidirectionalSequenceLstm(Sequential, LstmOptions):
    """The steps of Lstm or QLstm over a sequence. It gives every hidden state, then the last one and the cell."""

    def prepare(self, add: Add, x: Tensor, *inputs: Tensor) -> tuple[Layer, list[Tensor]]:
        return _prepare(self, add, x, *inputs)


def _prepare(options: LstmOptions, add: Add, x: Tensor, *inputs: Tensor) -> tuple[FloatStep | Int8Step, list[Tensor]]:
    options.check(x, inputs)
    hidden, cell, weights, recurrent, bias, *extras = inputs
    # A layer norm comes before the bias.
    biases = [] if options.layer_norm else [bias]
    carried = [hidden, cell, recurrent, bias, *extras]
    if x.dtype.kind == "f":
        return FloatStep(options), [options.product(add, x, weights, *biases), *carried]
    return Int8Step.of(options, x, weights), [add(RAW_SUMS, x, weights, *biases), *carried]


def _one_step(options: LstmOptions, add: Add, x: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
    require(x.rank == 2, "the data must be [batch, features]")
    step, operands = _prepare(options, add, x, *inputs)
    return step.expand(add, *operands)[1:]
