"""Holds imported models to LiteRT's reference kernels, and makes seeded operands for them."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from neonsmith.graph import Quantization, Tensor, evaluate
from neonsmith.importers import load
from tests.harness import mismatch
from tests.tflite_builder import Fed, litert, run_litert

USUAL_KERNELS = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"


def imported(model, *arguments, **options):
    """Load a builder's model, or bytes, as a user would."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.tflite")
        path.write_bytes(model if isinstance(model, bytes) else model.to_bytes())
        return load(path, *arguments, **options)


def run(network, inputs, state=None):
    graph = network.graph
    return list(evaluate(graph, {x.name: value for x, value in zip(graph.inputs, inputs, strict=True)}, state).values())


def assert_same(actual, expected, tolerance=1e-5):
    """Integers must be equal, and floats within a share of the largest magnitude."""
    for ours, theirs in zip(actual, expected, strict=True):
        problem = mismatch(ours, np.asarray(theirs), tolerance)
        assert not problem, problem


def assert_as_litert(model, *inferences, tolerance=1e-5, outputs=None, kernels="BUILTIN_REF"):
    """Run each list of inputs in turn, with state carried over, and return the network."""
    network, interpreter, state = imported(model), litert(model.to_bytes(), kernels), {}
    for inputs in inferences:
        assert_same(run(network, inputs, state)[:outputs], run_litert(interpreter, inputs)[:outputs], tolerance)
    return network


class Operands:
    """Seeded values: `f` makes floats, `i` plain integers, and `q` quantised ones."""

    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)

    def f(self, *shape, low=-3, high=3):
        return self.rng.uniform(low, high, shape).astype(np.float32)

    def i(self, *shape, low=-9, high=10, dtype="int32"):
        return self.rng.integers(low, high, shape).astype(dtype)

    def q(self, dtype, *shape, scale=None, zero_point=None, axis=None):
        limits = np.iinfo(dtype)
        if zero_point is None:
            zero_point = 0 if limits.bits == 16 else int(limits.min + self.rng.integers(100, 156))
        if scale is None:
            scale = self.rng.uniform(4, 8, () if axis is None else shape[axis]) / 2**limits.bits
        values = self.i(*shape, low=limits.min + (limits.min < 0), high=limits.max + 1, dtype=dtype)
        return Tensor.constant(values, Quantization(scale, zero_point, axis))


def fed(operand):
    return Fed(operand.value, operand.quantization) if isinstance(operand, Tensor) else Fed(np.asarray(operand))
