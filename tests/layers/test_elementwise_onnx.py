"""The reference of the elementwise layers against ONNX Runtime: floats, plain integers and `rounding="even"`."""

import itertools

import numpy as np
import onnxruntime
import pytest
from onnx import helper

from neonsmith import layers
from neonsmith.graph import Quantization, Tensor
from tests.elementwise_cases import every, random_quantization, random_tensor, reference

activation, unary, binary = layers.Activation, layers.ElementwiseUnary, layers.ElementwiseBinary

SAME_NAMES = "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Neg Reciprocal Round Sign Sin Sinh"
ONE_OPERAND = [
    *((name, {}, unary(name.lower())) for name in (*SAME_NAMES.split(), "Sqrt", "Tan")),
    *((name, {}, activation(name.lower())) for name in ("Abs", "Gelu", "Mish", "Relu", "Selu", "Sigmoid")),
    *((name, {}, activation(name.lower())) for name in ("Softplus", "Softsign", "Sqrt", "Tanh")),
    ("Celu", {"alpha": 2.0}, activation("celu", 2)),
    ("Elu", {"alpha": 0.7}, activation("elu", 0.7)),
    ("Gelu", {"approximate": "tanh"}, activation("gelu_tanh")),
    ("HardSigmoid", {}, activation("hard_sigmoid")),
    ("HardSigmoid", {"alpha": 0.4, "beta": 0.1}, activation("hard_sigmoid", 0.4, 0.1)),
    ("HardSwish", {}, activation("hard_swish")),
    ("IsInf", {}, unary("is_inf")),
    ("IsNaN", {}, unary("is_nan")),
    ("LeakyRelu", {}, activation("leaky_relu")),
    ("ThresholdedRelu", {"alpha": 0.5}, activation("thresholded_relu", 0.5)),
]
NUMBERS = ("float32", "int32", "int64")
TWO_OPERANDS = [
    ("Add", {}, layers.Addition(), NUMBERS),
    ("And", {}, layers.LogicalBinary("and"), ("bool",)),
    ("BitShift", {"direction": "LEFT"}, binary("shift_left"), ("uint8",)),
    ("BitShift", {"direction": "RIGHT"}, binary("shift_right"), ("uint8",)),
    ("BitwiseAnd", {}, binary("bitwise_and"), ("int16",)),
    ("BitwiseOr", {}, binary("bitwise_or"), ("int8",)),
    ("BitwiseXor", {}, binary("bitwise_xor"), ("int64",)),
    ("Div", {}, layers.Division(), NUMBERS),
    ("Equal", {}, layers.Comparison("equal"), (*NUMBERS, "bool")),
    ("Greater", {}, layers.Comparison("greater"), NUMBERS),
    ("GreaterOrEqual", {}, layers.Comparison("greater_or_equal"), NUMBERS),
    ("Less", {}, layers.Comparison("less"), NUMBERS),
    ("LessOrEqual", {}, layers.Comparison("less_or_equal"), NUMBERS),
    ("Max", {}, layers.Maximum(), NUMBERS),
    ("Min", {}, layers.Minimum(), NUMBERS),
    ("Mod", {"fmod": 1}, binary("remainder"), NUMBERS),
    ("Mod", {}, binary("floor_mod"), ("int8", "int32", "int64")),
    ("Mul", {}, layers.Multiplication(), NUMBERS),
    ("Or", {}, layers.LogicalBinary("or"), ("bool",)),
    ("Pow", {}, binary("power"), NUMBERS),
    ("PRelu", {}, layers.Prelu(), ("float32",)),
    ("Sub", {}, layers.Subtraction(), NUMBERS),
    ("Xor", {}, layers.LogicalBinary("xor"), ("bool",)),
]


def run(operator, *arrays, **attributes):
    feed = {f"x{index}": np.asarray(array) for index, array in enumerate(arrays)}
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    node = helper.make_node(operator, feed, ["y"], **attributes)
    graph = helper.make_graph([node], operator, inputs, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]


def assert_agrees(actual, expected):
    tolerance = {"rtol": 1e-5, "atol": 1e-6} if expected.dtype.kind == "f" else {"rtol": 0}
    np.testing.assert_allclose(actual, expected, strict=True, **tolerance)


