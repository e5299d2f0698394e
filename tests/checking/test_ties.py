"""A value within its last bits of a step may fall on either side, and that excuses nothing else."""

import numpy as np
import pytest

import neonsmith as ns
from neonsmith import layers
from neonsmith.checking.expectation import Expectation

A76 = ns.Target.for_cpu("cortex-a76")
HEAD = (np.random.default_rng(0).normal(size=(4, 32)) / 64).astype(np.float32)
ROWS, TIE = 40, (3, 5)


def greater(network, x, other=1):
    other = np.float32(other) if isinstance(other, int) else other
    return network.add(layers.Cast("float32"), network.add(layers.Comparison("greater"), x, other))


def model(step, head=HEAD):
    network = ns.Network()
    y = step(network, network.add(layers.FullyConnected(), network.input("x", (ROWS, 32)), np.eye(32, dtype="f")))
    network.output("y", y if head is None else network.add(layers.FullyConnected(), y, head))
    return network


def data(at_tie):
    x = np.random.default_rng(1).choice(np.float32([-0.4, 0.3, 0.7, 1.3]), (ROWS, 32))
    x[TIE] = at_tie
    return x


def passes(network, x, y):
    return Expectation.of(network, ns.optimize(network, A76), {"x": x}).judge({"y": np.float32(y)}).passed


def unary(name):
    return lambda network, x: network.add(layers.ElementwiseUnary(name), x)


STEPS = {
    "greater": (greater, lambda x: x > 1, 1),
    "floor": (unary("floor"), np.floor, 1),
    "ceil": (unary("ceil"), np.ceil, 1),
    "round": (unary("round"), np.rint, 0.5),
    "sign": (unary("sign"), np.sign, 0),
}


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize(("step", "function", "edge"), STEPS.values(), ids=STEPS)
def test_a_near_tie_may_go_either_way_and_nothing_else_may(step, function, edge, side):
    network, other_way = model(step), function(data(edge - side * 1e-6)) @ HEAD.T
    assert passes(network, data(edge + side * 1e-6), other_way)
    assert not passes(network, data(edge + side * 1e-3), other_way)
    other_way[TIE[0] + 1] += 0.01
    assert not passes(network, data(edge + side * 1e-6), other_way)


def test_a_tie_has_two_answers_and_nothing_between_them():
    network = model(greater, head=np.ones((4, 32), np.float32) * (np.arange(32) == TIE[1]))
    y = np.repeat(data(1 + 1e-6)[:, TIE[1], None] > 1, 4, axis=1)
    assert passes(network, data(1 + 1e-6), y)
    y[TIE[0]] = 0
    assert passes(network, data(1 + 1e-6), y)
    y = np.float32(y)
    y[TIE[0]] = 0.9
    assert not passes(network, data(1 + 1e-6), y)


def test_a_mask_may_differ_at_its_tie_alone():
    network, mask = model(greater, head=None), data(1.1) > 1
    assert passes(network, data(1 - 1e-6), mask)
    mask[0, 0] ^= True
    assert not passes(network, data(1 - 1e-6), mask)


def test_the_zeros_of_a_relu_are_no_ties():
    network = model(lambda network, x: greater(network, network.add(layers.Activation("relu"), x), 0))
    right = (data(1) > 0) @ HEAD.T
    assert passes(network, data(1), right)
    assert not passes(network, data(1), right + 0.01)


def test_a_value_and_its_own_maximum_are_no_tie():
    network = model(lambda network, x: greater(network, network.add(layers.Reduce("max", (0, 1)), x), x))
    right = (data(2) < 2) @ HEAD.T
    assert passes(network, data(2), right)
    right[TIE[0]] += 0.01
    assert not passes(network, data(2), right)


@pytest.mark.parametrize("at_tie", [1, np.nextafter(np.float32(1), 2), 1 + 3e-7])
def test_the_closest_ties_count_too(at_tie):
    assert passes(model(greater), data(at_tie), (data(0 if at_tie > 1 else 2) > 1) @ HEAD.T)


