"""Each value is judged against its own size and that of its like, whatever else its tensor holds."""

import numpy as np
import pytest

import neonsmith as ns
from neonsmith import layers
from neonsmith.checking.expectation import Expectation

WEIGHTS = np.random.default_rng(0).normal(size=(8, 16)).astype(np.float32)
X = {"x": np.random.default_rng(1).uniform(-1, 1, (1, 16)).astype(np.float32)}
A76 = ns.Target.for_cpu("cortex-a76")


def head(*steps, weights=WEIGHTS, bias=0):
    """A product, and then layers, each with its constants."""
    network = ns.Network()
    y = network.add(layers.FullyConnected(), network.input("x", (1, 16)), weights, np.zeros(8, np.float32) + bias)
    for layer, *constants in steps:
        y = network.add(layer, y, *(np.float32(constant) for constant in constants))
    network.output("y", y)
    return network


def passes(network, y, **options):
    return Expectation.of(network, ns.optimize(network, A76, **options), X).judge({"y": y}).passed


def answer(network):
    return ns.evaluate(network, X)["y"]


MASK = np.float32([0] * 7 + [-1e4])
MASKED = {"added": ([(layers.ElementwiseBinary("add"), MASK)], 0), "in the bias": ([], MASK)}
BOXES = [(layers.Activation("sigmoid"),), (layers.ElementwiseBinary("multiply"), [640] * 4 + [1] * 4)]


@pytest.mark.parametrize("fp16", [False, True])
@pytest.mark.parametrize(("steps", "bias"), MASKED.values(), ids=MASKED)
def test_a_mask_hides_no_logit(steps, bias, fp16):
    network = head(*steps, bias=bias)
    assert passes(network, answer(network) * np.float32(1.01 if fp16 else 1.00001), fp16=fp16)
    assert not passes(network, answer(head(*steps, weights=-WEIGHTS, bias=bias)), fp16=fp16)
    assert not passes(network, answer(network) + np.float32(1 if fp16 else 0.01), fp16=fp16)


@pytest.mark.parametrize(
    ("more", "fp16"), [([], False), ([], True), ([(layers.Quantize("int16", ns.Quantization(1 / 32)),)], False)]
)
def test_coordinates_hide_no_score(more, fp16):
    good, blind = (head(*BOXES, *more, bias=np.float32([0] * 4 + [bias] * 4)) for bias in (6, -30))
    assert passes(good, answer(good), fp16=fp16)
    assert not passes(good, answer(blind), fp16=fp16)


def test_small_outputs_are_judged_on_their_own_scale():
    network = head(weights=1e-6 * WEIGHTS)
    assert not passes(network, answer(network) * np.float32(1.01))


def test_a_sum_that_cancels_may_be_off_as_its_like_are():
    network = head(bias=-answer(head())[0] * (np.arange(8) == 0))
    assert abs(answer(network)[0, 0]) < 1e-6
    assert passes(network, answer(network) + np.float32(1e-5))
    assert not passes(network, answer(network) + np.float32(1e-2))


@pytest.mark.parametrize(("lead", "passed"), [(1e-6, True), (1e-2, False)])
def test_only_a_near_tie_excuses_an_index(lead, passed):
    logits = np.float32([1 + lead, 1] + [0] * 6)
    network = head((layers.ArgMinMax("max", -1),), bias=logits - answer(head())[0])
    assert passes(network, 1 - answer(network)) == passed
    assert not passes(network, answer(network) + 5)


@pytest.mark.parametrize(("square", "passed"), [(5.5, True), (5.2, False)])
def test_a_model_has_more_room_only_where_its_own_last_bits_tip_roundings(square, passed):
    network = ns.Network()
    y = network.add(layers.Activation("square"), network.input("x", (64,)))
    y = network.add(layers.Quantize("int8", ns.Quantization(1.0)), y)
    network.output("y", network.add(layers.Dequantize(), y))
    inputs = {"x": np.full(64, np.sqrt(square), np.float32)}
    expectation = Expectation.of(network, ns.optimize(network, A76), inputs)
    assert expectation.judge({"y": np.float32([5, 6] * 32)}).passed == passed
    assert not expectation.judge({"y": np.float32([5, 3] * 32)}).passed


@pytest.mark.parametrize(
    "condition", [(layers.ElementwiseUnary("is_nan"),), (layers.Comparison("less"), np.zeros((), np.float32))]
)
def test_a_choice_between_floats_leaves_them_their_tolerance(condition):
    network, (layer, *constants) = ns.Network(), condition
    x = network.add(layers.FullyConnected(), network.input("x", (1, 16)), WEIGHTS)
    chosen = network.add(layers.Select(), network.add(layer, x, *constants), np.zeros((), np.float32), x)
    network.output("y", network.add(layers.FullyConnected(), chosen, WEIGHTS.T))
    assert passes(network, answer(network) * np.float32(1.00001))
    assert not passes(network, answer(network) * np.float32(1.01))
