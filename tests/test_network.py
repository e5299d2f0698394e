"""What the builder says of arguments that are not what it takes."""

import numpy as np
import pytest

from neonsmith import ModelError, Network, layers

MISTAKES = {
    r"'it' \(FullyConnected\): input 2 must be a tensor.*not None": lambda network, x: network.add(
        layers.FullyConnected(), x, np.ones((2, 4)), None, name="it"
    ),
    r"'it' \(Concat\): input 0 must be a tensor": lambda network, x: network.add(layers.Concat(0), [x, x], name="it"),
    r"'it' \(Softmax\): 'z' belongs to another network": lambda network, x: network.add(
        layers.Softmax(), Network().input("z", (1,)), name="it"
    ),
    r"'it' \(Merge\): .* opposite outputs": lambda network, x: network.add(layers.Merge(), x, x, name="it"),
    r"'it' \(Fill .*the type 'fp32'": lambda network, x: network.add(layers.Fill((1,), 0, "fp32"), name="it"),
    r"the shape \(None, 3\) must be": lambda network, x: network.input("open", (None, 3)),
    "as a Quantization": lambda network, x: network.input("bytes", (1,), "int8", (0.1, 3)),
    "is not one tensor": lambda network, x: network.output("y", network.add_all(layers.Splitter(1, 2), x)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_wrong_argument_is_named(message):
    network = Network()
    with pytest.raises(ModelError, match=message):
        MISTAKES[message](network, network.input("x", (1, 4)))
