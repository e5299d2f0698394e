import numpy as np
import pytest

import neonsmith as ns
from neonsmith import layers
from neonsmith.graph import evaluate
from neonsmith.rewrites import rewrite
from tests.harness import Case, check
from tests.rewriting import INT8, chain, kinds, normal, rewritten

SMALL = chain((layers.Convolution2d(), normal(4, 3, 3, 4) / 6, normal(4)), layers.Activation("tanh"), layers.Softmax())


def test_fp16_casts_only_at_the_boundaries():
    graph = rewritten(SMALL, fp16=True)
    assert kinds(graph) == "Cast Convolution2d Activation Softmax Cast"
    assert {x.dtype.name for node in graph.nodes[1:] for x in node.inputs} == {"float16"}
    assert graph.inputs == SMALL.graph.inputs and graph.outputs["y"].dtype == np.float32


def test_fp16_programs_match_the_float32_reference():
    check([Case(SMALL)], "cortex-a76", None, fp16=True)


def test_a_layer_that_overflows_can_be_kept_in_float32():
    network = chain((layers.FullyConnected(), np.full((1, 1024), 8.0)), layers.Activation("sqrt"), shape=(1024,))
    inputs = {"x": np.full(1024, 8, np.float32)}
    assert evaluate(rewrite(network.graph, fp16=True), inputs)["y"] == np.inf
    kept = rewrite(network.graph, fp16=True, keep_float32=["FullyConnected", "Activation"])
    assert evaluate(kept, inputs)["y"] == 256


def test_fp16_spares_constants_that_it_cannot_hold():
    assert kinds(rewritten(chain((layers.Multiplication(), np.float32(-1e30))), fp16=True)) == "ElementwiseBinary"


def test_fp16_leaves_integer_layers_their_bits():
    network = chain(layers.LayerNormalization(), **INT8)
    types = {node.output.dtype.name for node in rewritten(network, fp16=True)}
    assert types == {"int8", "float32"}


def test_fp16_is_refused_on_a_core_without_it():
    with pytest.raises(ns.UsageError, match=r"cortex-a53 has no half-precision arithmetic.*cortex-a76"):
        ns.optimize(SMALL, "cortex-a53", fp16=True)


def test_debug_follows_every_layer():
    assert kinds(rewritten(SMALL, debug=True)) == "Convolution2d Debug Activation Debug Softmax Debug"
    assert kinds(rewritten(chain(layers.Debug()), debug=True)) == "Debug"
