"""Converts recurrent operators. Their states are variable tensors, which keep their values between inferences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tflite

from neonsmith import layers
from neonsmith.errors import ModelError, require
from neonsmith.graph import Quantization, Tensor
from neonsmith.importers.tflite.operation import Operation, converts
from neonsmith.layers.dynamic_range import is_hybrid
from neonsmith.layers.recurrence import Nonlinearity, activation

NONLINEARITIES: dict[str, Nonlinearity] = {
    "NONE": "linear",
    "RELU": "relu",
    "RELU_N1_TO_1": ("bounded_relu", 1, -1),
    "RELU6": ("bounded_relu", 6, 0),
    "TANH": "tanh",
}
Given = Sequence[Tensor | None]


@converts(
    "LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", note="float, hybrid, or int8 with an int16 cell; the basic kernel too"
)
def lstm(op: Operation, x: Tensor, *inputs: Tensor | None) -> Sequence[Tensor]:
    if op.option("kernel_type") == tflite.LSTMKernelType.BASIC:
        return _basic_lstm(op, x, *_present(inputs, 4))
    require(len(inputs) in (19, 23), "it must have 20 or 24 inputs")
    options, weights = _lstm(op, x, inputs[:17], inputs[19:])
    states = _states(op, x, inputs[17:19], batch_axis=x.rank - 2 if op.option("time_major", True) else 0)
    if x.rank == 3:
        layer = layers.UnidirectionalSequenceLstm(time_major=bool(op.option("time_major", True)), **options)
        output, *after = op.add_all(layer, x, *states, *weights)
    else:
        step = layers.Lstm if x.dtype.kind == "f" else layers.QLstm
        output, _ = after = list(op.add_all(step(**options), x, *states, *weights))
    _keep(op, 18, inputs[17:19], after)
    return [output]


@converts("BIDIRECTIONAL_SEQUENCE_LSTM", note="float or hybrid")
def bidirectional_lstm(op: Operation, x: Tensor, *inputs: Tensor | None) -> Sequence[Tensor]:
    require(len(inputs) == 47, "it must have 48 inputs")
    time_major, outputs = bool(op.option("time_major", True)), []
    for side in (0, 1):
        given, kept = list(inputs[17 * side : 17 * side + 17]), inputs[34 + 2 * side : 36 + 2 * side]
        data, given[:4] = _with_auxiliary(op, side, x, inputs[38], given[:4], inputs[39 + 4 * side : 43 + 4 * side])
        options, weights = _lstm(op, data, given, [])
        layer = layers.UnidirectionalSequenceLstm(time_major=time_major, reverse=bool(side), **options)
        output, *after = op.add_all(layer, data, *_states(op, x, kept, time_major), *weights)
        _keep(op, 35 + 2 * side, kept, after)
        outputs.append(output)
    return _merged(op, outputs)


@converts("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", note="float or hybrid")
def rnn(op: Operation, x: Tensor, weights: Tensor, recurrent: Tensor, bias: Tensor, hidden: Tensor) -> Tensor:
    if op.kind == "RNN":
        return op.reshape(_rnn(op, op.reshape(x, (1, *x.shape)), [weights, recurrent, bias, hidden], 4), hidden.shape)
    return _rnn(op, x, [weights, recurrent, bias, hidden], 4)


@converts("BIDIRECTIONAL_SEQUENCE_RNN", note="float or hybrid")
def bidirectional_rnn(op: Operation, x: Tensor, *inputs: Tensor | None) -> Sequence[Tensor]:
    require(len(inputs) == 11, "it must have 12 inputs")
    outputs = []
    for side in (0, 1):
        given = list(inputs[4 * side : 4 * side + 4])
        data, given[:1] = _with_auxiliary(op, side, x, inputs[8], given[:1], [inputs[9 + side]])
        outputs.append(_rnn(op, data, given, 4 + 4 * side, reverse=bool(side)))
    return _merged(op, outputs)


@converts("SVDF", note="float, hybrid, or int8 with an int16 state")
def svdf(op: Operation, x: Tensor, features: Tensor, times: Tensor, *inputs: Tensor | None) -> Tensor:
    """Each filter keeps its last outputs, and weighs them over time. `rank` filters sum to a unit."""
    require(len(inputs) == 2 and times.rank == 2, "it takes data, two matrices of weights, a bias and a state")
    op.implied("asymmetric_quantize_inputs")
    bias, (state,), (filters, memory) = inputs[0], _present(inputs[1:], 1), times.shape
    if x.dtype.kind == "f":
        newest, times = op.add(layers.FullyConnected(), x, op.real(features)), op.real(times)
    else:
        sums = op.add(layers.FullyConnected(raw_sums=True), x, features)
        newest = _rescaled(op, sums, np.float32(x.scale) * np.float32(features.scale), state.quantization, "int16")
    past = op.step(layers.StridedSlice.along(2, 1, None), op.reshape(state, (x.shape[0], filters, memory)))
    window = op.step(layers.Concat(2), past, op.reshape(newest, (x.shape[0], filters, 1)))
    op.assigned[4] = op.reshape(window, state.shape)

    factors = [op.step(layers.Cast("int32"), given) if given.quantization else given for given in (window, times)]
    products = op.step(layers.ElementwiseBinary("multiply"), *factors)
    total = op.step(layers.Reduce("sum", (2,)), op.reshape(products, (x.shape[0], -1, op.option("rank") * memory)))
    total = op.step(layers.ElementwiseBinary("add"), total, bias) if bias else total
    if x.dtype.kind == "f":
        return op.step(activation(_nonlinearity(op)), total)
    op.activation(["RELU"])  # which LiteRT demands, and then leaves to the output's range
    return _rescaled(op, total, np.float32(state.scale) * np.float32(times.scale), op.quantization, op.dtype)


def _rescaled(op: Operation, sums: Tensor, scale: np.float32, wanted: Quantization | None, dtype: str) -> Tensor:
    """LiteRT divides the scales in float32."""
    if not wanted:
        raise ModelError("its state and its output must be quantised")
    steps = op.reinterpret(sums, Quantization(scale / np.float32(wanted.scale)))
    return op.reinterpret(op.step(layers.Quantize(dtype, Quantization(1, wanted.zero_point)), steps), wanted)


def _rnn(op: Operation, x: Tensor, given: Given, state_position: int, reverse: bool = False) -> Tensor:
    op.implied("asymmetric_quantize_inputs")
    *weights, hidden = _present(given, 4)
    time_major = bool(op.option("time_major", op.kind == "RNN"))
    layer = layers.Rnn(_nonlinearity(op), time_major=time_major, reverse=reverse)
    output, op.assigned[state_position] = op.add_all(layer, x, hidden, *map(op.real, weights))
    return output


def _lstm(op: Operation, x: Tensor, given: Given, norms: Given) -> tuple[dict[str, Any], list[Tensor]]:
    """Return an LSTM's options, and its inputs after the states, with the gates stacked."""
    cifg, projection, projection_bias = given[0] is None, given[15], given[16]
    options: dict[str, Any] = {
        "cifg": cifg,
        "peephole": given[10] is not None,
        "projection": projection is not None,
        "layer_norm": any(norms),
        "cell_clip": op.option("cell_clip"),
        "projection_clip": op.option("proj_clip"),
        "activation": _nonlinearity(op),
        "asymmetric": bool(op.option("asymmetric_quantize_inputs")),
    }
    if x.dtype.kind != "f":
        require(len(op.intermediates) == 5, "an integer LSTM must have 5 intermediate tensors, for 16-bit gates")
        *gates, options["hidden_quantization"] = (tensor.quantization for tensor in op.intermediates)
        if any(norms):
            options["gate_scales"] = tuple(gate.scale for gate in gates[cifg:] if gate)

    def stacked(gates: Given) -> Tensor:
        return _stacked(op, x, _present(gates[cifg:], len(gates) - cifg))

    weights = [stacked(given[:4]), stacked(given[4:8]), stacked(given[11:15])]
    weights += [stacked(given[8:11])] if options["peephole"] else []
    if projection:
        zeros = Tensor.constant(np.zeros(projection.shape[:1], weights[2].dtype))
        weights += [_stacked(op, x, [operand]) for operand in (projection, projection_bias or zeros)]
    return options, weights + ([stacked(norms)] if any(norms) else [])


