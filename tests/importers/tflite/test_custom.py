"""The custom operators of audio front ends and of MediaPipe."""

import struct

import numpy as np
import pytest

from neonsmith.errors import ModelError
from tests.importers.tflite.comparing import Operands, assert_as_litert, assert_same, fed, imported, run
from tests.tflite_builder import Model, one_operator, run_operator


@pytest.mark.parametrize(("size", "stride", "squared"), [(48, 16, True), (64, 25, False), (300, 400, True)])
def test_spectrogram(size, stride, squared):
    options = {"window_size": size, "stride": stride, "magnitude_squared": squared}
    assert_as_litert(*one_operator("AudioSpectrogram", [fed(Operands().f(300, 2))], **options))


@pytest.mark.parametrize("rate", [[16000], fed(np.int32([16000])), fed(np.int32([44100]))])
@pytest.mark.parametrize(("low", "high", "bands", "count"), [(20, 4000, 40, 13), (125, 7500, 80, 80), (0, 8000, 9, 9)])
def test_cepstrum(rate, low, high, bands, count):
    options = {"lower_frequency_limit": float(low), "upper_frequency_limit": float(high)}
    options |= {"filterbank_channel_count": bands, "dct_coefficient_count": count}
    power = fed(Operands().f(2, 3, 257, low=0))
    assert_as_litert(*one_operator("Mfcc", [power, rate], **options), tolerance=1e-4)


@pytest.mark.parametrize(
    ("padding", "kernel", "size"), [("SAME", 2, (8, 18)), ("SAME", 4, (8, 18)), ("VALID", 3, (9, 18))]
)
def test_mediapipes_transposed_convolution_is_the_builtin_one(padding, kernel, size):
    make = Operands()
    x, weights, bias = fed(make.f(1, 4, 6, 3)), make.f(5, kernel, kernel, 3), make.f(5)
    raw = struct.pack("<3i", {"SAME": 1, "VALID": 2}[padding], 3, 2)
    model, inputs = one_operator("Convolution2DTransposeBias", [x, weights, bias], raw=raw)
    options = {"padding": padding, "stride_w": 3, "stride_h": 2, "dtype": "float32"}
    expected = run_operator("TRANSPOSE_CONV", [[1, *size, 5], weights, x, bias], **options)
    assert_same(run(imported(model), inputs), expected)


def unpooling(shape, window, stride):
    """Return a model that pools, and then puts a second input where the maxima were."""
    model, raw = Model(), struct.pack("<10i", 2, *stride[::-1], *window[::-1], *[0] * 5)
    small = shape[0], shape[1] // window[0], shape[2] // window[1], shape[3]
    x, values, spread = model.input(shape), model.input(small), model.tensor(shape)
    pooled, places = model.add("MaxPoolingWithArgmax2D", [x], outputs=[model.tensor(small) for _ in range(2)], raw=raw)
    model.output(pooled, *model.add("MaxUnpooling2D", [values, places], outputs=[spread], raw=raw))
    return model, [Operands().f(*shape), Operands(1).f(*small)]


def test_unpooling_puts_values_where_the_maxima_were():
    """Of LiteRT's kernels, only XNNPACK's have these operators."""
    assert_as_litert(*unpooling((2, 4, 6, 5), (2, 2), (2, 2)), kernels="AUTO")


@pytest.mark.parametrize(("height", "stride", "message"), [(5, 2, "do not tile"), (4, 1, "strides must be")])
def test_windows_that_do_not_tile_are_refused(height, stride, message):
    with pytest.raises(ModelError, match=message):
        imported(unpooling((1, height, 6, 5), (2, 2), (stride, 2))[0])
