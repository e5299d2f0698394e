"""Seeded random networks, made of the patterns that the rewrites look for and of near misses."""

import contextlib

import numpy as np

from neonsmith import ModelError, Network, Quantization
from neonsmith import layers as ly

# These keep a channels-first network one that needs no transpose inside.
IMAGE_STEPS = (
    *("convolution",) * 3,
    *("activation", "affine", "binary", "batch_norm", "pool", "pad", "concat", "split", "crop", "resize"),
    *("depthwise", "clamp", "squeeze_excite", "channel_softmax"),
)
ALL_STEPS = (
    *IMAGE_STEPS,
    *("transpose", "reshape") * 3,
    *("shuffle", "reduce", "softmax", "gather", "broadcast", "dense", "convert", "blocks", "dilated", "index"),
)


def random_network(seed, dtype="float32", steps=ALL_STEPS, layouts=("NHWC", "NCHW"), length=14):
    maker = _Maker(seed, np.dtype(dtype), layouts)
    while len(maker.tensors) <= length:
        x = maker.tensors[-1] if maker.random.random() < 0.75 else maker.pick(maker.tensors)
        with contextlib.suppress(ModelError):  # the step does not suit this tensor
            y = getattr(maker, maker.pick(steps))(x)
            if y and 0 < y.info.size <= 4000 and y.rank:
                maker.tensors.append(y)
    maker.network.output("last", maker.tensors[-1])
    maker.network.output("other", maker.pick(maker.tensors))
    return maker.network


