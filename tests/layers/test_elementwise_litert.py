"""The reference of the elementwise layers against LiteRT's reference kernels: quantised results to the bit."""

from dataclasses import replace

import numpy as np
import pytest

from neonsmith import layers
from neonsmith.graph import Quantization, Tensor
from tests.elementwise_cases import every, random_quantization, random_tensor, reference
from tests.tflite_builder import Fed, run_operator

BYTES, SIGNED, ALL = ("int8", "uint8"), ("int8", "int16"), ("int8", "uint8", "int16")
TRIALS = 12

# LiteRT's operator, its options, our layer, and the quantised types that LiteRT has a kernel for.
UNARY = [
    ("ABS", {}, layers.ElementwiseUnary("abs"), SIGNED),
    ("ELU", {}, layers.Activation("elu"), ("int8",)),
    ("EXP", {}, layers.ElementwiseUnary("exp"), SIGNED),
    ("GELU", {}, layers.Activation("gelu"), ALL),
    ("GELU", {"approximate": True}, layers.Activation("gelu_tanh"), ALL),
    ("HARD_SWISH", {}, layers.Activation("hard_swish"), BYTES),
    ("LEAKY_RELU", {"alpha": 0.2}, layers.Activation("leaky_relu", 0.2), ALL),
    ("LEAKY_RELU", {"alpha": -1.7}, layers.Activation("leaky_relu", -1.7), ALL),
    ("LOG", {}, layers.ElementwiseUnary("log"), SIGNED),
    ("LOGISTIC", {}, layers.Activation("sigmoid"), ALL),
    ("RELU", {}, layers.Activation("relu"), ALL),
    ("RELU6", {}, layers.Activation("bounded_relu", 6), ALL),
    ("RELU_N1_TO_1", {}, layers.Activation("bounded_relu", 1, -1), BYTES),
    ("RSQRT", {}, layers.ElementwiseUnary("rsqrt"), SIGNED),
    ("SQRT", {}, layers.ElementwiseUnary("sqrt"), SIGNED),
    ("TANH", {}, layers.Activation("tanh"), ALL),
]
BINARY = [
    ("ADD", {}, layers.Addition(), ALL),
    ("ADD", {"fused_activation_function": "RELU6"}, layers.Addition(bounds=(0, 6)), ALL),
    ("DIV", {}, layers.Division(), BYTES),
    ("MUL", {}, layers.Multiplication(), ALL),
    ("PRELU", {}, layers.Prelu(), BYTES),
    ("SQUARED_DIFFERENCE", {}, layers.ElementwiseBinary("squared_difference"), ("int8",)),
    ("SUB", {}, layers.Subtraction(), ALL),
]
COMPARISONS = {
    "EQUAL": "equal",
    "NOT_EQUAL": "not_equal",
    "LESS": "less",
    "LESS_EQUAL": "less_or_equal",
    "GREATER": "greater",
    "GREATER_EQUAL": "greater_or_equal",
}


def for_each_type(table):
    rows = [pytest.param(*row[:3], dtype, id=f"{row[0]}-{dtype}") for row in table for dtype in row[3]]
    return pytest.mark.parametrize(("operator", "options", "layer", "dtype"), rows)


def litert(operator, tensors, **options):
    return run_operator(operator, [Fed(x.value, x.quantization) for x in tensors], **options)[0]


def pairs(generator, dtype):
    """Every pair of 8-bit values, or as many random ones of 16 bits."""
    if dtype == "int16":
        return [random_tensor(generator, 65536, "qint16") for _ in range(2)]
    return [Tensor.constant(grid, random_quantization(generator, dtype)) for grid in np.meshgrid(*[every(dtype)] * 2)]


def fixed_output(operator, dtype):
    """The quantisation that LiteRT demands of an operator's output, if any."""
    if operator in ("LOGISTIC", "TANH") and dtype == "int16":
        return Quantization(2**-15)
    return Quantization(2**-8, np.iinfo(dtype).min) if operator == "LOGISTIC" else None


@for_each_type(UNARY)
def test_quantised_functions_of_one_operand(operator, options, layer, dtype):
    generator = np.random.default_rng(0)
    for trial in range(TRIALS):
        given = Quantization(2.0 ** (trial - 12)) if trial < 2 else random_quantization(generator, dtype, trial * 2)
        wanted = fixed_output(operator, dtype) or random_quantization(generator, dtype, trial * 2 + 1)
        values = every(dtype)
        x = Tensor.constant(values[values >= given.zero_point] if "SQRT" in operator else values, given)
        expected = litert(operator, [x], quantization=wanted, **options)
        # LiteRT samples this one with its host's erfcf, whose last bit is not always right, and shows in 16 bits.
        slack = (layer, dtype) == (layers.Activation("gelu"), "int16")
        np.testing.assert_allclose(reference(replace(layer, quantization=wanted), x), expected, rtol=0, atol=slack)


