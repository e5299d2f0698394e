"""Seeded networks of one recurrent layer each, whose states last between inferences."""

import numpy as np

from neonsmith import layers
from neonsmith.graph import Quantization, Tensor
from neonsmith.network import Network

SIZES = (1, 3, 4, 7, 8, 9, 16, 17)


def _network(rng, layer, x, states, weights):
    """`x` is the data's shape, type and quantisation, and each state is its first value and quantisation."""
    network = Network()
    kept = [network.state(f"state {index}", *state) for index, state in enumerate(states)]
    lengths = []
    if getattr(layer, "masked", False):
        time, batch = x[0][:2] if layer.time_major else x[0][1::-1]
        lengths = [rng.integers(0, time + 1, batch, np.int32)]
    outputs = network.add_all(layer, network.input("x", *x), *kept, *weights, *lengths)
    for index, output in enumerate(outputs):
        network.output(f"y{index}", output)
    for state, output in zip(kept, outputs[-len(kept) :], strict=True):
        network.update(state, output)
    return network


def _flags(rng, *names):
    return {name: bool(rng.integers(2)) for name in names}


def _sequence(rng, batch, features):
    options, time = _flags(rng, "time_major", "reverse", "masked"), int(rng.integers(1, 5))
    return options, (time, batch, features) if options["time_major"] else (batch, time, features)


def _floats(rng, *shape):
    return rng.uniform(-0.6, 0.6, shape).astype(np.float32)


def _integers(rng, dtype, shape, scale=None, gates=1):
    limit = min(np.iinfo(dtype).max, 9000)
    scales = scale and Quantization(np.repeat(scale * rng.uniform(1, 2, gates), shape[0] // gates), 0, 0)
    return Tensor.constant(rng.integers(-limit, limit, shape).astype(dtype), scales)


def lstm(rng, dtype, sequence, **options):
    batch, (features, units, outputs) = (
        int(rng.integers(1, 4)),
        map(int, rng.choice(SIZES[1:] if dtype == "float32" else SIZES, 3)),
    )
    options = _flags(rng, "cifg", "peephole", "projection", "layer_norm") | options
    options |= {"cell_clip": float(rng.choice([0, 0.7])), "projection_clip": float(rng.choice([0, 0.4]))}
    outputs, gates = outputs if options["projection"] else units, 4 - options["cifg"]
    rows = gates * units
    inputs = [("int8", (rows, features), 0.004, gates), ("int8", (rows, outputs), 0.004, gates), ("int32", (rows,))]
    inputs += [("int16", (rows - units,), 1e-4, gates - 1)] * options["peephole"]
    inputs += [("int8", (outputs, units), 0.004), ("int32", (outputs,))] * options["projection"]
    inputs += [("int16", (rows,), 1e-4, gates)] * options["layer_norm"]
    more, shape = _sequence(rng, batch, features) if sequence else ({}, (batch, features))
    if dtype == "float32":
        layer = (layers.UnidirectionalSequenceLstm if sequence else layers.Lstm)(**options, **more)
        states = [(_floats(rng, batch, size),) for size in (outputs, units)]
        return _network(rng, layer, (shape,), states, [_floats(rng, *given[1]) for given in inputs])
    options["gate_scales"] = tuple(rng.uniform(2e-4, 6e-4, gates).tolist())
    options["hidden_quantization"] = Quantization(0.008, 2) if options["projection"] else None
    layer = (layers.UnidirectionalSequenceLstm if sequence else layers.QLstm)(**options, **more)
    states = [
        (_integers(rng, "int8", (batch, outputs)).value, Quantization(0.007, -3)),
        (_integers(rng, "int16", (batch, units)).value, Quantization(2.0 ** -rng.integers(9, 16))),
    ]
    weights = [_integers(rng, *given) for given in inputs]
    return _network(rng, layer, (shape, "int8", Quantization(0.02, 5)), states, weights)


def quantized_lstm(rng):
    (batch, features, units), unit = map(int, rng.choice(SIZES, 3)), Quantization(1 / 128, 128)
    weights = [
        Tensor.constant(rng.integers(0, 256, (4 * units, size), np.uint8), Quantization(0.006, 121))
        for size in (features, units)
    ]
    states = (np.full((batch, units), 128, np.uint8), unit), (np.zeros((batch, units), np.int16), Quantization(2**-11))
    weights.append(_integers(rng, "int32", (4 * units,)))
    return _network(rng, layers.QuantizedLstm(), ((batch, features), "uint8", unit), states, weights)


def gru_or_rnn(rng, gated):
    batch, (features, units) = int(rng.integers(1, 4)), map(int, rng.choice(SIZES, 2))
    options, shape = _sequence(rng, batch, features)
    options["gate_clip"] = float(rng.choice([0, 0.5]))
    layer = layers.Gru(**options, **_flags(rng, "reset_after")) if gated else layers.Rnn("relu", **options)
    rows = units * (3 if gated else 1)
    weights = [_floats(rng, rows, features), _floats(rng, rows, units), *(_floats(rng, rows) for _ in range(1 + gated))]
    return _network(rng, layer, (shape,), [(_floats(rng, batch, units),)], weights)


def recurrent_networks(seed):
    """Return each layer in each type. The seed picks the options, and half of the LSTMs have them all."""
    rng, everything = np.random.default_rng(seed), {"peephole": True, "projection": True, "layer_norm": True}
    lstms = [
        lstm(rng, dtype, sequence, **(everything if (sequence + seed) % 2 else {}))
        for dtype in ("float32", "int8")
        for sequence in (False, True)
    ]
    return [*lstms, quantized_lstm(rng), gru_or_rnn(rng, True), gru_or_rnn(rng, False)]
