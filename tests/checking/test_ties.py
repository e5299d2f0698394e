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


def test_a_tie_that_decides_much_excuses_no_lost_score():
    network = model(greater, head=np.ones((4, 32), np.float32) * (np.arange(32) == TIE[1]))
    y = np.repeat(data(1 + 1e-6)[:, TIE[1], None] > 1, 4, axis=1)
    assert passes(network, data(1 + 1e-6), y)
    y[TIE[0]] = 0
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
