"""Attributes as people really pass them."""

import numpy as np
import pytest

from neonsmith import ModelError, Network, layers
from tests.rewriting import IMAGE


def added(layer):
    network = Network()
    network.add(layer, network.input("x", IMAGE), name="mine")
    return network.graph.nodes[0].layer


@pytest.mark.parametrize(
    ("given", "plain"),
    [
        (layers.Reshape([np.int64(4), -1]), layers.Reshape((4, -1))),
        (layers.Transpose(np.argsort([0, 3, 1, 2])), layers.Transpose((0, 2, 3, 1))),
        (layers.Pad(np.ones((4, 2), int), value=np.float32(1)), layers.Pad(((1, 1),) * 4, value=1.0)),
        (layers.Mean(range(1, 3), keep_dims=np.True_), layers.Mean((1, 2), keep_dims=True)),
        (layers.Mean(-1, keep_dims=1), layers.Mean((-1,), keep_dims=True)),
        (layers.Pooling2d("MAX", [2, 2], 2, "SAME", layout="nhwc"), layers.Pooling2d("max", (2, 2), (2, 2), "same")),
        (layers.Pooling2d("max", 3), layers.Pooling2d("max", (3, 3))),
        (layers.Resize(8), layers.Resize((8, 8))),
        (layers.Resize((12 / 2, 3.0)), layers.Resize((6, 3))),
        (layers.Shape(np.int64), layers.Shape("int64")),
        (layers.Splitter(1, [2, 4]), layers.Splitter(1, (2, 4))),
    ],
)
def test_values_take_their_plain_form(given, plain):
    assert repr(added(given)) == repr(plain)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (layers.Pooling2d("avg", (2, 2)), "kind must be one of 'max', 'average', 'l2', not 'avg'"),
        (layers.Pooling2d("max", (2, 2), padding=(1, 1)), "padding must be one of 'valid', .* or a sequence"),
        (layers.Reshape((4.5, -1)), "shape must be a sequence with each a whole number, not"),
        (layers.Reshape("144"), "shape must be a sequence"),
        (layers.Softmax(axis=None), "axis must be a whole number, not None"),
        (layers.Softmax(axis=float("nan")), "axis must be a whole number"),
        (layers.Mean(keep_dims="no"), "keep_dims must be True or False"),
        (layers.Activation("linear", a="2"), "a must be a number or None"),
        (layers.Softmax(quantization=(0.5, 0)), "quantization must be a Quantization or None"),
    ],
)
def test_a_wrong_value_is_named_with_the_layer_and_its_shapes(layer, message):
    with pytest.raises(ModelError, match=rf"Layer 'mine' \(\w+ of float32\[1, 6, 6, 4\]\): {message}"):
        added(layer)


@pytest.mark.parametrize("mistake", [layers.Softmax, "Softmax", None])
def test_what_is_not_a_layer_is_refused(mistake):
    with pytest.raises(ModelError, match=r"is not a layer.*Softmax\(\)"):
        added(mistake)