def _stacked(op: Operation, x: Tensor, gates: Sequence[Tensor]) -> Tensor:
    if x.dtype.kind == "f" and not all(gate.rank == 2 and is_hybrid(x, gate) for gate in gates):
        return op.step(layers.Concat(0), *map(op.real, gates)) if len(gates) > 1 else op.real(gates[0])
    scales = [np.broadcast_to(gate.quantization.scales, gate.shape[:1]) for gate in gates if gate.quantization]
    quantization = Quantization(np.concatenate(scales), 0, 0) if scales else None
    return Tensor.constant(np.concatenate([gate.value for gate in gates]), quantization, gates[0].name)


def _basic_lstm(op: Operation, x: Tensor, hidden: Tensor, weights: Tensor, bias: Tensor, cell: Tensor) -> list[Tensor]:
    """One matrix takes x and the hidden state together. Its gates are input, cell, forget, output."""
    op.activation(["TANH"])
    order = np.arange(4 * cell.shape[1], dtype=np.int32).reshape(4, -1)[[0, 2, 1, 3]].ravel()
    weights, bias = (op.step(layers.Gather(), stacked, order) for stacked in (weights, bias))
    halves = op.add_all(layers.Splitter(1, (x.shape[1], hidden.shape[1])), weights)
    layer = layers.Lstm() if x.dtype.kind == "f" else layers.QuantizedLstm()
    scratch = [Tensor.constant(np.zeros(0, declared.type)) for declared in op.outputs[2:]]
    return [*op.add_all(layer, x, hidden, cell, *halves, bias), *scratch]


