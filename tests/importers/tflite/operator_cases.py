"""Models of one operator each: its name, its operands and its options. Operands in `fed` arrive at run time."""

import numpy as np

from neonsmith.graph import Quantization, Tensor
from tests.importers.tflite.comparing import Operands, fed

make = Operands()
f, i, q = make.f, make.i, make.q
INTEGERS = ("int8", "uint8", "int16")
SIGNED = ("int8", "int16")


def x(*shape, dtype="float32", **more):
    """Return a run-time operand of any type. 8 and 16 bits are quantised."""
    if dtype in INTEGERS:
        return fed(q(dtype, *shape, **more))
    return fed(
        f(*shape, **more)
        if dtype == "float32"
        else i(*shape, **more) > 0
        if dtype == "bool"
        else i(*shape, **more, dtype=dtype)
    )


def out(dtype, span=12.0):
    """Return the options for an output whose values span about this much."""
    if dtype not in INTEGERS:
        return {}
    return {
        "quantization": Quantization(
            span / 256 ** np.dtype(dtype).itemsize, {"int8": -7, "uint8": 119, "int16": 0}[dtype]
        )
    }


def unary():
    for name in [
        "ABS",
        "CEIL",
        "COS",
        "ELU",
        "EXP",
        "FLOOR",
        "HARD_SWISH",
        "LOGISTIC",
        "NEG",
        "ROUND",
        "SIGN",
        "SIN",
        "SQUARE",
        "TANH",
        "ZEROS_LIKE",
    ]:
        yield name, [x(2, 9)], {}
    yield "ROUND", [fed(np.float32([0.5, 1.5, -2.5]))], {}
    for name in ("LOG", "RSQRT", "SQRT"):
        yield name, [x(7, low=0.1)], {}
    for name in ("ABS", "NEG", "SIGN", "ZEROS_LIKE"):
        yield name, [x(7, dtype="int32")], {}
    yield "LOGICAL_NOT", [x(7, dtype="bool")], {}
    for dtype in ("float32", *INTEGERS):
        yield "RELU", [x(300, dtype=dtype)], out(dtype, 5)
        yield "LEAKY_RELU", [x(300, dtype=dtype)], {"alpha": 0.3, **out(dtype, 7)}
    for dtype in ("float32", "int8", "uint8"):
        for name in ("RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "HARD_SWISH"):
            yield name, [x(900, dtype=dtype)], out(dtype, 5)
        for approximate in (False, True):
            yield "GELU", [x(900, dtype=dtype)], {"approximate": approximate, **out(dtype, 7)}
        yield "PRELU", [x(1, 9, 9, 3, dtype=dtype), f(1, 1, 3) if dtype == "float32" else q(dtype, 1, 1, 3)], out(dtype)
    for dtype, low, scale in (("int8", -128, 2**-8), ("uint8", 0, 2**-8), ("int16", 0, 2**-15)):
        yield "LOGISTIC", [x(900, dtype=dtype)], {"quantization": Quantization(scale, low)}
    for dtype, middle, scale in (("int8", 0, 2**-7), ("uint8", 128, 2**-7), ("int16", 0, 2**-15)):
        yield "TANH", [x(900, dtype=dtype)], {"quantization": Quantization(scale, middle)}
    for name in ("ABS", "EXP"):
        for dtype in SIGNED:
            yield name, [x(900, dtype=dtype)], out(dtype)
    yield "ELU", [x(900, dtype="int8")], out("int8")
    for name in ("RSQRT", "LOG", "SQRT"):
        yield (
            name,
            [fed(Tensor.constant(np.arange(-127, 128, dtype=np.int8), Quantization(0.03, -128)))],
            out("int8", 6),
        )


def binary():
    for name in [
        "ADD",
        "SUB",
        "MUL",
        "DIV",
        "ATAN2",
        "FLOOR_DIV",
        "FLOOR_MOD",
        "MAXIMUM",
        "MINIMUM",
        "SQUARED_DIFFERENCE",
    ]:
        yield name, [x(2, 3, 4), x(2, 3, 4) if name == "ATAN2" else x(3, 1)], {}
    for name in [
        "ADD",
        "SUB",
        "MUL",
        "DIV",
        "FLOOR_DIV",
        "FLOOR_MOD",
        "MAXIMUM",
        "MINIMUM",
        "SQUARED_DIFFERENCE",
        "BITWISE_XOR",
    ]:
        yield name, [x(4, 6, dtype="int32"), fed(np.int32([1, -2, 3, -4, 5, 7]))], {}
    for name in ("ADD", "SUB", "MUL", "DIV"):
        for activation in ("RELU", "RELU6", "RELU_N1_TO_1"):
            yield name, [x(30), f(low=2)], {"fused_activation_function": activation}
    for name in ("ADD", "SUB", "MUL"):
        yield name, [x(3, dtype="int64"), i(3, dtype="int64")], {}
        for dtype in INTEGERS:
            operands = [x(20, 30, dtype=dtype), x(30, dtype=dtype)]
            yield name, operands, {"fused_activation_function": "RELU6", **out(dtype)}
    yield "ADD", [x(99, dtype="int16"), x(99, dtype="int16")], {"pot_scale_int16": False, **out("int16")}
    yield "SQUARED_DIFFERENCE", [x(20, 30, dtype="int8"), x(30, dtype="int8")], out("int8", 40)
    for name in ("MAXIMUM", "MINIMUM"):
        yield name, [x(99, dtype="int8"), x(99, dtype="int8")], out("int8")
    yield "POW", [x(9, low=0.1), x(9)], {}
    yield "POW", [x(9, dtype="int32"), i(9, low=0, high=4)], {}
    yield "RIGHT_SHIFT", [x(7, dtype="int32", high=999, low=-999), fed(np.int32([-1, 0, 1, 5, 31, 32, 99]))], {}
    yield "ADD_N", [x(2, 3), x(2, 3), x(2, 3)], {}
    for name in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]:
        for dtype in ("float32", "int32", "int64", "int8"):
            yield name, [x(9, 9, dtype=dtype), x(9, dtype=dtype)], {"dtype": "bool"}
    for name in ("LOGICAL_AND", "LOGICAL_OR"):
        yield name, [x(4, 5, dtype="bool"), x(5, dtype="bool")], {}
    yield "SELECT", [x(4, 4, dtype="bool"), x(4, 4), x(4, 4)], {"dtype": "float32"}
    yield "SELECT", [fed([True, False, False, True]), x(4, 4), x(4, 4)], {"dtype": "float32"}
    yield "SELECT_V2", [fed([True, False, False, True]), x(4, 4), x(4, 1)], {"dtype": "float32"}


