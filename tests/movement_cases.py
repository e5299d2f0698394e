"""Seeded networks of movement and indexing layers, over shapes, options and types."""

import math
import random

import numpy as np

from neonsmith import layers
from neonsmith.graph import Quantization
from neonsmith.network import Network

# Each run of four seeds has float32, 8-bit data and two other types.
DTYPES = (
    "float32",
    "int8",
    "float16",
    "int64",
    "float32",
    "uint8",
    "int16",
    "bool",
    "float32",
    "int8",
    "int32",
    "bool",
)
SHORT, LONG = (1, 2, 3, 4, 5), (7, 8, 9, 15, 16, 17, 31, 33, 37)
OPERATIONS = ("update", "add", "subtract", "maximum", "minimum", "multiply")
PAD_MODES = ("constant", "reflect", "symmetric", "edge", "wrap")


class Draw(random.Random):
    """Draws a network, and keeps values for its inputs. Successive seeds go through the types."""

    def __init__(self, seed, dtypes=DTYPES):
        super().__init__(seed)
        self.number, self.dtype = seed, np.dtype(dtypes[seed % len(dtypes)])
        self.numbers, self.network, self.values = np.random.default_rng(seed), Network(), {}
        narrow = self.dtype.kind in "iu" and self.dtype.itemsize <= 2
        self.quantization = Quantization(0.25, 3) if narrow and self.random() < 0.7 else None

    def shape(self, least_rank=1):
        rank = self.randint(least_rank, 5)
        sizes = [self.choice(LONG if axis < 2 and self.random() < 0.8 else SHORT[: 8 - rank]) for axis in range(rank)]
        return tuple(self.sample(sizes, rank))

    def feed(self, values, quantization=None):
        name = f"x{len(self.values)}"
        self.values[name] = values
        return self.network.input(name, values.shape, values.dtype, quantization)

    def data(self, shape=None, quantization=None):
        values = np.asarray(self.numbers.integers(-30000, 30000, self.shape() if shape is None else shape))
        typed = values > 0 if self.dtype.kind == "b" else values / 4096 if self.dtype.kind == "f" else values
        return self.feed(np.asarray(typed).astype(self.dtype), quantization or self.quantization)

    def indices(self, shape, extents):
        values = self.numbers.integers(np.negative(extents), extents, shape)
        return self.feed(np.asarray(values, self.choice((np.int32, np.int64))))

    def axis(self, rank):
        return self.randrange(-rank, rank)

    def margins(self, rank, most=4):
        return tuple((self.randint(0, most), self.randint(0, most)) for _ in range(rank))

    def add(self, layer, *inputs):
        return self.network.add(layer, *inputs)


def transpose(draw, x=None):
    x = x or draw.data(draw.shape(2))
    kind = draw.choice((layers.Transpose, layers.Permute))
    return draw.add(kind(tuple(draw.sample(range(x.rank), x.rank))), x)


