"""The reference of convolutions and products, against LiteRT (integers bit for bit) and ONNX Runtime."""

import numpy as np
import pytest

from neonsmith import layers
from neonsmith.errors import ModelError
from neonsmith.graph import Quantization, Tensor, evaluate
from neonsmith.layers.arithmetic import Arithmetic
from neonsmith.network import Network
from neonsmith.rewrites import rewrite
from tests.harness import mismatch, random_inputs
from tests.layers.test_movement import apply, onnx
from tests.tflite_builder import Fed, run_operator
from tests.weighted_cases import convolution, convolution_3d, networks, transposed

# The type of the data, that of the bias, and whether each channel has a scale.
FORMATS = {
    "float32": ("float32", "float32", False),
    "int8": ("int8", "int32", True),
    "uint8": ("uint8", "int32", False),
    "int16": ("int16", "int64", True),
}


def operands(name, shape, weights_shape, axis, seed=0):
    """Return data, weights and a bias in one of LiteRT's formats, and the quantisation of an output."""
    dtype, bias_dtype, per_channel = FORMATS[name]
    numbers, channels = np.random.default_rng(seed), weights_shape[axis]
    if dtype == "float32":
        return [Tensor.constant(numbers.standard_normal(s, dtype)) for s in (shape, weights_shape, channels)], None
    limits, middle = np.iinfo(dtype), 128 * (dtype == "uint8")
    data = Quantization(0.0123, 0 if dtype == "int16" else middle + 9)
    kernel = Quantization(numbers.uniform(0.004, 0.008, channels if per_channel else 1), middle * 15 // 16, axis)
    weights = (numbers.integers(-127, 128, weights_shape) + middle).astype("uint8" if middle else "int8")
    return [
        Tensor.constant(numbers.integers(limits.min, limits.max, shape, dtype), data),
        Tensor.constant(weights, kernel),
        Tensor.constant(
            numbers.integers(-999, 999, channels, bias_dtype), Quantization(np.array(kernel.scales) * data.scale, 0, 0)
        ),
    ], Quantization(0.0123 * 0.006 * 97 * np.sqrt(weights.size / channels), 0 if dtype == "int16" else middle - 4)


def fed(tensor):
    return Fed(tensor.value, tensor.quantization)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("stride", "dilation", "padding"), [((1, 1), (2, 1), "same"), ((2, 3), (1, 1), "same"), ((2, 1), (1, 2), "valid")]
)
@pytest.mark.parametrize("depthwise", [False, True])
def test_convolutions_equal_litert(name, stride, dilation, padding, depthwise):
    (x, *constants), output = operands(
        name, (2, 19, 20, 5), (1, 3, 2, 10) if depthwise else (7, 3, 2, 5), 3 * depthwise
    )
    options = {"stride_h": stride[0], "stride_w": stride[1], "padding": padding, "quantization": output}
    options |= {"dilation_h_factor": dilation[0], "dilation_w_factor": dilation[1]}
    options |= {"depth_multiplier": 2, "fused_activation_function": "RELU_N1_TO_1"} if depthwise else {}
    (expected,) = run_operator("DEPTHWISE_CONV_2D" if depthwise else "CONV_2D", [fed(x), *constants], **options)
    kind, bounds = (layers.DepthwiseConvolution2d, (-1, 1)) if depthwise else (layers.Convolution2d, (-np.inf, np.inf))
    layer = kind(stride, padding, dilation, bounds=bounds, quantization=output, short_multiplier=name == "int16")
    assert not mismatch(apply(layer, x, *constants), expected)


@pytest.mark.parametrize("name", FORMATS)
def test_fully_connected_equals_litert(name):
    (x, *constants), output = operands(name, (500, 21), (33, 21), 0)
    (expected,) = run_operator("FULLY_CONNECTED", [fed(x), *constants], quantization=output)
    assert not mismatch(apply(layers.FullyConnected(quantization=output, rounding="once"), x, *constants), expected)


def test_fully_connected_has_a_scale_for_each_channel_and_rounds_ties_away_from_zero():
    x = Tensor.constant(np.array([[10], [5], [-5]], np.int8), Quantization(1))
    weights = Tensor.constant(np.ones((2, 1), np.int8), Quantization([1, 0.5], axis=0))
    (expected,) = run_operator("FULLY_CONNECTED", [fed(x), weights, None])
    assert (
        apply(layers.FullyConnected(rounding="once"), x, weights).tolist()
        == expected.tolist()
        == [[10, 5], [5, 3], [-5, -3]]
    )
    with pytest.raises(ModelError, match="must run along their output channels"):
        apply(
            layers.FullyConnected(),
            x.value.reshape(1, 3),
            Tensor.constant(np.ones((2, 3), np.int8), Quantization([1, 2, 3], axis=1)),
        )


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("size", "kernel", "stride", "padding", "output_size"),
    [
        ((2, 2), (3, 3), (2, 2), "valid", (6, 6)),
        ((4, 5), (2, 5), (2, 3), "valid", (8, 17)),
        ((4, 5), (4, 5), (2, 3), "same", (8, 15)),
        ((4, 5), (3, 7), (2, 4), "same", (7, 18)),
    ],
)
def test_transposed_convolution_equals_litert(name, size, kernel, stride, padding, output_size):
    (x, weights, bias), output = operands(name, (2, *size, 3), (4, *kernel, 3), 0)
    options = {"stride_h": stride[0], "stride_w": stride[1], "padding": padding, "quantization": output}
    (expected,) = run_operator(
        "TRANSPOSE_CONV", [[2, *output_size, 4], weights, fed(x), bias], dtype=x.dtype, **options
    )
    arithmetic = {"quantization": output, "short_multiplier": name == "int16"}
    layer = layers.TransposeConvolution2d(stride, padding, output_size=output_size, **arithmetic)
    assert not mismatch(apply(layer, x, weights, bias), expected)


