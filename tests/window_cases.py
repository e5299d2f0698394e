"""Seeded pooling, reduction, normalisation and resize layers, each with the constants that it is tried on."""

import math
import random

import numpy as np

from neonsmith import layers
from neonsmith.errors import ModelError
from neonsmith.graph import Quantization, Tensor

CHANNELS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 21, 31, 32, 33, 67, 128)
SIZES = (1, 2, 3, 5, 7, 8, 13)


class Draw(random.Random):
    """Draws layers on data of one type. Integers of up to 16 bits are quantised, unless they are `plain`."""

    def __init__(self, seed, dtype, plain=False):
        super().__init__(f"{seed} {dtype}")
        self.dtype = np.dtype(dtype)
        self.quantized = self.dtype.kind in "iu" and self.dtype.itemsize <= 2 and not plain
        self.numbers = np.random.default_rng(self.getrandbits(32))

    def flag(self):
        return self.random() < 0.5

    def quantization(self, span=None):
        """Return a quantisation whose range is about `span` wide."""
        if not self.quantized:
            return None
        limits = np.iinfo(self.dtype)
        zero_point = 0 if self.dtype == np.int16 else self.randint(limits.min + 20, limits.max - 20)
        return Quantization((span or self.choice((2, 8, 30))) * self.uniform(0.5, 1) / 2**limits.bits, zero_point)

    def data(self, shape, span=None):
        if self.dtype.kind == "f":
            return Tensor.constant(self.numbers.normal(0.3, 1.5, shape).astype(self.dtype))
        if self.dtype == bool:
            return Tensor.constant(self.numbers.random(shape) < self.choice((0.05, 0.95)))
        limits = np.iinfo(self.dtype if self.dtype.itemsize <= 2 else np.int16)
        values = self.numbers.integers(limits.min, limits.max + 1, shape).astype(self.dtype)
        return Tensor.constant(values, self.quantization(span))

    def rescaling(self, span=None):
        """Return LiteRT's defaults, or an output scale of its own in either rounding."""
        if not self.quantized or self.flag():
            return {}
        return {"quantization": self.quantization(span), "rounding": self.choice(("twice", "even"))}

    def image(self, spatial_axes=2, layout="NHWC"):
        sizes, channels = self.choices(SIZES, k=spatial_axes), self.choice(CHANNELS)
        return self.data((self.choice((1, 1, 2)), *((*sizes, channels) if layout[-1] == "C" else (channels, *sizes))))

    def lines(self):
        """Return data of any rank, and one of its axes, which may be long."""
        shape = self.choices((1, 2, 3, 5), k=self.randint(1, 4))
        axis = self.choice((-1, -1, self.randrange(len(shape))))
        shape[axis] = self.choice((*CHANNELS, 257, 1001))
        return self.data(shape), axis

    def pooling(self, kind):
        axes = self.choice((2, 2, 2, 3))
        layout = self.choice(("NHWC", "NHWC", "NCHW") if axes == 2 else ("NDHWC", "NCDHW"))
        while True:
            explicit = tuple((self.randint(0, 2), self.randint(0, 2)) for _ in range(axes))
            layer = (layers.Pooling2d if axes == 2 else layers.Pooling3d)(
                kind,
                size=tuple(self.choices((1, 2, 3, 3, 4), k=axes)),
                stride=tuple(self.choices((1, 2, 2, 3), k=axes)),
                padding=self.choice(("valid", "same", "same_lower", explicit, explicit)),
                dilation=tuple(self.choices((1, 1, 1, 2), k=axes)),
                ceiling=self.flag(),
                count_padding=self.flag(),
                layout=layout,
                bounds=self.choice(((-math.inf, math.inf), (0, math.inf), (-0.5, 1.5))),
                **self.rescaling(),
            )
            x = self.image(axes, layout)
            try:
                layer.infer(x)
            except ModelError:
                continue
            return layer, x

    def reduce(self, operation):
        shape = self.choices((1, 2, 3) if operation == "product" else (1, 2, 3, 5), k=self.randint(1, 5))
        long = self.randrange(len(shape)) if self.flag() else len(shape) - 1
        axes = tuple(self.randrange(-len(shape), len(shape)) for _ in range(self.randint(1, len(shape))))
        if operation != "product" or long not in (axis % len(shape) for axis in axes):
            shape[long] = self.choice(CHANNELS)
        rescaling = self.rescaling(200 if operation == "sum" else 2)
        return layers.Reduce(operation, axes, self.flag(), **rescaling), self.data(shape, 2)

    def arg_min_max(self, operation):
        x, axis = self.lines()
        ties = Tensor.constant(np.round(x.value) if self.dtype.kind == "f" else x.value, x.quantization)
        return layers.ArgMinMax(operation, axis, self.flag(), self.flag(), self.choice(("int32", "int64"))), ties

    def softmax(self):
        x, axis = self.lines()
        wider = {"dtype": "int16"} if self.quantized and self.random() < 0.2 else self.rescaling(1)
        return layers.Softmax(axis, self.choice((1.0, 1.0, 0.4)), **wider), x

    def log_softmax(self):
        x, axis = self.lines()
        return layers.LogSoftmax(axis, self.choice((1.0, 1.0, 0.4)), **self.rescaling(30)), x

    def l2_normalization(self):
        x, axis = self.lines()
        return layers.L2Normalization(axis, **self.rescaling(1)), x

    def factors(self, shape):
        dtype = np.float32 if self.quantized else self.dtype
        return [Tensor.constant(self.numbers.normal(0.3, 1.5, shape).astype(dtype)) for _ in range(self.randint(0, 2))]

    def layer_normalization(self):
        x, axis = self.lines()
        shape = self.choice((x.shape[axis:], x.shape[-1:]))
        return layers.LayerNormalization(axis, self.choice((1e-5, 0.1)), self.flag()), x, *self.factors(shape)

    def instance_normalization(self):
        layout = self.choice(("NHWC", "NCHW"))
        x = self.image(layout=layout)
        return layers.InstanceNormalization(0.01, layout=layout), x, *self.factors((x.shape[layout.index("C")],))

    def normalization(self, region):
        layout = self.choice(("NHWC", "NCHW"))
        layer = layers.Normalization(
            self.choice((1, 3, 4, 5)), 0.2, self.choice((0.75, 0.75, 1.3)), 2.0, region, layout=layout
        )
        return layer, self.image(layout=layout)

    def resize(self, method):
        layout, size = self.choice(("NHWC", "NHWC", "NCHW")), tuple(self.choices((*SIZES, 20), k=2))
        positions = tuple(tuple(self.uniform(-1, 9) for _ in range(count)) for count in size)
        convention = self.choice(({}, {"align_corners": True}, {"half_pixel_centers": True}, {"positions": positions}))
        return layers.Resize(size, method, layout=layout, **convention, **self.rescaling()), self.image(layout=layout)

    def top_k(self):
        x, axis = self.lines()
        k = self.choice((1, self.randint(1, x.shape[axis]), x.shape[axis]))
        return layers.TopK(k, axis, self.flag(), self.choice(("int32", "int64"))), x

    def cumulative_sum(self):
        x, axis = self.lines()
        return layers.CumulativeSum(axis, self.flag(), self.flag()), x


def apply(layer, *inputs):
    """Return the reference's first output. Arrays stand for plain tensors."""
    return layer.fold([x if isinstance(x, Tensor) else Tensor.constant(x) for x in inputs])[0].value