@for_each_type(BINARY)
def test_quantised_functions_of_two_operands(operator, options, layer, dtype):
    generator = np.random.default_rng(1)
    for _ in range(TRIALS):
        x, y = pairs(generator, dtype)
        wanted = random_quantization(generator, dtype, 16)
        if operator == "DIV":
            # LiteRT refuses to divide by 0, and a quotient of a step or so makes it shift by more than 31 bits.
            a, b = (np.abs(reference(layers.Dequantize(), t)) for t in (x, y))
            defined = (b > 0) & (a >= 4 * wanted.scale * b)
            x, y = (Tensor.constant(t.value[defined], t.quantization) for t in (x, y))
        expected = litert(operator, [x, y], quantization=wanted, **options)
        np.testing.assert_array_equal(reference(replace(layer, quantization=wanted), x, y), expected)


@pytest.mark.parametrize("dtype", ALL)
def test_quantised_maximum_and_minimum(dtype):
    x, y = pairs(np.random.default_rng(2), dtype)
    y = Tensor.constant(y.value, x.quantization)
    np.testing.assert_array_equal(reference(layers.Maximum(), x, y), litert("MAXIMUM", [x, y]))
    np.testing.assert_array_equal(reference(layers.Minimum(), x, y), litert("MINIMUM", [x, y]))


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("operator", COMPARISONS)
def test_quantised_comparisons(operator, dtype):
    operands = pairs(np.random.default_rng(3), dtype)
    actual = reference(layers.Comparison(COMPARISONS[operator]), *operands)
    np.testing.assert_array_equal(actual, litert(operator, operands, dtype="bool"))


@pytest.mark.parametrize(
    ("source", "dtype"),
    [(source, dtype) for source in ("float32", "qint8", "quint8") for dtype in ALL]
    + [("qint16", "int8"), ("qint16", "int16"), ("qint16", "int32")],
)
def test_quantize(source, dtype):
    generator = np.random.default_rng(4)
    for _ in range(TRIALS):
        x, wanted = (
            random_tensor(generator, 4099, source),
            random_quantization(generator, dtype, 2 ** (3 + 8 * (dtype == "int32"))),
        )
        expected = litert("QUANTIZE", [x], dtype=dtype, quantization=wanted)
        np.testing.assert_array_equal(reference(layers.Quantize(dtype, wanted), x), expected)


@pytest.mark.parametrize("source", ["qint8", "quint8", "qint16", "float16"])
def test_dequantize(source):
    x = random_tensor(np.random.default_rng(5), 1000, source)
    np.testing.assert_array_equal(reference(layers.Dequantize(), x), litert("DEQUANTIZE", [x], dtype="float32"))


def test_one_scale_for_each_channel():
    x = random_tensor(np.random.default_rng(6), (4, 3, 5), "float32")
    scales = Quantization([0.1, 0.02, 0.5], [-3, 0, 9], axis=1)
    stored = Tensor.constant(reference(layers.Quantize("int8", scales), x), scales)
    np.testing.assert_array_equal(stored.value, litert("QUANTIZE", [x], dtype="int8", quantization=scales))
    expected = litert("DEQUANTIZE", [stored], dtype="float32")
    np.testing.assert_array_equal(reference(layers.Dequantize(), stored), expected)


@pytest.mark.parametrize(("low", "high", "bits"), [(-6, 6, 8), (-0.1, 3.3, 4), (0.5, 2, 16), (-2, -1, 2)])
def test_fake_quantization(low, high, bits):
    x = random_tensor(np.random.default_rng(7), 1000, "float32")
    expected = litert("FAKE_QUANT", [x], min=low, max=high, num_bits=bits)
    np.testing.assert_array_equal(reference(layers.FakeQuantization(low, high, bits), x), expected)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize(
    ("operator", "operation"),
    [("FLOOR_DIV", "floor_divide"), ("FLOOR_MOD", "floor_mod"), ("SQUARED_DIFFERENCE", "squared_difference")],
)
def test_operations_that_onnx_lacks(operator, operation, dtype):
    operands = [Tensor.constant(grid.astype(dtype)) for grid in np.meshgrid([-7.5, -6, 0, 1, 5.25], [-3, -2.5, 1, 4])]
    np.testing.assert_array_equal(reference(layers.ElementwiseBinary(operation), *operands), litert(operator, operands))


def test_atan2():
    operands = [random_tensor(np.random.default_rng(seed), 100, "float32") for seed in (8, 9)]
    actual = reference(layers.ElementwiseBinary("atan2"), *operands)
    np.testing.assert_allclose(actual, litert("ATAN2", operands), rtol=1e-6)