def _with_auxiliary(
    op: Operation, side: int, x: Tensor, auxiliary: Tensor | None, weights: Given, more: Given
) -> tuple[Tensor, Given]:
    """An auxiliary input with weights of its own is more features. Without them, it is the backward data."""
    if auxiliary is None or not any(more):
        return auxiliary if auxiliary and side else x, weights
    pairs = zip(weights, more, strict=True)
    joined = [op.step(layers.Concat(1), *map(op.real, _present(pair, 2))) if any(pair) else None for pair in pairs]
    return op.step(layers.Concat(2), x, auxiliary), joined


def _merged(op: Operation, outputs: list[Tensor]) -> list[Tensor]:
    return [op.step(layers.Concat(2), *outputs)] if op.option("merge_outputs") else outputs


def _states(op: Operation, x: Tensor, given: Given, batch_axis: int) -> list[Tensor]:
    """A state may be stored in any shape."""
    return [
        op.reshape(state, (x.shape[batch_axis], state.info.size // x.shape[batch_axis])) for state in _present(given, 2)
    ]


def _keep(op: Operation, first: int, before: Given, after: Sequence[Tensor]) -> None:
    for position, (old, new) in enumerate(zip(_present(before, 2), after, strict=True), first):
        op.assigned[position] = op.reshape(new, old.shape)


def _nonlinearity(op: Operation) -> Nonlinearity:
    return NONLINEARITIES[op.activation(list(NONLINEARITIES))]


def _present(given: Given, count: int) -> list[Tensor]:
    tensors = [tensor for tensor in given if tensor]
    require(len(tensors) == len(given) == count, "one of its weights, biases or states is left out")
    return tensors
