"""What the tests of the rewrites share."""

import numpy as np

from neonsmith import Network, Quantization
from neonsmith.graph import evaluate
from neonsmith.rewrites import rewrite
from tests.harness import mismatch, random_inputs

IMAGE = (1, 6, 6, 4)
INT8 = {"dtype": "int8", "quantization": Quantization(0.05, -10)}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def chain(*steps, shape=IMAGE, dtype="float32", quantization=None, also=None):
    """Return a network that applies each step: a layer, or a layer with its further inputs.

    `also` is the number of a step whose result is a second output.
    """
    network = Network()
    x = network.input("x", shape, dtype, quantization)
    for index, step in enumerate(steps):
        layer, *others = step if isinstance(step, tuple) else (step,)
        x = network.add(layer, x, *others)
        if index == also:
            network.output("also", x)
    network.output("y", x)
    return network


def rewritten(network, **options):
    """Return the rewritten graph, having checked that its results are the network's."""
    graph = rewrite(network.graph, **options)
    inputs = random_inputs(network.graph)
    expected, actual = evaluate(network.graph, inputs), evaluate(graph, inputs)
    assert list(actual) == list(expected)
    for name in expected:
        assert not mismatch(actual[name], expected[name], 1e-2 if options.get("fp16") else 1e-4), kinds(graph)
    return graph


def kinds(graph):
    return " ".join(type(node.layer).__name__ for node in graph)