def conversions():
    for source, target in (
        ("float32", "int32"),
        ("int32", "float32"),
        ("bool", "int64"),
        ("float32", "bool"),
        ("uint8", "float32"),
        ("int32", "uint8"),
    ):
        yield "CAST", [x(19, dtype=source)], {"dtype": target, "in_data_type": source, "out_data_type": target}
    for dtype in INTEGERS:
        yield "QUANTIZE", [x(300)], {"dtype": dtype, **out(dtype, 5)}
        yield "QUANTIZE", [x(300, dtype="int8")], {"dtype": dtype, **out(dtype, 5)}
        yield "DEQUANTIZE", [x(30, dtype=dtype)], {"dtype": "float32"}
    yield "DEQUANTIZE", [q("int8", 3, 4, axis=1, zero_point=0)], {"dtype": "float32"}
    yield "DEQUANTIZE", [f(5).astype(np.float16)], {"dtype": "float32"}
    yield "FAKE_QUANT", [x(99)], {"min": -2.1, "max": 1.7, "num_bits": 5}


def _weighted(dtype, shape, axis, data_shape, bias_type=None):
    """Return data, weights, bias and the output's options."""
    if dtype == "float32":
        return x(*data_shape), f(*shape), f(shape[axis]), {}
    data = x(*data_shape, dtype=dtype)
    weights = q("uint8", *shape) if dtype == "uint8" else q("int8", *shape, axis=axis, zero_point=0)
    scales = np.float32(data.quantization.scale) * np.float32(weights.quantization.scales)
    values = i(shape[axis], low=-9999, high=9999, dtype=bias_type or ("int64" if dtype == "int16" else "int32"))
    return data, weights, Tensor.constant(values, Quantization(scales, 0, 0)), out(dtype, 60)


