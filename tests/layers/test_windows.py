"""Values of pooling, reductions, norms and resizing that are worked out from their definitions, and their refusals."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from neonsmith import layers
from neonsmith.errors import ModelError
from neonsmith.graph import Quantization, Tensor
from neonsmith.network import Network
from tests.window_cases import Draw, apply


def line(*values, dtype="float32", quantization=None):
    return Tensor.constant(np.array(values, dtype).reshape(1, 1, -1, 1), quantization)


@pytest.mark.parametrize(
    ("options", "wide", "single"),
    [
        ({}, [0, 6, 12, 12], 0),
        ({"align_corners": True}, [0, 4, 8, 12], 0),
        ({"half_pixel_centers": True}, [0, 3, 9, 12], 6),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int16"])
def test_resize_conventions(options, wide, single, dtype):
    x = line(0, 12, dtype=dtype, quantization=None if dtype == "float32" else Quantization(1))
    assert apply(layers.Resize((1, 4), **options), x).ravel().tolist() == pytest.approx(wide)
    assert apply(layers.Resize((1, 1), **options), x).item() == single


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"padding": "same"}, [2, 3.5]),
        ({"padding": "same_lower"}, [1.5, 3]),
        ({"padding": "same", "count_padding": True}, [2, 7 / 3]),
        ({"padding": "same", "dilation": (1, 2)}, [3, 3]),
        ({"ceiling": True, "count_padding": True}, [2, 3.5]),
        ({"ceiling": True, "count_padding": True, "padding": ((0, 0), (1, 1))}, [1, 3, 2]),
    ],
)
def test_windows_of_an_average(options, expected):
    layer = layers.Pooling2d("average", (1, 3), (1, 2), **options)
    assert apply(layer, line(1, 2, 3, 4)).ravel().tolist() == pytest.approx(expected)


def test_quantised_l2_pooling():
    x = line(12, -4, 10, 10, dtype="int8", quantization=Quantization(0.5, 10))
    layer = layers.Pooling2d("l2", (1, 2), (1, 2), quantization=Quantization(0.25, -100))
    assert apply(layer, x).ravel().tolist() == [-100 + 5 * 4, -100]


def test_local_response_within_a_channel():
    x = np.float32([[1, 2], [2, 4]]).reshape(1, 2, 2, 1) * np.float32([1, -3])
    expected = np.float32([[1, 2], [2, 4]]).reshape(1, 2, 2, 1) * np.float32([1, -1]) / 5
    np.testing.assert_allclose(apply(layers.Normalization(3, k=0, region="within"), x), expected, rtol=1e-6)


@pytest.mark.parametrize("layer", [layers.LayerNormalization, layers.InstanceNormalization])
def test_quantised_standardisation(layer):
    x = line(10, 30, dtype="uint8", quantization=Quantization(0.5, 7))
    options = {"axis": 1} if layer is layers.LayerNormalization else {}
    result = apply(layer(quantization=Quantization(0.1, 100), **options), x, np.float32([2]), np.float32([1]))
    assert result.ravel().tolist() == [90, 130]


def test_a_quantised_mean_over_every_subset_of_axes():
    x = Draw(0, "int8").data((2, 3, 4, 5), 4)
    real, output = (x.value.astype(float) - x.zero_point) * x.scale, Quantization(0.04, -3)
    for axes in (axes for count in range(5) for axes in combinations(range(4), count)):
        untidy = axes + tuple(axis - 4 for axis in axes)
        result = apply(layers.Mean(untidy, quantization=output), x)
        np.testing.assert_allclose(result, real.mean(axes) / 0.04 - 3, atol=0.76)


def test_a_mean_whose_sum_passes_32_bits():
    x = Tensor.constant(np.full(70000, 32000, np.int16), Quantization(1))
    assert apply(layers.Mean(), x) == 32000


@pytest.mark.parametrize(
    ("layer", "dtype", "message"),
    [
        (layers.Pooling2d("median", (2, 2)), "float32", "kind must be one of"),
        (layers.Pooling2d("max", (5, 5)), "float32", "larger than the padded input"),
        (layers.Pooling2d("max", (2, 2), padding=((2, 0), (0, 0))), "float32", "nothing but padding"),
        (layers.Pooling2d("average", (2, 2)), "int32", "float, or have a quantization"),
        (layers.Pooling3d("max", (2, 2, 2)), "float32", "5 axes"),
        (layers.Reduce("sum", (4,)), "float32", "no axis 4"),
        (layers.Reduce("any"), "float32", "needs bool"),
        (layers.Mean(quantization=Quantization(1)), "float32", "only quantised data"),
        (layers.ArgMinMax("max", dtype="int8"), "float32", "dtype must be one of"),
        (layers.TopK(4), "float32", "from 0 to 3"),
        (layers.Softmax(beta=0), "float32", "beta must be positive"),
        (layers.Softmax(dtype="int8"), "float32", "dtype must be"),
        (layers.Softmax(dtype="int16"), "float32", "only quantised data"),
        (layers.Normalization(3, region="around"), "float32", "region must be one of"),
        (layers.Resize((0, 2)), "float32", "2 positive numbers"),
        (layers.Resize((2, 2), align_corners=True, half_pixel_centers=True), "float32", "choose align_corners or"),
        (layers.Resize((2, 2), positions=((0, 1), (0,))), "float32", "one finite position for each"),
    ],
)
def test_mistakes_are_refused_with_the_name_and_shape(layer, dtype, message):
    network = Network()
    with pytest.raises(ModelError, match=rf"'culprit'.*\[1, 4, 4, 3\].*{message}"):
        network.add(layer, network.input("x", (1, 4, 4, 3), dtype), name="culprit")


@pytest.mark.parametrize("layer", [layers.LayerNormalization(), layers.InstanceNormalization()])
def test_factors_must_fit(layer):
    network = Network()
    x = network.input("x", (1, 4, 4, 3))
    for gamma in (np.ones(4, np.float32), np.ones(3, np.int32)):
        with pytest.raises(ModelError, match="gamma and beta must"):
            network.add(layer, x, gamma)


@pytest.mark.parametrize("dtype", ["uint8", "int16"])
@pytest.mark.parametrize(
    ("layer", "span"),
    [
        (layers.LayerNormalization(1), 8),
        (layers.LayerNormalization(rms=True), 8),
        (layers.InstanceNormalization(layout="NCHW"), 8),
        (layers.L2Normalization(2), 1),
        (layers.Normalization(5, 0.2, 0.3, 2.0), 30),
        (layers.Normalization(3, 1e-3, -2.75, 1.0, "within"), 200),
        (layers.LogSoftmax(), 100),
    ],
    ids=repr,
)
def test_a_quantised_norm_is_within_half_a_step_of_the_float_one(layer, span, dtype):
    draw = Draw(0, dtype)
    x, quantization = draw.data((1, 2, 13, 4500), 60), draw.quantization(span)
    exact = apply(layer, apply(layers.Dequantize(), x)) / quantization.scale + quantization.zero_point
    error = apply(replace(layer, quantization=quantization), x) - exact.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    assert np.abs(error).max() < (0.501 if dtype == "uint8" else 0.6)
