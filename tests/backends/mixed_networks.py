"""Seeded networks of the layers that vision and audio models mix, so that fusions, views and tilings meet by chance.

To hold many to the reference: python -m tests.backends.mixed_networks FIRST_SEED COUNT CPU...
"""

import sys
from itertools import cycle

import numpy as np

import neonsmith as ns
from neonsmith import layers
from tests.harness import Case, check

MOST_ELEMENTS = 150_000
MOST_MACS = 20_000_000
BATCH = 6  # networks in one program


class Grower:
    """Adds one random layer at a time, mostly to the tensor that it made last."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.dtype = self.pick("float32", "float32", "int8", "int8", "uint8", "int16")
        self.rounding = self.pick("twice", "twice", "even")
        self.network = ns.Network()
        side = self.pick(1, 3, 7, 8, 13, 20, 33, 56)
        shape = (self.pick(1, 1, 1, 2), side, self.pick(side, side, 1, 5, 40), self.channels())
        self.tensors = [self.network.input("x", shape, self.dtype, self.quantization())]

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def channels(self):
        return self.pick(1, 2, 3, 4, 8, 12, 16, 17, 24, 30, 32, 48, 72, int(self.rng.integers(1, 100)))

    def quantization(self):
        if self.dtype == "float32":
            return None
        if self.dtype == "int16":
            zero = int(self.rng.integers(-9000, 9000)) if self.rounding == "even" else 0  # only ONNX's have one
            return ns.Quantization(self.rng.uniform(0.02, 0.06) / 256, zero)
        zero = self.pick(-128, 0, int(self.rng.integers(-50, 50))) + 128 * (self.dtype == "uint8")
        return ns.Quantization(self.rng.uniform(0.02, 0.06), zero)

    def rescaling(self):
        return {} if self.dtype == "float32" else {"quantization": self.quantization(), "rounding": self.rounding}

    def bounded(self):
        return {"bounds": self.pick((-np.inf, np.inf), (-np.inf, np.inf), (0, np.inf), (0, 6)), **self.rescaling()}

    def weights(self, x, shape, axis=0):
        real, count = self.rng.normal(size=shape), shape[axis]
        spread = (count / real.size) ** 0.5
        if self.dtype == "float32":
            return real * spread, self.rng.normal(size=count)
        steps = self.pick(20, 40, 70)
        scales = spread / steps * self.rng.uniform(0.5, 1, 1 if self.dtype == "uint8" else count)
        if self.dtype == "uint8":
            zero = int(self.rng.integers(90, 170))
            stored = np.clip(real * steps + zero, 0, 255).astype(np.uint8), ns.Quantization(scales[0], zero)
        else:
            stored = np.clip(real * steps, -127, 127).astype(np.int8), ns.Quantization(scales, axis=axis)
        bias = (self.rng.normal(size=count) / (scales * x.quantization.scale)).astype(np.int32)
        return self.network.constant(*stored), bias

    def window(self):
        kernel = self.pick((1, 1), (3, 3), (3, 3), (3, 3), (5, 5), (2, 2), (1, 7), (4, 1))
        stride = self.pick((1, 1), (1, 1), (1, 1), (2, 2), (2, 1), (1, 3))
        return kernel, {"stride": stride, "padding": self.pick("same", "same", "same", "valid", ((0, 1), (1, 0)))}

    def dilation(self):
        return self.pick(*[(1, 1)] * 6, (2, 2), (1, 3))

    def pointwise(self, x):
        count = self.pick(self.channels(), self.pick(*self.tensors).shape[3])
        return layers.Convolution2d(**self.bounded()), x, *self.weights(x, (count, 1, 1, x.shape[3]))

    def convolution(self, x):
        (kernel, geometry), groups = self.window(), np.gcd(x.shape[3], self.pick(1, 1, 1, 2, 12))
        layer = layers.Convolution2d(groups=groups, dilation=self.dilation(), **geometry, **self.bounded())
        return layer, x, *self.weights(x, (-(-self.channels() // groups) * groups, *kernel, x.shape[3] // groups))

    def depthwise(self, x):
        kernel, geometry = self.window()
        layer = layers.DepthwiseConvolution2d(dilation=self.dilation(), **geometry, **self.bounded())
        return layer, x, *self.weights(x, (1, *kernel, x.shape[3] * self.pick(1, 1, 1, 1, 1, 2)), axis=3)

    def transposed(self, x):
        kernel, geometry = self.window()
        layer = layers.TransposeConvolution2d(**geometry, **self.bounded())
        return layer, x, *self.weights(x, (self.channels(), *kernel, x.shape[3]))

    def pooling(self, x):
        kernel, geometry = self.window()
        return layers.Pooling2d(self.pick("max", "max", "average"), kernel, **geometry), x

    def binary(self, x):
        fitting = [t for t in self.tensors if t.shape in (x.shape, (x.shape[0], 1, 1, x.shape[3]))]
        operation = self.pick("add", "add", "add", "multiply", "subtract")
        operands = [x, self.pick(*fitting)][:: self.pick(1, -1)]
        return layers.ElementwiseBinary(operation, **self.bounded()), *operands

    def activation(self, x):
        function = self.pick(("relu",), ("leaky_relu", 0.1), ("hard_swish",), ("tanh",))
        return layers.Activation(*function, **self.rescaling()), x

    def concat(self, x):
        axis = self.pick(3, 3, 3, 1, 2)
        fitting = [t for t in self.tensors if np.array_equal(np.delete(t.shape, axis), np.delete(x.shape, axis))]
        output = self.pick(self.rescaling(), {"quantization": x.quantization})
        return layers.Concat(axis, **output), self.pick(*fitting), x

    def movement(self, x):
        half = x.shape[3] // 2
        layer = self.pick(
            layers.Pad([(0, 0), *(self.pick((0, 0), (1, 1), (0, 2)) for _ in range(3))]),
            layers.StridedSlice.along(self.pick(1, 2, 3), 1, half + 2),
            layers.Transpose(self.pick((0, 3, 1, 2), (0, 2, 3, 1), (0, 2, 1, 3))),
            layers.ChannelShuffle(2),
            layers.DepthToSpace(2),
            layers.Reshape((x.shape[0], 1, -1, x.shape[3])),
        )
        return layer, x

    def resize(self, x):
        size = self.pick((2 * x.shape[1], 2 * x.shape[2]), self.pick(*self.tensors).shape[1:3])
        convention = self.pick({}, {"align_corners": True}, {"half_pixel_centers": True})
        return layers.Resize(size, self.pick("bilinear", "nearest"), **convention), x

    def mean(self, x):
        return layers.Mean((1, 2), keep_dims=True, **self.rescaling()), x

    def grow(self):
        usual = [self.pointwise, self.depthwise, self.convolution, self.binary]
        others = [self.transposed, self.pooling, self.activation, self.concat, self.movement, self.resize, self.mean]
        x = self.tensors[-1] if self.rng.random() < 0.75 else self.pick(*self.tensors)
        try:
            y = self.network.add(*self.pick(*usual * 3, *others)(x))
        except ns.ModelError:  # the shapes do not suit the layer
            return
        if 0 < y.info.size <= MOST_ELEMENTS and list(self.network)[-1].macs <= MOST_MACS:
            self.tensors.append(y)


def mixed_network(seed, length=9):
    grower = Grower(seed)
    while len(grower.tensors) <= length:
        grower.grow()
    made = set(grower.tensors)
    read = {x for node in grower.network if node.output in made for x in node.inputs}
    for index, tensor in enumerate(grower.tensors):
        if tensor not in read:
            grower.network.output(f"seed {seed}, tensor {index}", tensor)
    return grower.network


def check_seeds(seeds, cpu):
    check([Case(mixed_network(seed)) for seed in seeds], cpu, None, threads=3)


def main(first, count, *cpus):
    for start, cpu in zip(range(int(first), int(first) + int(count), BATCH), cycle(cpus)):
        print(f"From seed {start} on {cpu}", flush=True)
        check_seeds(range(start, start + BATCH), cpu)


if __name__ == "__main__":
    main(*sys.argv[1:])
