"""The vector functions against float64, element by element, to the errors that docs/numerics.md states."""

import math
from functools import cache

import numpy as np
import pytest

import neonsmith as ns
from neonsmith import layers
from neonsmith.kernels.elementwise.division import split_reciprocal
from tests.elementwise_cases import SPECIAL_FLOATS, reference

GENERATOR = np.random.default_rng(0)
SIZES = np.concatenate(
    [10 ** GENERATOR.uniform(-30, 30, 1000), 10 ** GENERATOR.uniform(-3, 4, 2000), np.arange(0, 20, 0.01)]
)
X = np.concatenate([np.repeat(SPECIAL_FLOATS, SPECIAL_FLOATS.size), SIZES, -SIZES]).astype(np.float32)
Y = np.concatenate([np.tile(SPECIAL_FLOATS, SPECIAL_FLOATS.size), GENERATOR.uniform(-4, 4, 2 * SIZES.size)]).astype(
    X.dtype
)
UNDERFLOW = 1e-37

erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)
unary, activation = layers.ElementwiseUnary, layers.Activation

# The layer, its meaning, and the relative and absolute errors allowed.
FUNCTIONS = {
    "exp": (unary("exp"), np.exp, 3e-7, UNDERFLOW),
    "log": (unary("log"), np.log, 3e-7, 0),
    "rsqrt": (unary("rsqrt"), lambda x: 1 / np.sqrt(x), 3e-7, 0),
    "erf": (unary("erf"), erf, 1e-6, 0),
    "sin": (unary("sin"), np.sin, 3e-7, 2e-7),
    "cos": (unary("cos"), np.cos, 3e-7, 2e-7),
    "tanh": (activation("tanh"), np.tanh, 1e-6, 0),
    "sigmoid": (activation("sigmoid"), lambda x: 1 / (1 + np.exp(-x)), 1e-6, UNDERFLOW),
    "elu": (activation("elu"), lambda x: np.where(x < 0, np.expm1(x), x), 1e-6, 0),
    "softplus": (activation("softplus"), lambda x: np.logaddexp(x, 0), 1e-6, UNDERFLOW),
    "gelu": (activation("gelu"), lambda x: np.where(x == -np.inf, 0, x / 2 * erfc(-x / math.sqrt(2))), 1e-7, 7e-7),
}
EXACT = [*map(unary, ("floor", "ceil", "round", "round_away", "sqrt", "reciprocal", "sign", "is_nan", "is_inf"))]
EXACT += [activation("relu"), activation("bounded_relu"), activation("hard_swish")]
DIVISORS = (3, 6, -0.1, 255, 49, 0.25, 1e-30)


@cache
def results(cpu, backend, fast_math=False):
    network = ns.Network()
    x, y = network.input("x", X.shape), network.input("y", Y.shape)
    for layer in [*(entry[0] for entry in FUNCTIONS.values()), *EXACT]:
        network.output(str(layer), network.add(layer, x))
    for divisor in DIVISORS:
        network.output(str(divisor), network.add(layers.Division(), x, np.float32(divisor)))
    for operation in ("power", "divide", "maximum"):
        network.output(operation, network.add(layers.ElementwiseBinary(operation), x, y))
    with ns.connect(cpu) as board:
        program = ns.compile(network, board.target, backends=[backend], fast_math=fast_math)
        return board.run(program, {"x": X, "y": Y}).outputs


@pytest.fixture(autouse=True)
def quiet_arithmetic():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(
    params=[("emulator:cortex-a53", "neon"), ("emulator:cortex-a7", "neon"), ("local", "portable")], ids=str
)
def outputs(request):
    return results(*request.param)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(outputs, name):
    layer, meaning, relative, absolute = FUNCTIONS[name]
    np.testing.assert_allclose(outputs[str(layer)], meaning(X.astype(float)).astype(X.dtype), relative, absolute)


def test_saturation_is_exact(outputs):
    far = np.abs(X) > 10
    for name in ("erf", "tanh"):
        np.testing.assert_array_equal(outputs[str(FUNCTIONS[name][0])][far], np.sign(X[far]))
    far = np.abs(X) > 110
    np.testing.assert_array_equal(outputs[str(activation("sigmoid"))][far], X[far] > 0)


def test_power(outputs):
    expected = np.power(X.astype(float), Y.astype(float)).astype(X.dtype)
    np.testing.assert_allclose(outputs["power"], expected, 2e-5, UNDERFLOW)
    whole = (np.rint(X) == X) & (np.rint(Y) == Y) & (np.abs(expected) >= 1) & (np.abs(expected) < 2**24)
    np.testing.assert_array_equal(outputs["power"][whole], expected[whole])


def test_plain_arithmetic_is_exact(outputs):
    for layer in EXACT:
        np.testing.assert_array_equal(outputs[str(layer)], reference(layer, X), err_msg=str(layer))
    for divisor in DIVISORS:
        expected = X / np.float32(divisor)
        tiny = np.abs(expected) < 1e-25  # where the low part of a split reciprocal may underflow
        np.testing.assert_array_equal(outputs[str(divisor)][~tiny], expected[~tiny], err_msg=str(divisor))
        np.testing.assert_allclose(outputs[str(divisor)][tiny], expected[tiny], 3e-7, err_msg=str(divisor))
    np.testing.assert_array_equal(outputs["divide"], X / Y)
    np.testing.assert_array_equal(outputs["maximum"], np.maximum(X, Y))


def test_fast_math_is_coarser_within_its_bound():
    rough, fine = results("emulator:cortex-a53", "neon", fast_math=True), results("emulator:cortex-a53", "neon")
    for name in (str(activation("sigmoid")), "divide"):
        np.testing.assert_allclose(rough[name], fine[name], 2e-4, UNDERFLOW)
        assert not np.array_equal(rough[name], fine[name], equal_nan=True)


def test_split_reciprocals_divide_every_significand_exactly():
    divisors = np.random.default_rng(1).uniform(1, 2, 200).astype(np.float32)
    parts = {divisor: split_reciprocal(float(divisor)) for divisor in divisors}
    usable = [divisor for divisor in divisors if parts[divisor]]
    assert 170 < len(usable) < 200
    x = np.arange(2**23, 2**24, dtype=np.float32)
    for divisor in usable[:5]:
        high, low = parts[divisor]
        assert np.array_equal((x.astype(float) * high + x * np.float32(low)).astype(np.float32), x / divisor)
