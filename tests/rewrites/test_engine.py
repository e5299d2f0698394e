import sys
import tracemalloc

import numpy as np
import pytest

from neonsmith import Network, layers
from neonsmith.graph import evaluate
from neonsmith.rewrites import rewrite
from tests.rewriting import chain, kinds, normal, rewritten

RELU = layers.Activation("relu")


def convolution_and_relu(hints=(None, None)):
    network = Network()
    x = network.input("x", (1, 3, 5, 5))
    y = network.add(layers.Convolution2d(layout="NCHW"), x, normal(2, 3, 3, 3), name="conv", backend=hints[0])
    network.output("y", network.add(RELU, y, name="relu", backend=hints[1]))
    return network


def test_a_fused_layer_keeps_the_names_of_its_parts():
    first, convolution, last = rewritten(convolution_and_relu())
    assert (convolution.name, convolution.sources) == ("conv", ("conv", "relu"))
    assert first.sources == last.sources == ("conv",)


def test_a_hint_follows_its_layer_through_lowering_and_fusion():
    assert [node.backend for node in rewritten(convolution_and_relu(("portable", "portable")))] == ["portable"] * 3


@pytest.mark.parametrize("hints", [(None, "portable"), ("portable", None), ("neon", "portable")])
def test_layers_with_different_hints_stay_apart(hints):
    nodes = {node.name: node for node in rewritten(convolution_and_relu(hints))}
    assert (nodes["conv"].backend, nodes["relu"].backend) == hints


def test_a_tensor_that_becomes_a_state_is_not_fused_away():
    network = Network()
    total = network.state("total", np.zeros(4))
    updated = network.add(layers.Addition(), network.input("x", (4,)), total)
    network.update(total, network.add(layers.Reshape((4,)), updated))
    network.output("y", network.add(RELU, updated))
    graph, state = rewrite(network.graph), {}
    results = [evaluate(graph, {"x": np.full(4, x, np.float32)}, state)["y"][0] for x in (-3, 1, 5)]
    assert results == [0, 0, 3]


def test_outputs_may_become_inputs_or_each_other():
    network = chain(layers.Reshape((1, 6, 6, 4)), RELU, also=0)
    network.output("again", network.add(RELU, network.graph.inputs[0]))
    graph = rewritten(network)
    assert graph.outputs["also"] is graph.inputs[0] and graph.outputs["again"] is graph.outputs["y"]


@pytest.mark.parametrize(
    ("steps", "left"),
    [
        ([layers.Reshape((-1,)), layers.Reshape((2, 3, 4, 5))], ""),
        ([RELU, RELU], "Activation"),
        ([layers.Pooling2d("max", 1, layout="NCHW"), RELU], "Transpose Pooling2d"),
    ],
    ids=["reshapes", "clamps", "layout"],
)
def test_work_grows_in_proportion_to_depth(steps, left):
    def calls(repeats):
        graph, counted = chain(*steps * repeats, shape=(2, 3, 4, 5)).graph, 0

        def count(frame, event, argument):
            nonlocal counted
            counted += event == "call"

        sys.setprofile(count)
        try:
            assert kinds(rewrite(graph)).startswith(left)
        finally:
            sys.setprofile(None)
        return counted

    short, middle, long = map(calls, (120, 180, 240))
    assert long - middle <= 1.01 * (middle - short)


def test_a_chain_of_thousands_collapses_and_keeps_its_ends_as_sources():
    (node,) = rewrite(chain(*[RELU] * 2500).graph)
    assert (node.sources[0], node.sources[-1]) == ("Activation", "Activation_2499")


def test_thousands_of_dead_layers_go_at_once():
    network = chain(*[layers.Activation("tanh")] * 5000, layers.Shape())
    assert not rewrite(network.graph).nodes


def test_folding_keeps_only_the_constants_that_are_still_needed():
    network = Network()
    y = network.constant(np.zeros(1 << 18))
    for _ in range(100):
        y = network.add(layers.Addition(), y, np.float32(1))
    network.output("y", y)
    tracemalloc.start()
    folded = rewrite(network.graph).outputs["y"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (folded.value == 100).all() and peak < 10 * folded.info.nbytes
