import numpy as np
import pytest

import neonsmith as ns
from neonsmith import layers
from neonsmith.graph import evaluate
from tests.rewriting import chain, kinds

X = {"x": np.float32([-2, 3])}
NEGATE, SQUARE = layers.ElementwiseUnary("neg"), layers.Activation("square")
GRAPH = chain(NEGATE, SQUARE, NEGATE, shape=(2,)).graph


def substituted(graph, *arguments):
    result = ns.substitute(graph, *arguments)
    result.verify()
    return result


def test_a_layer_takes_the_place_of_several():
    graph = substituted(GRAPH, GRAPH.nodes[:2], layers.Addition(), ns.Tensor.constant(np.float32(10)))
    assert kinds(graph) == "Addition ElementwiseUnary"
    assert graph.nodes[0].sources == ("ElementwiseUnary", "Activation")
    assert evaluate(graph, X)["y"].tolist() == [-8, -13]


def test_one_network_can_be_put_in_twice():
    fourth_power = chain(SQUARE, SQUARE, shape=(2,))
    graph = substituted(substituted(GRAPH, GRAPH.nodes[:1], fourth_power), GRAPH.nodes[2:], fourth_power)
    assert evaluate(graph, {"x": np.float32([1, 2])})["y"].tolist() == [1, 2**32]
    assert len({node.name for node in graph}) == 5


def test_an_empty_network_removes_layers():
    graph = substituted(GRAPH, GRAPH.nodes[1:], chain(shape=(2,)))
    assert evaluate(graph, X)["y"].tolist() == [2, -3]


def test_a_reader_between_the_chosen_nodes_runs_after_them():
    network = ns.Network()
    first = network.add(NEGATE, network.input("x", (2,)))
    network.output("between", network.add(SQUARE, first))
    network.output("y", network.add(NEGATE, first))
    chosen = network.graph.nodes[::2]
    graph = substituted(network.graph, chosen, layers.PreCompiled(network.graph.subgraph(chosen), ""))
    assert kinds(graph) == "PreCompiled Activation"
    assert {name: y.tolist() for name, y in evaluate(graph, X).items()} == {"between": [4, 9], "y": [-2, 3]}


@pytest.mark.parametrize(
    ("nodes", "replacement", "message"),
    [
        (GRAPH.nodes[:1], layers.Reshape((1, 2)), r"outputs must be \(float32\[2\]\), not \(float32\[1, 2\]\)"),
        (GRAPH.nodes[:1], chain(shape=(3,)), r"inputs must be \(float32\[2\]\)"),
        (chain(SQUARE).graph.nodes, SQUARE, "the graph's own"),
        (GRAPH.nodes[::2], layers.PreCompiled(GRAPH.subgraph(GRAPH.nodes[::2]), ""), "leaves the chosen nodes"),
    ],
)
def test_a_wrong_substitution_is_refused(nodes, replacement, message):
    with pytest.raises(ns.ModelError, match=message):
        ns.substitute(GRAPH, nodes, replacement)
