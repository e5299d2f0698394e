"""Seeded networks of one weighted layer, over shapes, options, layouts and types."""

import math
import random

import numpy as np

from neonsmith import layers
from neonsmith.errors import ModelError
from neonsmith.graph import Quantization
from neonsmith.network import Network

CHANNELS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33)


class Draw(random.Random):
    """Draws the operands and the arithmetic of a layer on data of one type."""

    def __init__(self, seed, dtype):
        super().__init__(f"{seed} {dtype}")
        self.dtype, self.network = np.dtype(dtype), Network()
        self.numbers = np.random.default_rng(self.getrandbits(32))

    def quantization(self, dtype, scale, channels=1, axis=None):
        if np.dtype(dtype).kind == "f":
            return None
        middle, spread = (128 if dtype == np.uint8 else 0), (5000 if dtype == np.int16 else 20)
        zero_points = self.numbers.integers(middle - spread, middle + spread + 1, self.choice((1, channels)))
        return Quantization(scale * self.numbers.uniform(0.5, 1, channels), zero_points, axis)

    def data(self, shape):
        return self.network.input("x", shape, self.dtype, self.quantization(self.dtype, 0.02))

    def weights(self, shape, axis, fed=False, dtype=None):
        dtype = np.dtype(dtype or (np.int8 if self.dtype == np.int16 else self.dtype))
        quantization = self.quantization(dtype, 0.01, self.choice((1, shape[axis])), axis)
        if fed:
            return self.network.input("weights", shape, dtype, quantization)
        if dtype.kind == "f":
            return self.network.constant(self.numbers.uniform(-1, 1, shape).astype(dtype))
        limits = np.iinfo(dtype)
        return self.network.constant(self.numbers.integers(limits.min, limits.max + 1, shape, dtype), quantization)

    def bias(self, channels):
        if self.random() < 0.3:
            return []
        if self.dtype.kind == "f":
            return [self.numbers.uniform(-1, 1, channels).astype(self.dtype)]
        wide = self.dtype == np.int16 and self.random() < 0.7
        return [self.numbers.integers(-5000, 5000, channels, np.int64 if wide else np.int32)]

    def arithmetic(self, depth):
        """Scale the output so that sums of this many products spread over its range."""
        bounds = {"bounds": (-0.5, 2.0)} if self.random() < 0.3 else {}
        if self.dtype.kind == "f":
            return bounds
        if self.dtype.itemsize == 1 and self.random() < 0.15:
            return {"raw_sums": True}
        quantization = self.quantization(self.dtype, 0.03 * math.sqrt(depth))
        if self.dtype == np.int16 and self.random() < 0.5:
            return {"quantization": quantization, "short_multiplier": True, **bounds}
        return {"quantization": quantization, "rounding": self.choice(("twice", "once", "even")), **bounds}

    def geometry(self, rank):
        explicit = tuple((self.randint(0, 3), self.randint(0, 2)) for _ in range(rank))
        return {
            "stride": tuple(self.choice((1, 2, 2, 3)) for _ in range(rank)),
            "dilation": tuple(self.choice((1, 1, 1, 2, 3)) for _ in range(rank)),
            "padding": self.choice(("same", "same_lower", "valid", explicit)),
        }

    def finish(self, layer, *inputs):
        self.network.output("y", self.network.add(layer, *inputs))
        return self.network


def convolution(draw, kind=layers.Convolution2d, rank=2, fed=False, **options):
    groups, first = draw.choice((1, 1, 2, 3)), draw.random() < 0.2
    inputs, outputs = draw.choice(CHANNELS[:6]), groups * draw.choice(CHANNELS)
    sizes, kernel = ([draw.randint(1, most) for _ in range(rank)] for most in (7, 6 - rank))
    batch = draw.randint(1, 2)
    x = draw.data((batch, groups * inputs, *sizes) if first else (batch, *sizes, groups * inputs))
    weights = draw.weights((outputs, inputs, *kernel) if first else (outputs, *kernel, inputs), 0, fed)
    layout = (("NHWC", "NCHW"), ("NDHWC", "NCDHW"))[rank - 2][first]
    options |= draw.geometry(rank) | draw.arithmetic(inputs * math.prod(kernel))
    return draw.finish(kind(groups=groups, layout=layout, **options), x, weights, *draw.bias(outputs))


def convolution_3d(draw, fed=False):
    return convolution(draw, layers.Convolution3d, 3, fed)


def transposed(draw, fed=False):
    stated = {"output_size": (draw.randint(1, 14), draw.randint(1, 14))}
    options = draw.choice(({}, {}, stated, {"output_padding": (1, draw.randint(0, 2))}))
    return convolution(draw, layers.TransposeConvolution2d, 2, fed, **options)


def depthwise(draw, fed=False):
    inputs, height, width = draw.choice(CHANNELS), draw.randint(1, 3), draw.randint(1, 3)
    outputs = inputs * draw.choice((1, 1, 2, 3))
    x = draw.data((draw.randint(1, 2), draw.randint(1, 7), draw.randint(1, 7), inputs))
    layer = layers.DepthwiseConvolution2d(**draw.geometry(2), **draw.arithmetic(height * width))
    return draw.finish(layer, x, draw.weights((1, height, width, outputs), 3, fed), *draw.bias(outputs))


def fully_connected(draw, fed=False):
    inputs, outputs = draw.choice(CHANNELS), draw.choice(CHANNELS)
    x = draw.data((*draw.choice(((), (1,), (5,), (3, 3))), inputs))
    weights = draw.weights((outputs, inputs), 0, fed)
    return draw.finish(layers.FullyConnected(**draw.arithmetic(inputs)), x, weights, *draw.bias(outputs))


def batch_matmul(draw, fed=True):
    rows, depth, columns = (draw.choice(CHANNELS) for _ in range(3))
    left, right = draw.choice((((), ()), ((2,), (2,)), ((3,), ()), ((), (1, 2)), ((2, 1), (3,))))
    swap_a, swap_b = draw.random() < 0.3, draw.random() < 0.5
    a = draw.data((*left, *((depth, rows) if swap_a else (rows, depth))))
    dtype = draw.choice(("int8", "uint8")) if draw.dtype.itemsize == 1 else draw.dtype
    b = draw.weights((*right, *((columns, depth) if swap_b else (depth, columns))), len(right) + 1 - swap_b, fed, dtype)
    return draw.finish(
        layers.BatchMatMul(swap_a, swap_b, **draw.arithmetic(depth * 256 ** (2 * b.dtype.itemsize - 2))), a, b
    )


def networks(build, dtypes, count, **options):
    """Return `count` networks of each type, leaving out the draws whose kernel does not fit."""
    found = []
    for dtype in dtypes:
        wanted = len(found) + count
        for seed in range(10 * count + 20):
            try:
                found.append(build(Draw(seed, dtype), **options))
            except ModelError as error:
                assert "larger than the padded input" in str(error) or "leave no pixels" in str(error)
            if len(found) == wanted:
                break
        assert len(found) == wanted
    return found
