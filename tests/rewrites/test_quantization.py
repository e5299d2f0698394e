"""Layers between Dequantize and Quantize become integer layers, with the bits of ONNX Runtime's integer operators."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from neonsmith import Network, Quantization, layers
from neonsmith.graph import evaluate
from neonsmith.rewrites import rewrite, with_integer_layers
from tests.rewriting import kinds

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(-128, 128, (1, 4, 6, 6), np.int8)
WEIGHTS = RANDOM.integers(-60, 60, (3, 4, 3, 3), np.int8)
MATRIX = RANDOM.integers(-60, 60, (6, 3), np.int8)
BIAS = RANDOM.integers(-3000, 3000, 3, np.int32)
IN, OUT, SCALES = Quantization(0.03, -5), Quantization(0.07, 11), np.float32([0.004, 0.007, 0.002])


def onnx_runtime(operator, *constants):
    """Run one of the QLinear operators on X."""
    given = [np.float32(IN.scale), np.int8(IN.zero_point), constants[0], SCALES, np.zeros(3, np.int8)]
    given += [np.float32(OUT.scale), np.int8(OUT.zero_point), *constants[1:]]
    initializers = [numpy_helper.from_array(np.asarray(value), f"c{index}") for index, value in enumerate(given)]
    node = helper.make_node(operator, ["x", *(tensor.name for tensor in initializers)], ["y"])
    x, y = (helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(X.dtype), None) for name in "xy")
    graph = helper.make_graph([node], operator, [x], [y], initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": X})[0]


def between_conversions(compute):
    """Return the rewritten graph, its result, and the result of the float32 spelling."""
    network = Network()

    def real(values, scales, axis):
        return network.add(layers.Dequantize(), network.constant(values, Quantization(scales, 0, axis)))

    y = compute(network.add, network.add(layers.Dequantize(), network.input("x", X.shape, "int8", IN)), real)
    network.output("y", network.add(layers.Quantize("int8", OUT, "even"), y))
    graph = rewrite(network.graph)
    assert all(x.dtype.kind == "i" for node in graph for x in (*node.inputs, *node.outputs)), kinds(graph)
    result, meant, spelled = (
        evaluate(version, {"x": X})["y"] for version in (graph, with_integer_layers(network.graph), network.graph)
    )
    np.testing.assert_array_equal(result, meant)
    return graph, result, spelled


@pytest.mark.parametrize("bias_form", ["quantised", "finer", "float"])
@pytest.mark.parametrize("relu", [False, True])
def test_convolution(bias_form, relu):
    def compute(add, x, real):
        steps = SCALES * np.float32(IN.scale)
        forms = {"quantised": real(BIAS, steps, 0), "finer": real(BIAS * 4, steps / 4, 0), "float": BIAS * steps}
        y = add(layers.Convolution2d(layout="NCHW"), x, real(WEIGHTS, SCALES, 0), forms[bias_form])
        return add(layers.Activation("relu"), y) if relu else y

    graph, result, _ = between_conversions(compute)
    assert kinds(graph) == "Transpose Convolution2d Transpose"
    expected = onnx_runtime("QLinearConv", WEIGHTS, BIAS)
    np.testing.assert_array_equal(result, np.maximum(expected, OUT.zero_point) if relu else expected)


@pytest.mark.filterwarnings("error")
def test_a_bias_that_is_not_finite_stays_a_float():
    network = Network()
    x = network.add(layers.Dequantize(), network.input("x", X.shape, "int8", IN))
    weights = network.add(layers.Dequantize(), network.constant(WEIGHTS, Quantization(SCALES, 0, 0)))
    y = network.add(layers.Convolution2d(layout="NCHW"), x, weights, np.float32([np.inf, -np.inf, np.inf]))
    network.output("y", network.add(layers.Quantize("int8", OUT, "even"), y))
    result = evaluate(rewrite(network.graph), {"x": X})["y"]
    assert [np.unique(result[:, channel]).tolist() for channel in range(3)] == [[127], [-128], [127]]


def test_a_dead_channel_whose_bias_fills_32_bits():
    scales, bias = np.array(SCALES, np.float32), BIAS.copy()
    scales[0], bias[0] = 1e-8, 2**31 - 9

    def compute(add, x, real):
        operands = real(WEIGHTS, scales, 0), real(bias, scales * np.float32(IN.scale), 0)
        return add(layers.Convolution2d(layout="NCHW"), x, *operands)

    graph, result, spelled = between_conversions(compute)
    assert kinds(graph) == "Transpose Convolution2d Transpose"
    assert np.abs(graph.nodes[1].inputs[2].value).max() < 2**30
    np.testing.assert_array_equal(result[:, 0], spelled[:, 0])


@pytest.mark.parametrize("transposed", [False, True])
def test_matrix_product(transposed):
    def compute(add, x, real):
        weights = real(MATRIX, SCALES, 1)
        if transposed:
            return add(layers.FullyConnected(), x, add(layers.Transpose((1, 0)), weights))
        return add(layers.BatchMatMul(), x, weights)

    graph, result, _ = between_conversions(compute)
    assert kinds(graph) == "FullyConnected"
    np.testing.assert_array_equal(result, onnx_runtime("QLinearMatMul", MATRIX))


@pytest.mark.parametrize(
    ("layer", "operands", "steps"),
    [
        (layers.Addition(), 2, 0),
        (layers.ElementwiseBinary("multiply", bounds=(0.035, 2.485)), 2, 0),
        (layers.Activation("hard_swish"), 1, 0),
        (layers.Concat(1), 2, 0),
        (layers.Pooling2d("max", 2, layout="NCHW"), 1, 0),
        # These sum integers where the spelling sums floats, so a tie may fall the other way.
        (layers.Pooling2d("average", 2, layout="NCHW"), 1, 1),
        (layers.Mean((2, 3)), 1, 1),
        (layers.Softmax(1), 1, 1),
        (layers.Resize((9, 9), layout="NCHW"), 1, 1),
    ],
    ids=lambda value: type(value).__name__,
)
def test_layers_without_weights(layer, operands, steps):
    _, result, spelled = between_conversions(lambda add, x, real: add(layer, *[x] * operands))
    np.testing.assert_allclose(result.astype(int), spelled, rtol=0, atol=steps)