def weighted():
    for dtype in ("float32", *INTEGERS):
        for padding, stride, dilation in (
            ("SAME", (2, 1), (1, 2)),
            ("VALID", (1, 3), (2, 1)),
            ("SAME", (2, 2), (2, 2)),
        ):
            geometry = {"padding": padding, "stride_h": stride[0], "stride_w": stride[1]}
            geometry |= {"dilation_h_factor": dilation[0], "dilation_w_factor": dilation[1]}
            *operands, options = _weighted(dtype, (5, 3, 2, 4), 0, (2, 8, 9, 4))
            yield "CONV_2D", operands, {**geometry, **options, "fused_activation_function": "RELU"}
            *operands, options = _weighted(dtype, (1, 3, 2, 8), 3, (2, 8, 9, 4))
            yield "DEPTHWISE_CONV_2D", operands, {**geometry, **options, "depth_multiplier": 2}
        *operands, options = _weighted(dtype, (6, 3, 3, 2), 0, (1, 5, 5, 4))
        yield "CONV_2D", operands, {"stride_h": 1, "stride_w": 1, **options}
        for keep in (False, True):
            *operands, options = _weighted(dtype, (17, 6), 0, (2, 9, 6))
            yield "FULLY_CONNECTED", operands, {"keep_num_dims": keep, **options}
        data, weights, _, options = _weighted(dtype, (7, 6), 0, (2, 2, 3))
        yield "FULLY_CONNECTED", [data, weights, None], {"fused_activation_function": "RELU6", **options}
        for padding, size, kernel in (("VALID", (6, 6), (3, 3)), ("SAME", (4, 3), (2, 5)), ("SAME", (3, 4), (3, 3))):
            data, weights, bias, options = _weighted(dtype, (3, *kernel, 4), 0, (1, 2, 2, 4))
            options |= {"padding": padding, "stride_h": 2, "stride_w": 2, "dtype": dtype}
            yield "TRANSPOSE_CONV", [[1, *size, 3], weights, data, bias], options
        yield "TRANSPOSE_CONV", [[1, *size, 3], weights, data], {**options, "fused_activation_function": "RELU"}
    *operands, options = _weighted("int16", (5, 3, 2, 4), 0, (2, 8, 9, 4), "int32")
    yield "CONV_2D", operands, {"stride_h": 1, "stride_w": 1, "quantized_bias_type": "int32", **options}
    geometry = {"stride_d": 2, "stride_h": 1, "stride_w": 3, "dilation_h_factor": 2}
    yield "CONV_3D", [x(1, 5, 6, 7, 2), f(2, 3, 2, 2, 4), f(4)], {**geometry, "fused_activation_function": "RELU"}
    for padding, shape in (("SAME", [1, 5, 4, 6, 3]), ("VALID", [1, 7, 8, 5, 3])):
        operands = [shape, f(2, 3, 2, 3, 4), x(1, 3, 4, 2, 4), f(3)]
        yield "CONV_3D_TRANSPOSE", operands, {**geometry, "padding": padding, "dtype": "float32"}
    for dtype in ("float32", *SIGNED):
        yield "BATCH_MATMUL", [x(2, 1, 5, 4, dtype=dtype), x(3, 4, 6, dtype=dtype)], out(dtype, 40)
        yield (
            "BATCH_MATMUL",
            [x(2, 4, 5, dtype=dtype), x(2, 6, 4, dtype=dtype)],
            {"adj_x": True, "adj_y": True, **out(dtype, 40)},
        )


