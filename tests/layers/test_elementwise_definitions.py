"""Values worked out from the definitions, where no other runtime settles them, and the refusal of mistakes."""

import numpy as np
import pytest

from neonsmith import layers
from neonsmith.errors import ModelError
from neonsmith.graph import Quantization, Tensor, TensorInfo
from neonsmith.network import Network
from tests.elementwise_cases import reference

LEAST, GREATEST = -(2**31), 2**31 - 1


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (layers.Activation("linear", 2, 1), [-3, 1, 7]),
        (layers.Activation("bounded_relu", 2, -1), [-1, 0, 2]),
        (layers.Activation("square"), [4, 0, 9]),
        (layers.Activation("silu"), [-2 / (1 + np.e**2), 0, 3 / (1 + np.e**-3)]),
        (layers.Activation("tanh", 2, 0.5), [2 * np.tanh(-1), 0, 2 * np.tanh(1.5)]),
        (layers.ElementwiseUnary("rsqrt"), [np.nan, np.inf, 3**-0.5]),
    ],
)
def test_functions(layer, expected):
    np.testing.assert_allclose(reference(layer, np.float32([-2, 0, 3])), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("operation", "x", "y", "expected"),
    [
        ("add", [GREATEST], [1], [LEAST]),
        ("divide", [7, -7, 5, LEAST], [2, 2, 0, -1], [3, -3, 0, LEAST]),
        ("floor_divide", [7, -7, 5, LEAST], [2, 2, 0, -1], [3, -4, 0, LEAST]),
        ("floor_mod", [-7, 7, 5, LEAST], [2, -2, 0, -1], [1, -1, 0, 0]),
        ("remainder", [-7, 7, 5, LEAST], [2, -2, 0, -1], [-1, 1, 0, 0]),
        ("power", [2, 2, -1, 0, 0], [31, -1, -3, 0, -1], [LEAST, 0, -1, 1, 0]),
        ("shift_left", [1, 1, 1], [31, 32, -1], [LEAST, 0, 0]),
        ("shift_right", [-8, -8, 8], [1, 32, -1], [-4, -1, 0]),
    ],
)
def test_integer_arithmetic_is_defined_everywhere(operation, x, y, expected):
    assert reference(layers.ElementwiseBinary(operation), np.int32(x), np.int32(y)).tolist() == expected


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64"])
def test_floats_saturate_as_integers(dtype):
    limits = np.iinfo(dtype)
    actual = reference(layers.Cast(dtype), np.float32([np.nan, np.inf, 1e30, -1e30, 2.9, -0.9]))
    assert actual.tolist() == [0, limits.max, limits.max, limits.min, 2, 0]


@pytest.mark.parametrize(("rounding", "expected"), [("twice", [1, -1, 2, 3, -3]), ("even", [1, -1, 2, 2, -2])])
def test_ties_of_quantize(rounding, expected):
    layer = layers.Quantize("int8", Quantization(1), rounding)
    assert reference(layer, np.float32([0.9, -0.9, 1.5, 2.5, -2.5])).tolist() == expected


def test_quantised_operands_of_different_scales_compare_by_meaning():
    x, y = Tensor.constant(np.int8([10, 10]), Quantization(1)), Tensor.constant(np.int8([12, 30]), Quantization(0.5))
    assert reference(layers.Maximum(), x, y).tolist() == [10, 15]
    assert reference(layers.Comparison("less"), x, y).tolist() == [False, True]


def test_quantised_division_by_zero_saturates():
    x, y = (Tensor.constant(np.int8(values), Quantization(1)) for values in ([5, -5, 0, 1], [0, 0, 0, 100]))
    assert reference(layers.Division(), x, y).tolist() == [127, -128, 0, 0]


def test_fused_adds_multiplies_and_adds():
    operands = [[1, 2], [3, 4], [2, -1], [1, 1]]
    assert reference(layers.Fused(bounds=(-4, 20)), *np.float32(operands)).tolist() == [9, -4]
    stored = [Tensor.constant(np.int8(values), Quantization(1)) for values in operands]
    assert reference(layers.Fused(quantization=Quantization(0.5, 1)), *stored).tolist() == [19, -9]


def test_quantised_batch_normalization():
    x = Tensor.constant(np.uint8([[14, 30]]), Quantization(0.5, 10))
    mean, variance, beta, gamma = np.float32([[1, 4], [4, 9], [0, 1], [6, -1]])
    assert reference(layers.BatchNormalization(0), x, mean, variance, beta, gamma).tolist() == [[16, 8]]


FLOATS, INTEGERS = TensorInfo((2, 3), "float32"), TensorInfo((2, 3), "int8")
QUANTISED = TensorInfo((2, 3), "int8", Quantization(0.5))
PER_CHANNEL = TensorInfo((2, 3), "int8", Quantization([1, 2], axis=0))


@pytest.mark.parametrize(
    ("layer", "infos", "message"),
    [
        (layers.Activation("rellu"), [FLOATS], "'rellu' is not one of abs, bounded_relu"),
        (layers.Activation("relu", 6), [FLOATS], "relu has no parameter a"),
        (layers.Activation("bounded_relu", 0, 6), [FLOATS], "upper bound a = 0.0 is below"),
        (layers.Activation("sigmoid"), [INTEGERS], "must be float or quantised"),
        (layers.Activation("relu", quantization=Quantization(1)), [FLOATS], "only quantised inputs"),
        (layers.Activation("relu"), [PER_CHANNEL], "Dequantize it first"),
        (layers.Addition(), [FLOATS, FLOATS.with_shape([2])], r"float32\[2, 3\], float32\[2\].*do not broadcast"),
        (layers.Addition(), [FLOATS, INTEGERS], "one type; add a Cast"),
        (layers.Addition(), [QUANTISED, INTEGERS], "all the inputs are quantised or none"),
        (layers.Addition(), [FLOATS], r"takes the inputs \(x, y\), but got 1"),
        (layers.Addition(bounds=(6, 0)), [FLOATS] * 2, "not in order"),
        (layers.Addition(rounding="once"), [QUANTISED] * 2, "not twice or even"),
        (layers.LogicalBinary("and"), [FLOATS] * 2, "must be bool"),
        (layers.Select(), [FLOATS] * 3, "condition must be bool"),
        (layers.Quantize("int8", Quantization(1)), [INTEGERS], "float or quantised"),
        (layers.Quantize("int8", Quantization([1, 2], axis=1)), [FLOATS], "do not fit the shape"),
        (layers.Dequantize(), [INTEGERS], "quantised or float"),
        (layers.ConvertFp16ToFp32(), [FLOATS], "must be float16"),
        (layers.FakeQuantization(1, 1), [FLOATS], "with the minimum first"),
        (layers.BatchNormalization(), [FLOATS, *[FLOATS.with_shape([2])] * 4], r"must have the shape \[3\]"),
    ],
)
def test_mistakes_are_named_as_the_layer_is_added(layer, infos, message):
    network = Network()
    inputs = [network.input(f"x{index}", x.shape, x.dtype, x.quantization) for index, x in enumerate(infos)]
    with pytest.raises(ModelError, match=f"'culprit'.*{message}"):
        network.add(layer, *inputs, name="culprit")