class _Maker:
    """Each step returns a new tensor, or None if it does not apply."""

    def __init__(self, seed, dtype, layouts):
        self.random, self.dtype, self.network = np.random.default_rng(seed), dtype, Network()
        self.add, self.layout = self.network.add, self.pick(layouts)
        self.channel = 1 if self.layout == "NCHW" else 3
        shape = (self.pick((1, 1, 2)), *(self.pick((4, 6, 8)) for _ in range(3)))
        self.tensors = [self.network.input("x", shape, dtype, self.scale())]

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def scale(self):
        if self.dtype.kind == "f":
            return None
        return Quantization(self.pick((0.02, 0.05)), self.pick((-9, 0, 7)) + 128 * (self.dtype == np.uint8))

    def constant(self, shape, quantization=None, spread=1.0):
        if self.dtype.kind == "f":
            return self.network.constant(self.random.normal(0, spread, shape).astype(self.dtype))
        values = self.random.integers(0, 256, shape).astype(self.dtype)
        return self.network.constant(values, quantization or self.scale())

    def weighted(self, kind, x, shape, outputs, **attributes):
        quantization = self.scale() and Quantization(0.003, 128 * (self.dtype == np.uint8))
        weights = self.constant(shape, quantization, (outputs / np.prod(shape)) ** 0.5)
        bias = self.random.integers(-999, 999, outputs, np.int32) if quantization else self.constant((outputs,))
        return self.add(kind(quantization=self.scale(), **attributes), x, weights, *[bias][: self.pick((0, 1, 1))])

    def channels(self, x):
        return x.shape[self.channel] if x.rank == 4 else 1

    def per_axis(self, x, channel, spatial, batch):
        return tuple(batch if axis == 0 else channel if axis == self.channel else spatial for axis in range(x.rank))

    def convolution(self, x, **attributes):
        channels, size = self.channels(x), self.pick((1, 3))
        groups = self.pick((1, 1, channels))
        outputs = groups * (self.pick((1, 2)) if groups > 1 else self.pick((4, 6, channels)))
        shape = (outputs, *np.roll((channels // groups, size, size), self.channel - 1))
        attributes = {"padding": self.pick(("same", "same", "valid")), "layout": self.layout} | attributes
        return self.weighted(ly.Convolution2d, x, shape, outputs, groups=groups, **attributes)

    def depthwise(self, x):
        outputs = self.channels(x) * self.pick((1, 2))
        attributes = {"padding": "same", "stride": self.pick((1, 2)), "layout": self.layout}
        return self.weighted(ly.DepthwiseConvolution2d, x, (1, 3, 3, outputs), outputs, **attributes)

    def dense(self, x):
        x = self.pick((x, self.add(ly.Reshape((x.shape[0], -1)), x)))
        return self.weighted(ly.FullyConnected, x, (6, x.shape[-1]), 6)

    def activation(self, x):
        function = self.pick((("relu",), ("relu",), ("bounded_relu", 1, -0.5), ("tanh",), ("linear", 0.5, 1)))
        return self.add(ly.Activation(*function, quantization=self.pick((None, self.scale()))), x)

    def clamp(self, x):
        for operation in self.random.permutation(["maximum", "minimum"]):
            x = self.add(ly.ElementwiseBinary(operation), x, self.constant((), x.quantization))
        return x

    def affine(self, x):
        shape = self.pick(((), x.shape[-1:], self.per_axis(x, self.channels(x), 1, 1), (*x.shape[-2:-1], 1)))
        operands = [x, self.constant(shape)][:: self.pick((1, -1))]
        return self.add(ly.ElementwiseBinary(self.pick(("add", "subtract", "multiply"))), *operands)

    def binary(self, x):
        other = self.pick([y for y in self.tensors if y.shape == x.shape])
        return self.add(ly.ElementwiseBinary(self.pick(("add", "maximum")), quantization=self.scale()), x, other)

    def batch_norm(self, x):
        statistics = self.random.uniform(0.5, 1.5, (4, self.channels(x)))
        return self.add(ly.BatchNormalization(layout=self.layout), x, *statistics)

    def pool(self, x):
        attributes = {"padding": self.pick(("same", "valid")), "count_padding": self.pick((False, True))}
        kind, stride, ceiling = self.pick(("max", "average")), self.pick((1, 2)), self.pick((False, False, True))
        return self.add(ly.Pooling2d(kind, (2, 2), stride, ceiling=ceiling, layout=self.layout, **attributes), x)

    def pad(self, x):
        padding = self.per_axis(x, self.pick(((0, 0), (0, 0), (0, 2))), self.pick(((1, 1), (0, 1))), (0, 0))
        layer = ly.Pad(padding, self.pick(("constant", "constant", "reflect")), self.pick((0, 0, 0, 1)))
        return self.pick((self.pool, self.convolution, self.activation))(self.add(layer, x))

    def concat(self, x):
        other = self.pick([y for y in self.tensors if y.shape == x.shape])
        return self.add(ly.Concat(self.pick((self.channel, 2))), x, other)

    def split(self, x):
        first, second = self.network.add_all(ly.Splitter(self.channel, 2), x)
        other = self.convolution(second, padding="same")
        return self.add(ly.Concat(self.channel), first, other)

    def crop(self, x):
        return self.add(ly.StridedSlice.along(self.pick((1, 2, 3)), *self.pick(((1, None), (None, None, -1)))), x)

    def resize(self, x):
        return self.add(ly.Resize((6, 4), self.pick(("nearest", "bilinear")), layout=self.layout), x)

    def squeeze_excite(self, x):
        mean = self.add(ly.Mean((2, 3) if self.channel == 1 else (1, 2), keep_dims=True), x)
        return self.add(ly.Multiplication(), x, self.add(ly.Activation("sigmoid"), mean))

    def channel_softmax(self, x):
        return self.add(ly.Softmax(self.channel), x)

    def softmax(self, x):
        return self.add(ly.Softmax(self.pick(range(x.rank))), x)

    def transpose(self, x):
        return self.add(ly.Transpose(self.random.permutation(x.rank)), x)

    def reshape(self, x):
        axis, shape = self.pick(range(x.rank)), x.shape
        before, after = shape[:axis], shape[axis + 1 :]
        shapes = ((*before, 2, -1, *after), (*before, -1, *after[1:]), (*before, 1, -1, *after), shape[::-1])
        return self.add(ly.Reshape(self.pick(shapes)), x) if x.rank < 6 else None

    def shuffle(self, x):
        return self.add(ly.ChannelShuffle(2, self.channel), x)

    def reduce(self, x):
        operation = self.pick(("mean", "max", "sum"))
        for _ in range(min(x.rank, self.pick((1, 2)))):
            x = self.add(ly.Reduce(operation, (self.pick(range(-x.rank, x.rank)),), self.pick((False, True))), x)
        return x

    def gather(self, x):
        indices = np.array(self.pick((0, -1, [1], [1, 0, 1], 99)), np.int32)
        return self.add(ly.Gather(self.pick(range(x.rank))), x, indices)

    def index(self, x):
        masks = {"shrink_axis_mask": self.pick((0, 1, 2)), "new_axis_mask": self.pick((0, 1, 2))}
        return self.add(ly.StridedSlice((0, 0), (None, None), **masks), x)

    def broadcast(self, x):
        part = self.add(ly.Reduce("max", (self.pick(range(x.rank)),), keep_dims=True), x)
        return self.add(ly.Addition(), self.add(ly.BroadcastTo(x.shape), part), self.pick((x, part)))

    def convert(self, x):
        if not x.quantization:
            return self.add(ly.Cast(self.dtype.name), self.add(ly.Cast("float32"), x))
        real = self.transpose(self.add(ly.Dequantize(), x))
        quantization = self.pick((x.quantization, self.scale()))
        return self.add(ly.Quantize(self.dtype.name, quantization, self.pick(("even", "twice"))), real)

    def blocks(self, x):
        return self.add(self.pick((ly.SpaceToDepth, ly.DepthToSpace))(2, layout=self.layout), x)

    def dilated(self, x):
        batches = self.add(ly.SpaceToBatchNd((2, 2), ((2, 2), (1, 3)), layout=self.layout), x)
        crops = self.pick((None, ((0, 1), (1, 0)), ((0, 0), (2, 0))))
        return self.add(ly.BatchToSpaceNd((2, 2), crops, layout=self.layout), self.convolution(batches))