def windows():
    window = {"filter_height": 3, "filter_width": 2, "stride_h": 2, "stride_w": 1}
    for dtype in ("float32", *INTEGERS):
        for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
            yield name, [x(2, 8, 7, 3, dtype=dtype)], {**window, "padding": "SAME"}
            yield (
                name,
                [x(1, 8, 7, 3, dtype=dtype)],
                {**window, "padding": "VALID", "fused_activation_function": "RELU"},
            )
        for axes, keep in (([1, 2], True), ([-1], False), ([0, 2, -2], False), ([], False)):
            for name in ("MEAN", "SUM"):
                yield name, [x(2, 4, 5, 6, dtype=dtype), np.int32(axes)], {"keep_dims": keep, **out(dtype)}
        for name in ("REDUCE_MAX", "REDUCE_MIN"):
            yield name, [x(3, 4, 5, dtype=dtype), [0, 2]], {}
        for name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
            for options in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
                yield name, [x(1, 3, 5, 2, dtype=dtype), [7, 4]], options
        yield "TOPK_V2", [x(3, 9, dtype=dtype), 4], {"outputs": (None, "int32")}
    pixels = fed(i(1, 8, 7, 3, low=0, high=256, dtype="uint8"))
    yield "RESIZE_BILINEAR", [pixels, [5, 9]], {"half_pixel_centers": True}
    yield "AVERAGE_POOL_2D", [pixels], window
    yield "L2_POOL_2D", [x(1, 8, 7, 3)], {**window, "padding": "SAME"}
    for dtype in ("float32", "int32"):
        yield "REDUCE_PROD", [x(3, 4, dtype=dtype), 1], {"keep_dims": True}
        for exclusive, reverse in ((False, False), (True, False), (True, True)):
            yield "CUMSUM", [x(3, 4, 2, dtype=dtype), 1], {"exclusive": exclusive, "reverse": reverse}
    for name in ("REDUCE_ANY", "REDUCE_ALL"):
        yield name, [x(9, 2, dtype="bool"), [1]], {}
    for name, dtype, index in (
        ("ARG_MAX", "float32", "int64"),
        ("ARG_MIN", "int8", "int32"),
        ("ARG_MAX", "int32", "int32"),
    ):
        yield name, [x(3, 40, 2, dtype=dtype), [-2]], {"dtype": index, "output_type": index}
    yield "SOFTMAX", [x(2, 3, 9)], {"beta": 0.7}
    for dtype, result, scale, low in (
        ("int8", "int8", 2**-8, -128),
        ("uint8", "uint8", 2**-8, 0),
        ("int16", "int16", 2**-15, 0),
        ("int8", "int16", 2**-16, -32768),
    ):
        yield (
            "SOFTMAX",
            [x(9, 9, dtype=dtype)],
            {"beta": 1.3, "dtype": result, "quantization": Quantization(scale, low)},
        )
    yield "LOG_SOFTMAX", [x(3, 9)], {}
    yield "LOG_SOFTMAX", [x(9, 9, dtype="int8")], {"quantization": Quantization(1 / 16, 127)}
    yield "L2_NORMALIZATION", [fed(f(3, 9) * np.float32([[1], [1e-8], [0]]))], {}
    yield "L2_NORMALIZATION", [x(9, 9, dtype="int8")], {"quantization": Quantization(1 / 128)}


