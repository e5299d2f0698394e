"""Seeded operands for elementwise layers, and networks made of them."""

import numpy as np

from neonsmith.graph import Quantization, Tensor
from neonsmith.network import Network

SPECIAL_SIZES = [0, 1e-20, 0.49999997, 0.5, 1, 1.5, 2, 2.5, 3, 80, 200, 1e5, 8388609, 3e9, 1e30, np.inf]
SPECIAL_FLOATS = np.append(np.outer([1, -1], SPECIAL_SIZES), np.nan).astype(np.float32)


def every(dtype):
    limits = np.iinfo(dtype)
    return np.arange(limits.min, limits.max + 1).astype(dtype)


def edges(dtype):
    """The values of a type at which its arithmetic goes wrong."""
    if np.dtype(dtype).kind == "f":
        with np.errstate(over="ignore"):
            return SPECIAL_FLOATS.astype(dtype)
    if np.dtype(dtype).kind == "b":
        return np.array([False, True])
    limits = np.iinfo(dtype)
    values = [limits.min, limits.min + 1, -7, -2, -1, 0, 1, 2, 3, 7, limits.bits - 1, limits.bits, 100, limits.max]
    return np.array([value for value in values if value >= limits.min], dtype)


def random_quantization(generator, dtype, span=8.0):
    """A quantisation whose range is within a factor of 2 of the span."""
    limits = np.iinfo(dtype)
    zero_point = 0 if limits.bits > 8 else generator.integers(limits.min, limits.max, endpoint=True)
    return Quantization(span * 2 ** generator.uniform(-1, 1) / 2**limits.bits, zero_point)


def random_tensor(generator, shape, kind):
    """`kind` is a type's name, with a q before it if it is quantised."""
    dtype = np.dtype(kind.removeprefix("q"))
    if dtype.kind == "f":
        return Tensor.constant(generator.normal(0, 2, shape).astype(dtype))
    limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    values = generator.integers(*limits, shape, endpoint=True).astype(dtype)
    return Tensor.constant(values, random_quantization(generator, dtype) if kind.startswith("q") else None)


def reference(layer, *operands):
    """Evaluate a layer on arrays or constant tensors."""
    tensors = [operand if isinstance(operand, Tensor) else Tensor.constant(operand) for operand in operands]
    return layer.fold(tensors)[0].value


def fed(network, tensors):
    """Declare an input like each of some constants. Return the inputs, and their values by name."""
    inputs = [network.input(f"x{index}", x.shape, x.dtype, x.quantization) for index, x in enumerate(tensors)]
    return inputs, {given.name: x.value for given, x in zip(inputs, tensors, strict=True)}


def one_layer(layer, tensors, constants=()):
    """Return a network of one layer, whose last operands may be constants, and its inputs' values."""
    network = Network()
    inputs, values = fed(network, tensors)
    network.output("y", network.add(layer, *inputs, *constants))
    return network, values