def reshape(draw, x=None):
    x = x or draw.data()
    divisors = [size for size in range(1, min(x.info.size, 40) + 1) if x.info.size % size == 0]
    first = draw.choice(divisors)
    second = draw.choice([size for size in divisors if x.info.size // first % size == 0])
    return draw.add(layers.Reshape(tuple(draw.sample((first, second, -1), 3))), x)


def strided_slice(draw, x=None):
    x = x or draw.data()
    entries = []
    for size in x.shape:
        low, high, step = draw.randint(0, size // 3), size - draw.randint(0, size // 3), draw.choice((1, 2, 3, 4, 5))
        backwards = (high - 1 - size, low - 1 - size, -draw.choice((1, 1, step)))
        entries.append(draw.choice(((None, None, 1), (low, high, step), (low, high, 1), backwards)))
    return draw.add(layers.StridedSlice(*zip(*entries, strict=True)), x)


def slice_block(draw):
    x = draw.data()
    begin = tuple(draw.randrange(size) for size in x.shape)
    size = tuple(draw.choice((-1, draw.randint(1, n - b))) for b, n in zip(begin, x.shape, strict=True))
    return draw.add(layers.Slice(begin, size), x)


def splitter(draw):
    x = transpose(draw) if draw.random() < 0.5 else draw.data()
    axis = draw.axis(x.rank)
    sizes = (x.shape[axis] // 2, -1, 1) if x.shape[axis] > 2 else x.shape[axis]
    return draw.network.add_all(layers.Splitter(axis, sizes), x)


def reverse(draw, x=None):
    x = x or draw.data()
    return draw.add(layers.ReverseV2((draw.choice((-1, 0)), draw.axis(x.rank))), x)


def tile(draw, x=None):
    x = x or draw.data()
    repeated = {draw.randrange(x.rank), draw.randrange(x.rank)}
    return draw.add(layers.Tile(tuple(draw.randint(2, 3) if axis in repeated else 1 for axis in range(x.rank))), x)


def broadcast(draw):
    shape = draw.shape()
    return draw.add(layers.BroadcastTo((2, *shape)), draw.data(tuple(draw.choice((1, size)) for size in shape)))


def chain(draw):
    x = draw.data(tuple(draw.choice((2, 3, 4, 6, 8, 12)) for _ in range(4)))
    for _ in range(draw.randint(2, 5)):
        x = draw.choice((transpose, transpose, reshape, reshape, strided_slice, reverse, tile))(draw, x)
    return x


def pad(draw):
    x = draw.data()
    padded = {draw.randrange(x.rank) for _ in range(draw.randint(1, 3))}
    padding = tuple(pair if axis in padded else (0, 0) for axis, pair in enumerate(draw.margins(x.rank)))
    return draw.add(layers.Pad(padding, PAD_MODES[draw.number % 5], draw.choice((0, 1, 7))), x)


def concat(draw):
    shape = draw.shape()
    axis = draw.axis(len(shape))
    parts = []
    for _ in range(draw.randint(1, 3)):
        sizes = list(shape)
        sizes[axis] = draw.choice(SHORT + LONG)
        other = draw.quantization and draw.choice((None, Quantization(draw.uniform(0.1, 0.5), 9)))
        x = draw.data(sizes, other)
        parts.append(reverse(draw, x) if draw.random() < 0.3 else x)
    return draw.add(layers.Concat(axis, rounding=draw.choice(("twice", "even"))), *parts)


def stack(draw):
    shape = draw.shape(0)
    return draw.add(layers.Stack(draw.axis(len(shape) + 1)), *(draw.data(shape) for _ in range(draw.randint(1, 4))))


def shuffle(draw):
    groups, axis = draw.randint(1, 5), draw.choice((1, -1, -1))
    shape = [2, 3, 3]
    shape[axis] = groups * draw.choice(LONG)
    return draw.add(layers.ChannelShuffle(groups, axis), draw.data(shape))


def _image(draw, batch, height, width, channels):
    """Return an input, and the layout in which it has these sizes."""
    if draw.random() < 0.3:
        return draw.data((batch, channels, height, width)), "NCHW"
    return draw.data((batch, height, width, channels)), "NHWC"


def space_to_depth(draw):
    block = draw.randint(1, 3)
    x, layout = _image(draw, 2, 2 * block, draw.choice(LONG) * block, draw.choice(SHORT))
    return draw.add(layers.SpaceToDepth(block, layout=layout), x)


def depth_to_space(draw):
    block = draw.randint(2, 3)
    x, layout = _image(draw, 2, 3, draw.choice(LONG), block * block * draw.choice((1, 1, 3, 17)))
    return draw.add(layers.DepthToSpace(block, draw.choice(("DCR", "CRD")), layout=layout), x)


def space_to_batch(draw):
    block, padding = (draw.randint(1, 3), draw.randint(1, 3)), draw.margins(2, 2)
    height, width = (size * draw.choice((5, 9)) - sum(pair) for size, pair in zip(block, padding, strict=True))
    x, layout = _image(draw, 2, height, width, draw.choice((1, 3, 17)))
    return draw.add(layers.SpaceToBatchNd(block, padding, layout=layout), x)


def batch_to_space(draw):
    block = (draw.randint(1, 3), draw.randint(1, 3))
    x, layout = _image(draw, 2 * math.prod(block), 5, draw.choice(LONG), draw.choice((1, 3, 17)))
    return draw.add(layers.BatchToSpaceNd(block, draw.margins(2, 2), layout=layout), x)


def gather(draw, batches=True):
    x = draw.data()
    axis = draw.randrange(x.rank)
    batch = draw.randint(0, axis) if batches else 0
    indices = draw.indices((*x.shape[:batch], *draw.choice(((), (5,), (2, 3)))), x.shape[axis])
    return draw.add(layers.Gather(axis - draw.choice((0, x.rank)), batch), x, indices)


def gather_evenly(draw):
    indices = draw.choice((2, -1, [1, 3, 5], [[6, 4], [2, 0]], [0, 1, 3], [2, 2]))
    return draw.add(layers.Gather(draw.axis(3)), draw.data((7, 8, 9)), np.array(indices))


def _coordinates(draw, x, batch=0):
    count = draw.randint(1, x.rank - batch)
    return draw.indices((*x.shape[:batch], *draw.choice(((1,), (6,), (2, 3))), count), x.shape[batch : batch + count])


def _elements(draw, x, axis):
    shape = [draw.randint(1, size) for size in x.shape]
    shape[axis] = draw.choice(SHORT)
    return draw.indices(shape, x.shape[axis])


def gather_nd(draw):
    x = draw.data()
    batch = draw.randrange(min(x.rank, 3))
    return draw.add(layers.GatherNd(batch), x, _coordinates(draw, x, batch))


def gather_elements(draw):
    x = draw.data()
    axis = draw.axis(x.rank)
    return draw.add(layers.GatherElements(axis), x, _elements(draw, x, axis))


def _operation(draw):
    return draw.choice([name for name in OPERATIONS if name != "subtract" or draw.dtype.kind != "b"])


def scatter_nd(draw):
    x = draw.data()
    indices = _coordinates(draw, x)
    updates = draw.data((*indices.shape[:-1], *x.shape[indices.shape[-1] :]))
    return draw.add(layers.ScatterNd(_operation(draw)), x, indices, updates)


def scatter_elements(draw):
    x = draw.data()
    axis = draw.axis(x.rank)
    indices = _elements(draw, x, axis)
    return draw.add(layers.ScatterElements(_operation(draw), axis), x, indices, draw.data(indices.shape))


def dynamic_slice(draw):
    x = draw.data()
    size = tuple(draw.randint(1, size) for size in x.shape)
    return draw.add(layers.DynamicSlice(size), x, draw.indices((x.rank,), x.shape))


def dynamic_update(draw):
    x = draw.data()
    start = draw.indices((x.rank,), x.shape)
    return draw.add(layers.DynamicUpdateSlice(), x, start, draw.data([draw.randint(1, size) for size in x.shape]))


COPIES = (transpose, reshape, strided_slice, slice_block, splitter, reverse, tile, broadcast, chain, pad, concat, stack)
BLOCKS = (shuffle, space_to_depth, depth_to_space, space_to_batch, batch_to_space)
GATHERS = (gather, gather_evenly, gather_nd, gather_elements, dynamic_slice)
SCATTERS = (scatter_nd, scatter_elements, dynamic_update)


def drawn(build, count, dtypes=DTYPES, first=0, **options):
    """Yield networks, each with values for its inputs."""
    for seed in range(first, first + count):
        draw = Draw(seed, dtypes)
        results = build(draw, **options)
        for index, result in enumerate(results if isinstance(results, tuple) else (results,)):
            draw.network.output(f"y{index}", result)
        yield draw.network, draw.values