def moving():
    for dtype in ("float32", "int8"):
        data = x(2, 4, 6, 4, dtype=dtype)
        same = fed(Tensor.constant(data.value[::-1].copy(), data.quantization))
        kind = {"dtype": dtype, "quantization": data.quantization}
        value = Tensor.constant(data.value[0, 0, 0, 0], data.quantization)
        margins = [[0, 1], [2, 0], [1, 3], [0, 2]]
        yield "RESHAPE", [data, [4, -1, 2]], {"new_shape": [4, -1, 2]}
        yield "RESHAPE", [data], {"new_shape": [8, 24], **out(dtype)}
        yield "EXPAND_DIMS", [data, -2], {}
        yield "TRANSPOSE", [data, [2, 0, -1, 1]], {}
        yield "CONCATENATION", [data, same], {"axis": -2}
        yield "PACK", [data, same], {"axis": -2, "values_count": 2}
        yield "UNPACK", [data], {"axis": -3, "num": 4, "outputs": 4}
        yield "SPLIT", [2, data], {"num_splits": 3, "outputs": 3, **kind}
        yield "SPLIT_V", [data, [1, -1, 2], -2], {"num_splits": 3, "outputs": 3}
        yield "SLICE", [data, [0, 1, 2, 0], [-1, 2, 3, 4]], {}
        yield "SLICE", [data, fed(np.int32([1, 1, 2, 0])), [1, 2, 3, 4]], {}
        yield "REVERSE_V2", [data, [1, 2]], {}
        yield "TILE", [data, [1, 2, 1, 3]], {}
        yield "BROADCAST_TO", [x(3, 1, dtype=dtype), [2, 3, 4]], {}
        yield "PAD", [data, np.int64(margins)], {}
        yield "PADV2", [data, margins, value], {}
        yield "PADV2", [data, margins, fed(value)], {}
        yield "MIRROR_PAD", [data, margins], {"mode": "REFLECT"}
        yield "MIRROR_PAD", [data, margins], {"mode": "SYMMETRIC"}
        yield "DILATE", [data, [1, 2, 3, 1], value], {}
        yield "SPACE_TO_DEPTH", [data], {"block_size": 2}
        yield "DEPTH_TO_SPACE", [data], {"block_size": 2}
        yield "SPACE_TO_BATCH_ND", [data, [3, 2], [[1, 1], [0, 2]]], {}
        yield "BATCH_TO_SPACE_ND", [data, [1, 2], [[1, 0], [2, 1]]], {}
    yield "SPACE_TO_BATCH_ND", [x(1, 7, 3), [4], [[1, 0]]], {}
    yield "RESHAPE", [x(1, 1)], {"new_shape": [0]}
    yield "SQUEEZE", [x(1, 3, 1, 2)], {}
    yield "SQUEEZE", [x(1, 3, 1, 2)], {"squeeze_dims": [-2]}
    yield "CONCATENATION", [x(99, dtype="uint8"), x(50, dtype="uint8")], {"axis": 0, **out("uint8")}
    yield "STRIDED_SLICE", [x(4), [-1], [0], [1]], {"shrink_axis_mask": 1}
    yield "STRIDED_SLICE", [x(4), [0], [0], [-1]], {"begin_mask": 1, "end_mask": 1}
    masks = {"ellipsis_mask": 1, "new_axis_mask": 2, "shrink_axis_mask": 4}
    yield "STRIDED_SLICE", [x(2, 3, 4), [0, 0, 1], [0, 0, 2], [1, 1, 1]], masks
    yield "STRIDED_SLICE", [x(7, 9, 2), [5, -8], [-99, 99], [-2, 3]], {}
    for start, more in (
        ([2, 0, -1], {"shrink_axis_mask": 5, "begin_mask": 2, "end_mask": 2}),
        ([0, 0, 3], masks),
        ([1, 0, 2], {"shrink_axis_mask": 5, "ellipsis_mask": 2}),
    ):
        yield "STRIDED_SLICE", [x(3, 4, 5, 6), fed(np.int32(start)), fed(np.int32(start) + 1), [1, 1, 1]], more
    yield "STRIDED_SLICE", [x(7, 9), [1, -6], [3, 4], [1, 2]], {"offset": True}