def test_grouped_and_dilated_transposed_convolution_equals_onnx_runtime():
    (x, weights, bias), _ = operands("float32", (2, 4, 5, 3), (6, 2, 3, 2), 0)
    by_input = weights.value.reshape(2, 3, 2, 3, 2).swapaxes(1, 2).reshape(4, 3, 3, 2)
    options = {"strides": [2, 3], "dilations": [2, 1], "pads": [1, 0, 2, 1], "output_padding": [1, 2], "group": 2}
    layer = layers.TransposeConvolution2d((2, 3), ((1, 2), (0, 1)), (2, 1), 2, output_padding=(1, 2), layout="NCHW")
    assert not mismatch(apply(layer, x, weights, bias), onnx("ConvTranspose", x.value, by_input, bias.value, **options))


@pytest.mark.parametrize(("build", "count"), [(convolution, 15), (convolution_3d, 15)])
def test_grouped_convolutions_equal_onnx_runtime(build, count):
    for network in networks(build, ["float32"], count):
        (node,), inputs = network.graph, random_inputs(network.graph)
        layer, arrays = node.layer, [inputs["x"], *(tensor.value for tensor in node.inputs[1:])]
        channels = -1 if layer.layout.endswith("C") else 1
        arrays[:2] = [np.moveaxis(array, channels, 1).copy() for array in arrays[:2]]
        windows = layer.geometry(*(Tensor.constant(np.moveaxis(array, 1, -1)) for array in arrays[:2]))
        pads = [window.before for window in windows] + [window.after for window in windows]
        sums = onnx("Conv", *arrays, strides=layer.stride, dilations=layer.dilation, pads=pads, group=layer.groups)
        assert not mismatch(evaluate(network.graph, inputs)["y"], np.moveaxis(sums, 1, channels).clip(*layer.bounds))


@pytest.mark.parametrize("build", [transposed, convolution_3d])
def test_lowering_to_convolution_2d_changes_no_bit(build):
    for network in networks(build, ["int8", "uint8"], 60):
        lowered, inputs = rewrite(network.graph), random_inputs(network.graph)
        assert not any(isinstance(node.layer, type(network.graph.nodes[0].layer)) for node in lowered)
        assert not mismatch(evaluate(lowered, inputs)["y"], evaluate(network.graph, inputs)["y"])


def test_a_transposed_convolution_takes_in_what_follows_before_it_is_lowered():
    (x, weights, bias), _ = operands("float32", (1, 4, 5, 3), (6, 4, 4, 3), 0)
    network = Network()
    y = network.add(layers.TransposeConvolution2d((2, 2), "same"), network.input("x", x.shape), weights)
    network.output("y", network.add(layers.Activation("relu"), network.add(layers.Multiplication(), y, bias)))
    lowered = rewrite(network.graph)
    assert [type(node.layer) for node in lowered if isinstance(node.layer, Arithmetic)] == [layers.Convolution2d]
    assert not any(isinstance(node.layer, layers.Activation) for node in lowered)
    assert not mismatch(evaluate(lowered, {"x": x.value})["y"], evaluate(network.graph, {"x": x.value})["y"])


@pytest.mark.parametrize("name", ["float32", "int8", "int16"])
@pytest.mark.parametrize(("swap_a", "swap_b"), [(False, False), (True, False), (False, True), (True, True)])
def test_batch_matmul_equals_litert(name, swap_a, swap_b):
    (a, *_), output = operands(name, (2, 1, 9, 7) if swap_a else (2, 1, 7, 9), (1, 9), 0)
    (b, *_), _ = operands(name, (3, 11, 9) if swap_b else (3, 9, 11), (1, 9), 0, seed=1)
    output = output and Quantization(output.scale * (512 if name == "int16" else 2), output.zero_point)
    (expected,) = run_operator("BATCH_MATMUL", [fed(a), fed(b)], quantization=output, adj_x=swap_a, adj_y=swap_b)
    layer = layers.BatchMatMul(swap_a, swap_b, quantization=output, short_multiplier=name == "int16")
    assert not mismatch(apply(layer, a, b), expected)


def test_raw_sums_equal_onnx_runtime():
    (a, *_), _ = operands("uint8", (2, 5, 9), (1, 9), 0)
    (b, *_), _ = operands("uint8", (9, 4), (1, 9), 0, seed=1)
    expected = onnx("MatMulInteger", a.value, b.value, np.uint8(a.zero_point), np.uint8(b.zero_point))
    assert not mismatch(apply(layers.BatchMatMul(raw_sums=True), a, b), expected)


def test_a_dilated_depthwise_kernel_reaches_every_other_pixel():
    x = np.zeros((1, 5, 5, 1), np.float32)
    x[0, 0, 0] = 1
    y = apply(layers.DepthwiseConvolution2d(padding="same", dilation=(2, 2)), x, np.ones((1, 3, 3, 1), np.float32))
    assert np.argwhere(y[0, :, :, 0]).tolist() == [[0, 0], [0, 2], [2, 0], [2, 2]]
