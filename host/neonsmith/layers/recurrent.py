"""Plain recurrent networks and gated recurrent units, on floats."""

from dataclasses import dataclass

from neonsmith.errors import require
from neonsmith.graph import Add, Composite, Layer, Tensor
from neonsmith.layers.elementwise import ElementwiseBinary
from neonsmith.layers.matrix import FullyConnected
from neonsmith.layers.recurrence import Nonlinearity, Sequential, activation, clipped, part, require_shapes

ADD, SUBTRACT, MULTIPLY = map(ElementwiseBinary, ("add", "subtract", "multiply"))


@dataclass(frozen=True)
class Rnn(Sequential):
    """h = activation(weights x + recurrent h + bias). It takes x, hidden, weights, recurrent and bias."""

    activation: Nonlinearity = "tanh"
    gate_clip: float = 0.0  # bounds what the activation is given; 0 is no bound

    def prepare(self, add: Add, x: Tensor, *inputs: Tensor) -> tuple[Layer, list[Tensor]]:
        require(len(inputs) == 4, "it takes x, hidden, weights, recurrent and bias")
        hidden, weights, recurrent, bias = inputs
        _check(1, x, *inputs)
        return _RnnStep(self), [add(FullyConnected(), x, weights, bias), hidden, recurrent]


@dataclass(frozen=True)
class _RnnStep(Composite):
    options: Rnn

    def expand(self, add: Add, projected: Tensor, hidden: Tensor, recurrent: Tensor) -> tuple[Tensor, Tensor]:
        total = add(ADD, add(FullyConnected(), hidden, recurrent), projected)
        hidden = add(activation(self.options.activation), clipped(add, total, self.options.gate_clip))
        return hidden, hidden


@dataclass(frozen=True)
class Gru(Sequential):
    """It takes x, hidden, weights, recurrent, bias and recurrent bias, whose gates are stacked: update, reset, new.

    `reset_after` applies the reset gate after the recurrent weights and bias, as PyTorch and Keras do, and not before.
    """

    activation: Nonlinearity = "tanh"
    gate_activation: Nonlinearity = "sigmoid"
    reset_after: bool = True
    gate_clip: float = 0.0  # bounds what each activation is given; 0 is no bound

    def prepare(self, add: Add, x: Tensor, *inputs: Tensor) -> tuple[Layer, list[Tensor]]:
        require(len(inputs) == 5, "it takes x, hidden, weights, recurrent, bias and recurrent bias")
        hidden, weights, recurrent, bias, recurrent_bias = inputs
        _check(3, x, hidden, weights, recurrent, bias)
        return _GruStep(self), [add(FullyConnected(), x, weights, bias), hidden, recurrent, recurrent_bias]


@dataclass(frozen=True)
class _GruStep(Composite):
    options: Gru

    def expand(self, add: Add, projected: Tensor, hidden: Tensor, *weighted: Tensor) -> tuple[Tensor, Tensor]:
        options, size = self.options, hidden.shape[1]

        def gate(function: Nonlinearity, index: int, fed_back: Tensor) -> Tensor:
            total = add(ADD, part(add, projected, index, size), fed_back)
            return add(activation(function), clipped(add, total, options.gate_clip))

        early = weighted if options.reset_after else [part(add, given, 0, 2 * size, axis=0) for given in weighted]
        sums = add(FullyConnected(), hidden, *early)
        update, reset = (gate(options.gate_activation, index, part(add, sums, index, size)) for index in (0, 1))
        if options.reset_after:
            fed_back = add(MULTIPLY, reset, part(add, sums, 2, size))
        else:
            late = [part(add, given, 2, size, axis=0) for given in weighted]
            fed_back = add(FullyConnected(), add(MULTIPLY, reset, hidden), *late)
        new = gate(options.activation, 2, fed_back)
        hidden = add(ADD, new, add(MULTIPLY, update, add(SUBTRACT, hidden, new)))
        return hidden, hidden


def _check(gates: int, x: Tensor, hidden: Tensor, weights: Tensor, recurrent: Tensor, bias: Tensor) -> None:
    require(x.dtype.kind == "f", "the data must be float")
    require(hidden.rank == 2, "the hidden state must be [batch, units]")
    units = hidden.shape[1]
    require_shapes(
        hidden_state=(hidden, (x.shape[1], units)),
        weights=(weights, (gates * units, x.shape[2])),
        recurrent_weights=(recurrent, (gates * units, units)),
        bias=(bias, (gates * units,)),
    )