def shapes():
    yield "SHAPE", [x(2, 3, 5)], {"dtype": "int64", "out_type": "int64"}
    yield "RANK", [x(2, 3, 5)], {"dtype": "int32"}
    yield "BROADCAST_ARGS", [[2, 1, 3], [4, 1]], {}
    yield "FILL", [[2, 3], x()], {"dtype": "float32"}
    yield "RANGE", [10, 1, -4], {}
    yield "RANGE", [np.float32(0.1), np.float32(2), np.float32(0.3)], {}
    yield "WHERE", [i(3, 4) > 0], {"dtype": "int64"}


def indexing():
    def places(*shape, high, low=0, dtype="int32"):
        return x(*shape, dtype=dtype, low=low, high=high)

    for dtype in ("float32", "int8"):
        yield "GATHER", [x(3, 5, 2, dtype=dtype), places(2, 4, high=5, dtype="int64")], {"axis": -2}
        yield "GATHER", [x(3, 4, 5, dtype=dtype), places(3, 2, high=5)], {"axis": 2, "batch_dims": 1}
        yield "GATHER_ND", [x(3, 4, 5, dtype=dtype), places(6, 2, high=3)], {}
    yield "GATHER", [x(5), fed(np.int16([4, 0]))], {}
    yield "EMBEDDING_LOOKUP", [places(6, high=5), f(5, 3)], {"dtype": "float32"}
    for axis in (None, 0):
        yield "EMBEDDING_LOOKUP", [places(6, high=5), q("int8", 5, 3, zero_point=0, axis=axis)], {"dtype": "float32"}
    yield "SCATTER_ND", [places(9, 2, high=3), x(9, 4), [3, 3, 4]], {"dtype": "float32"}
    yield "SPARSE_TO_DENSE", [fed(np.int32([[0, 1], [2, 2]])), [3, 4], x(2), x()], {"dtype": "float32"}
    yield "SPARSE_TO_DENSE", [fed(np.int32([1, 3])), [5], x(), x()], {"dtype": "float32", "validate_indices": True}
    yield "DYNAMIC_UPDATE_SLICE", [x(4, 5), x(2, 3), fed(np.int32([-1, 4]))], {}
    yield "SEGMENT_SUM", [x(5, 2), [0, 0, 1, 1, 2]], {}
    for name in ("MAX", "MIN", "PROD", "SUM"):
        yield f"UNSORTED_SEGMENT_{name}", [x(6, 2), fed(np.int32([2, 0, -1, 2, 0, 3])), 5], {}
    for axis in (-1, 0, 1):
        yield (
            "ONE_HOT",
            [places(2, 3, low=-1, high=5), 4, np.float32(2), np.float32(-1)],
            {"axis": axis, "dtype": "float32"},
        )
    yield "REVERSE_SEQUENCE", [x(5, 3, 2), fed(np.int32([2, 5, 0]))], {"seq_dim": 0, "batch_dim": 1}
    candidates = [x(40, 4), x(40, low=0, high=1), 30, x(low=0.3, high=0.4), np.float32(0.2)]
    yield "NON_MAX_SUPPRESSION_V4", candidates, {"outputs": ("int32", "int32")}
    for sigma in (0, 0.2):
        yield "NON_MAX_SUPPRESSION_V5", [*candidates, np.float32(sigma)], {"outputs": ("int32", "float32", "int32")}
    yield "MATRIX_DIAG", [x(2, 3)], {}
    yield "MATRIX_SET_DIAG", [x(2, 3, 4), x(2, 3)], {}
    yield "BUCKETIZE", [fed(np.float32([-5, 0, 0.5, 1, 9]))], {"boundaries": [0.0, 1.0, 2.5], "dtype": "int32"}


CASES = [
    case for group in (unary, binary, conversions, weighted, windows, moving, shapes, indexing) for case in group()
]