@pytest.mark.parametrize("tipped", [(0,), (1, 4), (0, 2, 3), (0, 1, 2, 3, 4, 5)])
def test_any_of_the_ties_that_meet_in_one_sum_may_tip(tipped):
    head = np.random.default_rng(2).normal(size=(16, 32)).astype(np.float32)
    x = data(0)
    x[0, :6] = 1 + 1e-6
    mask = x > 1
    mask[0, tipped] = False
    assert passes(model(greater, head), x, mask @ head.T)
    assert not passes(model(greater, head), x, mask @ head.T * 1.001)


def test_more_ties_than_there_are_trials_may_tip_in_a_picture():
    network = ns.Network()
    sums = network.add(layers.FullyConnected(), network.input("x", (2000, 32)), np.eye(32, dtype="f"))
    network.output("y", unary("floor")(network, sums))
    x = np.full((2000, 32), 7.5, np.float32)
    x[:600, 0] = 7 + 1e-6
    y = np.floor(x)
    y[:600:2, 0] = 6
    assert passes(network, x, y)
    y[1, 0] = 8
    assert not passes(network, x, y)


def test_a_tie_before_a_softmax_excuses_no_small_score():
    head = np.random.default_rng(2).normal(size=(1000, 32)).astype(np.float32)
    network = model(
        lambda network, x: network.add(
            layers.Softmax(), network.add(layers.FullyConnected(), greater(network, x), head)
        ),
        head=None,
    )
    powers = np.exp(np.float64(data(0) > 1) @ head.T)
    scores = powers / powers.sum(axis=1, keepdims=True)
    assert passes(network, data(1 + 1e-6), scores)
    scores[TIE[0]] = 0
    assert not passes(network, data(1 + 1e-6), scores)


def masked(network, x):
    return network.add(layers.ElementwiseBinary("add"), x, np.where(np.arange(32) < 8, 0, -1e9).astype(np.float32))


def clipped(network, x):
    return network.add(layers.ElementwiseBinary("minimum"), x, np.float32(2))


@pytest.mark.parametrize("before", [masked, clipped])
def test_a_rare_hit_is_no_tie(before):
    def hits(network, x):
        is_hit = network.add(layers.Comparison("greater_or_equal"), before(network, x), np.float32(2))
        return network.add(layers.Select(), is_hit, x, np.float32(0))

    x = data(7)
    assert passes(model(hits, head=None), x, x * (x > 2))
    assert not passes(model(hits, head=None), x, x * 0)


def test_sums_of_whole_numbers_are_no_ties():
    x = np.rint(data(2))
    assert passes(model(lambda network, x: greater(network, x, 2), head=None), x, x > 2)
    assert not passes(model(lambda network, x: greater(network, x, 2), head=None), x, x >= 2)


def test_the_values_that_one_tie_moves_go_together():
    network = model(greater, head=np.ones((4, 32), np.float32) * (np.arange(32) == TIE[1]))
    y = np.repeat(data(0)[:, TIE[1], None] > 1, 4, axis=1)
    assert passes(network, data(1 + 1e-6), y)
    y[TIE[0], 0] = 1
    assert not passes(network, data(1 + 1e-6), y)


def test_twins_cannot_both_fall_below_their_maximum():
    network = model(lambda network, x: greater(network, network.add(layers.Reduce("max", (0, 1)), x), x), head=None)
    x = data(2)
    x[0, 0] = 2
    assert passes(network, x, x < 2)
    assert not passes(network, x, np.ones_like(x))


@pytest.mark.parametrize("mask", [-1e9, -np.inf])
def test_a_tie_may_be_masked_or_not_and_then_has_its_own_margin(mask):
    def kept(network, x):
        is_kept = network.add(layers.Comparison("greater"), x, np.float32(1))
        return network.add(layers.Select(), is_kept, x, np.float32(mask))

    network, above, below = model(kept, head=None), data(1 + 1e-6), data(1 - 1e-6)
    assert passes(network, above, np.where(below > 1, below, mask))
    assert passes(network, below, np.where(above > 1, above, mask))
    assert not passes(network, below, np.where(above > 1, data(1.1), mask))
