"""ONNX's own cases of single operators, as far as their inputs and outputs have types that neonsmith has."""

import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

from neonsmith.graph.tensor import DTYPES

# The inputs after the first are weights, axes or shapes, and so become constants, except for these operators.
ALL_AT_RUN_TIME = {
    *("Add", "And", "Concat", "Div", "Equal", "Gather", "GatherElements", "GatherND", "Greater", "GreaterOrEqual"),
    *("Less", "LessOrEqual", "MatMul", "Max", "Mean", "Min", "Mod", "Mul", "Or", "Pow", "ScatterElements"),
    *("ScatterND", "Sub", "Sum", "Where", "Xor"),
}
NONE_AT_RUN_TIME = {"ConstantOfShape", "Range"}
RANDOM = {"Bernoulli", "Dropout"}


@dataclass
class StandardCase:
    name: str
    operator: str
    model: onnx.ModelProto
    inputs: dict
    expected: list

    def problem(self, outputs):
        """Describe the first output that differs by more than ONNX's own test runner allows, or return None."""
        for got, expected in zip(outputs, self.expected, strict=True):
            if (got.shape, got.dtype) != (expected.shape, expected.dtype):
                return f"{got.dtype}{list(got.shape)}, not {expected.dtype}{list(expected.shape)}"
            tolerances = (1e-2, 1e-3) if expected.dtype == np.float16 else (1e-3, 1e-5)
            same = np.isclose(got, expected, *tolerances, equal_nan=True) if got.dtype.kind == "f" else got == expected
            if not same.all():
                return f"{got[~same][:4]}, not {expected[~same][:4]}"
        return None


@cache
def standard_cases():
    with warnings.catch_warnings(action="ignore"):
        return [case for given in load_model_tests(kind="node") if (case := _usable(given))]


def _usable(given):
    inputs, outputs = ([_array(value) for value in values] for values in given.data_sets[0])
    plain = all(isinstance(x, np.ndarray) and x.dtype.name in DTYPES for x in inputs + outputs)
    graph = given.model.graph
    if not plain or len(graph.node) != 1 or (operator := graph.node[0].op_type) in RANDOM:
        return None
    live = len(inputs) if operator in ALL_AT_RUN_TIME else 0 if operator in NONE_AT_RUN_TIME else 1
    named = [(declared.name, value) for declared, value in zip(graph.input, inputs, strict=True)]
    graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in named[live:])
    del graph.input[live:]
    return StandardCase(given.name, operator, given.model, dict(named[:live]), outputs)


def _array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value
