"""Long short-term memory: the inputs and options that all its forms share, and its step on floats."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from neonsmith.errors import require
from neonsmith.graph import Add, Composite, Quantization, Tensor
from neonsmith.layers.dynamic_range import hybrid_product
from neonsmith.layers.elementwise import Activation
from neonsmith.layers.matrix import FullyConnected
from neonsmith.layers.normalization import LayerNormalization
from neonsmith.layers.recurrence import Nonlinearity, activation, clipped, part, require_shapes
from neonsmith.layers.recurrent import ADD, MULTIPLY


class Extras(NamedTuple):
    """The inputs that options add."""

    peepholes: Tensor | None
    projection: Tensor | None
    projection_bias: Tensor | None
    norms: Tensor | None


@dataclass(frozen=True, kw_only=True)
class LstmOptions(Composite):
    """An LSTM takes x, hidden, cell, weights, recurrent and bias. Then come the peephole weights, the projection's
    weights and bias, and the layer norms' factors, each only with its option.

    Gates are stacked along the first axis: input, forget, cell, output. The cell gate has no peephole. Float32 data
    may meet int8 matrices, as in TFLite's dynamic-range models.
    """

    cifg: bool = False  # there is no input gate: it is 1 - the forget gate
    peephole: bool = False
    projection: bool = False
    layer_norm: bool = False
    cell_clip: float = 0.0  # each clip is a bound on magnitudes, or 0 for none
    projection_clip: float = 0.0
    # For floats only:
    activation: Nonlinearity = "tanh"  # of the cell gate
    output_activation: Nonlinearity | None = None  # of the cell; `activation` if None
    gate_activation: Nonlinearity = "sigmoid"
    gate_clip: float = 0.0  # bounds what each gate's activation is given
    asymmetric: bool = False  # with int8 weights, each row of data is quantised by its own range, not around zero
    # For int8 only:
    gate_scales: tuple[float, ...] | None = None  # of each gate's int16 sums before its layer norm
    hidden_quantization: Quantization | None = None  # of what is projected; the hidden state's if None

    @property
    def gates(self) -> tuple[str, ...]:
        return ("input", "forget", "cell", "output")[self.cifg :]

    @property
    def peephole_gates(self) -> list[str]:
        return [gate for gate in self.gates if gate != "cell" and self.peephole]

    def product(self, add: Add, x: Tensor, weights: Tensor, *bias: Tensor) -> Tensor:
        """Multiply floats by weights of either kind."""
        if weights.quantization:
            return hybrid_product(add, FullyConnected(), x, weights, *bias, asymmetric=self.asymmetric)
        return add(FullyConnected(), x, weights, *bias)

    def extras(self, given: Sequence[Tensor]) -> Extras:
        wanted = (self.peephole, self.projection, self.projection, self.layer_norm)
        names = [name for name, used in zip(Extras._fields, wanted, strict=True) if used]
        require(len(given) == len(names), f"after the bias it takes {', '.join(names) or 'nothing'}")
        remaining = iter(given)
        return Extras(*(next(remaining) if used else None for used in wanted))

    def check(self, x: Tensor, inputs: Sequence[Tensor]) -> None:
        """The last two axes of x are the batch and the features."""
        require(len(inputs) >= 5, "it takes x, hidden, cell, weights, recurrent and bias")
        hidden, cell, weights, recurrent, bias, *rest = inputs
        require(hidden.rank == cell.rank == 2, "each state must be [batch, units]")
        extras, (batch, features), units = self.extras(rest), x.shape[-2:], cell.shape[1]
        rows, outputs = len(self.gates) * units, hidden.shape[1] if self.projection else units
        require_shapes(
            hidden_state=(hidden, (batch, outputs)),
            cell_state=(cell, (batch, units)),
            weights=(weights, (rows, features)),
            recurrent_weights=(recurrent, (rows, outputs)),
            bias=(bias, (rows,)),
            peephole_weights=(extras.peepholes, (rows - units,)),
            projection_weights=(extras.projection, (outputs, units)),
            projection_bias=(extras.projection_bias, (outputs,)),
            layer_norms=(extras.norms, (rows,)),
        )


@dataclass(frozen=True)
class FloatStep(Composite):
    options: LstmOptions

    def expand(
        self, add: Add, projected: Tensor, hidden: Tensor, cell: Tensor, recurrent: Tensor, bias: Tensor, *rest: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        options, extras, units = self.options, self.options.extras(rest), cell.shape[1]
        sums = add(ADD, options.product(add, hidden, recurrent), projected)

        def gate(name: str, seen: Tensor) -> Tensor:
            index = options.gates.index(name)
            total = part(add, sums, index, units)
            if extras.peepholes and name != "cell":
                weights = part(add, extras.peepholes, options.peephole_gates.index(name), units)
                total = add(ADD, total, add(MULTIPLY, seen, weights))
            if extras.norms:
                factors = (part(add, given, index, units) for given in (extras.norms, bias))
                total = add(LayerNormalization(epsilon=1e-8), total, *factors)
            function = options.activation if name == "cell" else options.gate_activation
            return add(activation(function), clipped(add, total, options.gate_clip))

        forget = gate("forget", cell)
        admit = add(Activation("linear", -1, 1), forget) if options.cifg else gate("input", cell)
        cell = add(ADD, add(MULTIPLY, forget, cell), add(MULTIPLY, admit, gate("cell", cell)))
        cell = clipped(add, cell, options.cell_clip)
        squashed = add(activation(options.output_activation or options.activation), cell)
        hidden = add(MULTIPLY, gate("output", cell), squashed)
        if extras.projection and extras.projection_bias:
            hidden = options.product(add, hidden, extras.projection, extras.projection_bias)
            hidden = clipped(add, hidden, options.projection_clip)
        return hidden, hidden, cell