@pytest.mark.parametrize(("operator", "attributes", "layer"), ONE_OPERAND)
def test_functions_of_one_operand(operator, attributes, layer):
    x = np.append(np.arange(-6, 6, 0.125), [np.inf, -np.inf, np.nan] * operator.startswith("Is")).astype(np.float32)
    assert_agrees(reference(layer, x), run(operator, x, **attributes))


@pytest.mark.parametrize(
    ("operator", "attributes", "layer", "dtype"), [(*row[:3], dtype) for row in TWO_OPERANDS for dtype in row[3]]
)
def test_functions_of_two_operands(operator, attributes, layer, dtype):
    values = [0, 1] if dtype == "bool" else [1, 2, 3, 7] if dtype == "uint8" else [-7.5, -2, -1, 1, 2, 3, 6.25]
    x, y = (grid.astype(dtype) for grid in np.meshgrid(values, values))
    assert_agrees(reference(layer, x, y[:, :1]), run(operator, x, y[:, :1], **attributes))


def test_negations_and_select():
    generator = np.random.default_rng(0)
    condition, x, y = generator.random((3, 1)) < 0.5, np.arange(-2, 2), np.arange(6).reshape(2, 3, 1)
    assert_agrees(reference(unary("logical_not"), condition), run("Not", condition))
    assert_agrees(reference(unary("bitwise_not"), x), run("BitwiseNot", x))
    assert_agrees(reference(layers.Select(), condition, x, y), run("Where", condition, x, y))


def test_casts():
    for given, wanted in itertools.permutations(("float32", "float16", "int8", "uint8", "int32", "int64", "bool"), 2):
        x = np.array([0, 0.4, 1, 1.9, 100.7, *[-0.9, -2.5] * ("uint8" not in (given, wanted))]).astype(given)
        expected = run("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(wanted)))
        np.testing.assert_array_equal(reference(layers.Cast(wanted), x), expected, strict=True)


def test_batch_normalization():
    generator = np.random.default_rng(1)
    x, (mean, variance, beta, gamma) = generator.random((2, 3, 4, 5), np.float32), generator.random((4, 3), np.float32)
    expected = run("BatchNormalization", x, gamma, beta, mean, variance, epsilon=0.01)
    assert_agrees(reference(layers.BatchNormalization(0.01, "NCHW"), x, mean, variance, beta, gamma), expected)
    last = reference(layers.BatchNormalization(0.01), x.transpose(0, 2, 3, 1), mean, variance, beta, gamma)
    assert_agrees(last.transpose(0, 3, 1, 2), expected)


def quantize(x, quantization, dtype):
    return run("QuantizeLinear", x, *parameters(quantization, dtype))


def dequantize(x):
    return run("DequantizeLinear", x.value, *parameters(x.quantization, x.dtype))


def parameters(quantization, dtype):
    return np.array(quantization.scales, np.float32).squeeze(), np.array(quantization.zero_points, dtype).squeeze()


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("scales", [Quantization(0.5, 3), Quantization([0.5, 0.013, 2], [0, 7, 100], axis=1)])
def test_quantize_and_dequantize(dtype, scales):
    x = np.arange(-150, 150, 0.25, np.float32).reshape(-1, 3, 4)
    stored = Tensor.constant(reference(layers.Quantize(dtype, scales, "even"), x), scales)
    np.testing.assert_array_equal(stored.value, quantize(x, scales, dtype))
    np.testing.assert_array_equal(reference(layers.Dequantize(), stored), dequantize(stored))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize(("operator", "operation"), [("Add", "add"), ("Sub", "subtract"), ("Mul", "multiply")])
def test_rounding_to_even_is_arithmetic_between_conversions(operator, operation, dtype):
    generator = np.random.default_rng(2)
    x, y = Tensor.constant(every(dtype)[:, None], Quantization(0.25, 5)), random_tensor(generator, 256, f"q{dtype}")
    for wanted in (Quantization(0.5, 9), random_quantization(generator, dtype, 40)):
        expected = quantize(run(operator, dequantize(x), dequantize(y)), wanted, dtype)
        np.testing.assert_array_equal(
            reference(binary(operation, quantization=wanted, rounding="even"), x, y), expected
        )
