"""Converts the operators that work element by element."""

from functools import reduce

import numpy as np

from neonsmith import layers
from neonsmith.errors import require
from neonsmith.graph import Tensor
from neonsmith.importers.tflite.operation import Operation, converts

ACTIVATIONS: dict[str, tuple[str, float | None, float | None]] = {
    "ELU": ("elu", 1, None),
    "HARD_SWISH": ("hard_swish", None, None),
    "LOGISTIC": ("sigmoid", None, None),
    "RELU": ("relu", None, None),
    "RELU6": ("bounded_relu", 6, 0),
    "RELU_0_TO_1": ("bounded_relu", 1, 0),
    "RELU_N1_TO_1": ("bounded_relu", 1, -1),
    "SQUARE": ("square", None, None),
    "TANH": ("tanh", None, None),
}
UNARY = ("ABS", "CEIL", "COS", "EXP", "FLOOR", "LOG", "LOGICAL_NOT", "NEG", "ROUND", "RSQRT", "SIGN", "SIN", "SQRT")
BINARY = {
    "ADD": "add",
    "ATAN2": "atan2",
    "BITWISE_XOR": "bitwise_xor",
    "DIV": "divide",
    "FLOOR_DIV": "floor_divide",
    "FLOOR_MOD": "floor_mod",
    "MUL": "multiply",
    "POW": "power",
    "SQUARED_DIFFERENCE": "squared_difference",
    "SUB": "subtract",
}
COMPARISONS = {
    "EQUAL": "equal",
    "GREATER": "greater",
    "GREATER_EQUAL": "greater_or_equal",
    "LESS": "less",
    "LESS_EQUAL": "less_or_equal",
    "NOT_EQUAL": "not_equal",
}


@converts(*ACTIVATIONS)
def activation(op: Operation, x: Tensor) -> Tensor:
    return op.add(layers.Activation(*ACTIVATIONS[op.kind], quantization=op.quantization), x)


@converts("LEAKY_RELU")
def leaky_relu(op: Operation, x: Tensor) -> Tensor:
    return op.add(layers.Activation("leaky_relu", op.option("alpha"), quantization=op.quantization), x)


@converts("GELU")
def gelu(op: Operation, x: Tensor) -> Tensor:
    function = "gelu_tanh" if op.option("approximate") else "gelu"
    return op.add(layers.Activation(function, quantization=op.quantization), x)


@converts("PRELU")
def prelu(op: Operation, x: Tensor, alpha: Tensor) -> Tensor:
    return op.add(layers.Prelu(quantization=op.quantization), x, alpha)


@converts(*UNARY)
def unary(op: Operation, x: Tensor) -> Tensor:
    return op.add(layers.ElementwiseUnary(op.kind.lower(), quantization=op.quantization), x)


@converts(*BINARY)
def binary(op: Operation, x: Tensor, y: Tensor) -> Tensor:
    op.implied("pot_scale_int16")
    return op.add(layers.ElementwiseBinary(BINARY[op.kind], bounds=op.bounds(), quantization=op.quantization), x, y)


@converts("MAXIMUM", "MINIMUM")
def extreme(op: Operation, x: Tensor, y: Tensor) -> Tensor:
    """LiteRT compares the stored values, whatever their scales."""
    return op.add(layers.ElementwiseBinary(op.kind.lower()), x, op.reinterpret(y, x.quantization))


@converts("RIGHT_SHIFT")
def right_shift(op: Operation, x: Tensor, bits: Tensor) -> Tensor:
    bits = op.step(layers.Activation("bounded_relu", 8 * x.dtype.itemsize - 1, 0), bits)
    return op.add(layers.ElementwiseBinary("shift_right"), x, bits)


@converts("ADD_N")
def add_n(op: Operation, first: Tensor, *others: Tensor) -> Tensor:
    return reduce(lambda total, x: op.add(layers.ElementwiseBinary("add"), total, x), others, first)


@converts(*COMPARISONS)
def comparison(op: Operation, x: Tensor, y: Tensor) -> Tensor:
    return op.add(layers.Comparison(COMPARISONS[op.kind]), x, y)


@converts("LOGICAL_AND", "LOGICAL_OR")
def logical(op: Operation, x: Tensor, y: Tensor) -> Tensor:
    return op.add(layers.LogicalBinary(op.kind.removeprefix("LOGICAL_").lower()), x, y)


@converts("SELECT", "SELECT_V2")
def select(op: Operation, condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    if op.kind == "SELECT" and condition.rank == 1 and chosen.rank > 1:
        condition = op.reshape(condition, (-1, *[1] * (chosen.rank - 1)))
    return op.add(layers.Select(), condition, chosen, op.reinterpret(other, chosen.quantization))


@converts("CAST")
def cast(op: Operation, x: Tensor) -> Tensor:
    op.implied("in_data_type", "out_data_type")
    return op.add(layers.Cast(op.dtype), x)


@converts("QUANTIZE")
def quantize(op: Operation, x: Tensor) -> Tensor:
    require(op.quantization, "its output has no scale")
    assert op.quantization
    return op.add(layers.Quantize(op.dtype, op.quantization), x)


@converts("DEQUANTIZE")
def dequantize(op: Operation, x: Tensor) -> Tensor:
    return op.add(layers.Dequantize(op.dtype), x)


@converts("DENSIFY")
def densify(op: Operation, x: Tensor) -> Tensor:
    """Sparse constants are made dense as they are read."""
    return x


@converts("FAKE_QUANT", note="not with `narrow_range`, as in LiteRT")
def fake_quant(op: Operation, x: Tensor) -> Tensor:
    return op.add(layers.FakeQuantization(op.option("min"), op.option("max"), op.option("num_bits")), x)


@converts("ZEROS_LIKE")
def zeros_like(op: Operation, x: Tensor) -> Tensor:
    return Tensor.constant(np.broadcast_to(np.zeros((), x.dtype), x.shape), x.quantization, op.name)
