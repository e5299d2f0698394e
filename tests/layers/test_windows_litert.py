"""The reference for pooling, reductions, norms and resizing, against LiteRT's reference kernels."""

import math

import numpy as np
import pytest

from neonsmith import layers
from neonsmith.graph import Quantization, Tensor
from tests.tflite_builder import Fed, run_operator
from tests.window_cases import CHANNELS, SIZES, Draw

TYPES = ("float32", "int8", "uint8", "int16")


def draws(dtype, count=40):
    return (Draw(seed, dtype) for seed in range(count))


def agree(layer, x, operator, *constants, **options):
    actual = layer.fold([x])
    operands = [Fed(x.value, x.quantization), *constants]
    options.setdefault("dtype", actual[0].dtype)
    expected = run_operator(operator, operands, quantization=actual[0].quantization, **options)[0]
    assert actual[0].shape == expected.shape
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual[0].value, expected, rtol=1e-4, atol=1e-5, err_msg=str(layer))
    else:
        np.testing.assert_array_equal(actual[0].value, expected, f"{layer} of {x.info}, {x.quantization}")


def rows(draw):
    return draw.data((20, draw.choice((*CHANNELS, 300))))


@pytest.mark.parametrize(
    ("kind", "dtype"), [("l2", "float32"), *((kind, dtype) for kind in ("max", "average") for dtype in TYPES)]
)
def test_pooling(kind, dtype):
    for draw in draws(dtype):
        x, padding, relu6 = draw.image(), draw.choice(("valid", "same")), draw.flag()
        size, stride = tuple(draw.randint(1, size) for size in x.shape[1:3]), tuple(draw.choices((1, 2, 3), k=2))
        agree(
            layers.Pooling2d(kind, size, stride, padding, bounds=(0, 6) if relu6 else (-math.inf, math.inf)),
            x,
            f"{kind.upper()}_POOL_2D",
            padding=padding,
            fused_activation_function="relu6" if relu6 else "none",
            **dict(zip(("filter_height", "filter_width", "stride_h", "stride_w"), size + stride, strict=True)),
        )


@pytest.mark.parametrize(
    ("operation", "operator", "dtypes"),
    [
        ("mean", "MEAN", (*TYPES, "int32", "int64")),
        ("sum", "SUM", (*TYPES, "int32", "int64")),
        ("max", "REDUCE_MAX", (*TYPES, "int32")),
        ("min", "REDUCE_MIN", (*TYPES, "int32")),
        ("product", "REDUCE_PROD", ("float32", "int8", "int16")),
        ("any", "REDUCE_ANY", ("bool",)),
        ("all", "REDUCE_ALL", ("bool",)),
    ],
)
def test_reduce(operation, operator, dtypes):
    for draw in (draw for dtype in dtypes for draw in draws(dtype)):
        drawn, x = draw.reduce(operation)
        own_scale = None if operation in ("max", "min") else drawn.quantization
        layer = layers.Reduce(operation, drawn.axes, drawn.keep_dims, quantization=own_scale)
        agree(layer, x, operator, list(layer.axes), keep_dims=layer.keep_dims)


@pytest.mark.parametrize("dtype", TYPES)
def test_mean_over_an_image(dtype):
    for draw in draws(dtype, 10):
        layer = layers.Mean((1, 2), True, quantization=draw.quantization(4))
        agree(layer, draw.data((1, 7, 7, 1280), 4), "MEAN", [1, 2], keep_dims=True)


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int32"])
@pytest.mark.parametrize("operation", ["min", "max"])
def test_arg_min_max(operation, dtype):
    for draw in draws(dtype, 15):
        drawn, x = draw.arg_min_max(operation)
        layer = layers.ArgMinMax(operation, drawn.axis, dtype=drawn.dtype)
        agree(layer, x, f"ARG_{operation.upper()}", [layer.axis], output_type=layer.dtype)


@pytest.mark.parametrize(("dtype", "output"), [*((dtype, None) for dtype in TYPES), ("int8", "int16")])
def test_softmax(dtype, output):
    for draw in draws(dtype, 100):
        beta = draw.choice((1.0, 0.3, 2.5))
        agree(layers.Softmax(beta=beta, dtype=output), rows(draw), "SOFTMAX", beta=beta)


@pytest.mark.parametrize("dtype", TYPES[:3])
def test_log_softmax(dtype):
    for draw in draws(dtype, 100):
        agree(layers.LogSoftmax(), rows(draw), "LOG_SOFTMAX")


@pytest.mark.parametrize("dtype", TYPES[:3])
def test_l2_normalization(dtype):
    for draw in draws(dtype, 100):
        agree(layers.L2Normalization(), rows(draw), "L2_NORMALIZATION")


def test_l2_normalization_of_short_vectors():
    pairs = np.stack(np.meshgrid(np.arange(-9, 10), np.arange(-9, 10)), axis=-1).astype(np.int8)
    agree(layers.L2Normalization(), Tensor.constant(pairs, Quantization(0.1)), "L2_NORMALIZATION")


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("method", "operator"), [("bilinear", "BILINEAR"), ("nearest", "NEAREST_NEIGHBOR")])
def test_resize(method, operator, dtype):
    for draw in draws(dtype, 60):
        size = tuple(draw.choices((*SIZES, 26, 41), k=2))
        corners = draw.flag()
        options = {"align_corners": corners, "half_pixel_centers": draw.flag() and (method == "nearest" or not corners)}
        agree(layers.Resize(size, method, **options), draw.image(), f"RESIZE_{operator}", list(size), **options)
