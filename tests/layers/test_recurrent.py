"""The float recurrent layers against ONNX Runtime. The importer's tests hold the quantised ones to LiteRT."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from neonsmith import layers
from neonsmith.errors import ModelError
from neonsmith.graph import Quantization, Tensor
from neonsmith.network import Network

TIME, BATCH, FEATURES, UNITS = 5, 3, 4, 6
LENGTHS = np.int32([5, 2, 3])


def onnx_runtime(operator, inputs, outputs, **attributes):
    names = [f"y{index}" for index in range(outputs)]
    constants = [numpy_helper.from_array(value, f"x{index}") for index, value in enumerate(inputs)]
    node = helper.make_node(operator, [constant.name for constant in constants], names, hidden_size=UNITS, **attributes)
    results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
    model = helper.make_model_gen_version(
        helper.make_graph([node], "graph", [], results, constants), opset_imports=[helper.make_opsetid("", 14)]
    )
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {})


def values(gates):
    """Return x, weights, recurrent weights, two biases and two states."""
    rng, rows = np.random.default_rng(0), gates * UNITS
    shapes = (TIME, BATCH, FEATURES), (rows, FEATURES), (rows, UNITS), (rows,), (rows,), (BATCH, UNITS), (BATCH, UNITS)
    return [rng.uniform(-1, 1, shape).astype(np.float32) for shape in shapes]


def assert_same(layer, inputs, expected):
    for ours, theirs in zip(
        layer.fold([*map(Tensor.constant, inputs), Tensor.constant(LENGTHS)]), expected, strict=True
    ):
        np.testing.assert_allclose(ours.value, theirs.reshape(ours.shape), atol=1e-5)


@pytest.fixture(params=["forward", "reverse"])
def directions(request):
    """Our options and ONNX's attributes."""
    ours = {"time_major": True, "masked": True, "reverse": request.param == "reverse", "gate_clip": 1.25}
    return ours, {"direction": request.param, "clip": 1.25}


def test_rnn(directions):
    x, weights, recurrent, bias, more, hidden, _ = values(1)
    inputs = [x, weights[None], recurrent[None], np.hstack([bias, more])[None], LENGTHS, hidden[None]]
    expected = onnx_runtime("RNN", inputs, 2, activations=["LeakyRelu"], activation_alpha=[0.25], **directions[1])
    assert_same(
        layers.Rnn(("leaky_relu", 0.25, None), **directions[0]), [x, hidden, weights, recurrent, bias + more], expected
    )


@pytest.mark.parametrize("reset_after", [False, True])
def test_gru(directions, reset_after):
    x, weights, recurrent, bias, more, hidden, _ = values(3)
    inputs = [x, weights[None], recurrent[None], np.hstack([bias, more])[None], LENGTHS, hidden[None]]
    expected = onnx_runtime("GRU", inputs, 2, linear_before_reset=int(reset_after), **directions[1])
    assert_same(
        layers.Gru(reset_after=reset_after, **directions[0]), [x, hidden, weights, recurrent, bias, more], expected
    )


def test_lstm(directions):
    x, weights, recurrent, bias, more, hidden, cell = values(4)
    peepholes = more[: 3 * UNITS]

    def reordered(stacked, order=(0, 3, 1, 2)):
        return np.concatenate([np.split(stacked, len(order))[gate] for gate in order])[None]

    inputs = [x, reordered(weights), reordered(recurrent), np.hstack([reordered(bias), 0 * more[None]]), LENGTHS]
    inputs += [hidden[None], cell[None], reordered(peepholes, (0, 2, 1))]
    expected = onnx_runtime("LSTM", inputs, 3, activations=["Sigmoid", "Relu", "Softsign"], **directions[1])
    layer = layers.UnidirectionalSequenceLstm(
        peephole=True, activation="relu", output_activation="softsign", **directions[0]
    )
    assert_same(layer, [x, hidden, cell, weights, recurrent, bias, peepholes], expected)


@pytest.mark.parametrize(
    ("layer", "shapes", "message"),
    [
        (layers.Lstm(), [(1, 3), (1, 2), (1, 2), (6, 3), (8, 2), (8,)], r"the weights must be \[8, 3\]"),
        (
            layers.Lstm(peephole=True),
            [(1, 3), (1, 2), (1, 2), (8, 3), (8, 2), (8,)],
            "after the bias it takes peepholes",
        ),
        (layers.QLstm(), [(1, 3)], "must be int8"),
        (layers.UnidirectionalSequenceLstm(), [(1, 3)], "must have 3 axes"),
        (layers.Gru(), [(1, 5, 3), (2, 2), (6, 3), (6, 2), (6,), (6,)], r"the hidden state must be \[1, 2\]"),
        (layers.Rnn(masked=True), [(1, 5, 3), (1, 2), (2, 3), (2, 2), (2,), (1,)], "must hold 1 lengths"),
        (layers.RealFft(), [(12,)], "must be 2, 4, 8"),
        (layers.DetectionPostProcess(3), [(1, 9, 4), (1, 9, 5), (9, 4)], r"the scores must be \[1, 9, 3\]"),
    ],
)
def test_a_mistake_is_reported_as_the_layer_is_added(layer, shapes, message):
    with pytest.raises(ModelError, match=f"Layer 'mine' .*{message}"):
        Network().add(layer, *(np.zeros(shape, np.float32) for shape in shapes), name="mine")


def test_a_quantised_cell_needs_a_power_of_two():
    x, hidden, weights, recurrent = (
        Tensor.constant(np.zeros(shape, np.int8), Quantization(0.01)) for shape in ((1, 3), (1, 2), (8, 3), (8, 2))
    )
    cell = Tensor.constant(np.zeros((1, 2), np.int16), Quantization(0.001))
    with pytest.raises(ModelError, match="power of two"):
        Network().add(layers.QLstm(), x, hidden, cell, weights, recurrent, np.zeros(8, np.int32))
