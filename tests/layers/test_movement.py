"""The reference of the movement, indexing, boundary and control layers, against LiteRT, ONNX Runtime and examples."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper

from neonsmith import layers
from neonsmith.errors import ModelError
from neonsmith.graph import Quantization, Tensor, evaluate
from neonsmith.network import Network
from tests import movement_cases as cases
from tests.tflite_builder import Fed, run_operator


def apply(layer, *arrays):
    tensors = [array if isinstance(array, Tensor) else Tensor.constant(array) for array in arrays]
    return layer.fold(tensors)[0].value


def litert(operator, *operands, **options):
    return run_operator(operator, [Fed(x) if isinstance(x, np.ndarray) else x for x in operands], **options)[0]


def onnx(operator, *arrays, **attributes):
    feed = {f"x{index}": np.asarray(array) for index, array in enumerate(arrays)}
    inputs = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for n, x in feed.items()
    ]
    node = helper.make_node(operator, list(feed), ["y"], **attributes)
    graph = helper.make_graph([node], "test", inputs, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]


def in_layout(layer, run, x):
    """Run an operator that knows only NHWC."""
    return run(x) if layer.layout == "NHWC" else run(x.transpose(0, 2, 3, 1).copy()).transpose(0, 3, 1, 2)


def scatter_attributes(layer):
    """ONNX cannot subtract, so the updates of a subtraction are to be negated."""
    names = {"update": "none", "subtract": "add", "maximum": "max", "minimum": "min", "multiply": "mul"}
    return {"reduction": names.get(layer.operation, layer.operation)}, -1 if layer.operation == "subtract" else 1


def outside(layer, x, *others):
    """Return what LiteRT or ONNX Runtime makes of a layer."""
    match layer:
        case layers.Transpose():
            return onnx("Transpose", x, perm=layer.axes)
        case layers.Permute():
            return np.moveaxis(x, range(x.ndim), layer.axes)
        case layers.Reshape():
            return onnx("Reshape", x, layer.shape)
        case layers.StridedSlice():
            begin, end = [b or 0 for b in layer.begin], [2**30 if e is None else e for e in layer.end]
            return onnx("Slice", x, begin, end, range(x.ndim), layer.stride)
        case layers.Slice():
            return litert("SLICE", x, list(layer.begin), list(layer.size))
        case layers.ReverseV2():
            for axis in {axis % x.ndim for axis in layer.axes}:
                x = litert("REVERSE_V2", x, [axis])
            return x
        case layers.Tile():
            return litert("TILE", x, list(layer.multiples))
        case layers.BroadcastTo():
            return onnx("Expand", x, layer.shape)
        case layers.Concat():
            return onnx("Concat", x, *others, axis=layer.axis)
        case layers.Stack():
            return litert("PACK", x, *others, axis=layer.axis, values_count=len(others) + 1)
        case layers.SpaceToDepth():
            return in_layout(layer, lambda x: litert("SPACE_TO_DEPTH", x, block_size=layer.block), x)
        case layers.DepthToSpace():
            first = x if layer.layout == "NCHW" else x.transpose(0, 3, 1, 2)
            y = onnx("DepthToSpace", first.copy(), blocksize=layer.block, mode=layer.mode)
            return y if layer.layout == "NCHW" else y.transpose(0, 2, 3, 1)
        case layers.SpaceToBatchNd():
            return in_layout(layer, lambda x: litert("SPACE_TO_BATCH_ND", x, layer.block, layer.padding), x)
        case layers.BatchToSpaceNd():
            return in_layout(layer, lambda x: litert("BATCH_TO_SPACE_ND", x, layer.block, layer.crops), x)
        case layers.Gather(batch_dims=0):
            return onnx("Gather", x, *others, axis=layer.axis)
        case layers.Gather():
            return litert("GATHER", x, others[0] % x.shape[layer.axis], axis=layer.axis, batch_dims=layer.batch_dims)
        case layers.GatherNd():
            return onnx("GatherND", x, others[0].astype(np.int64), batch_dims=layer.batch_dims)
        case layers.GatherElements():
            return onnx("GatherElements", x, *others, axis=layer.axis)
        case layers.ScatterNd():
            attributes, sign = scatter_attributes(layer)
            return onnx("ScatterND", x, others[0].astype(np.int64), sign * others[1], **attributes)
        case layers.ScatterElements():
            attributes, sign = scatter_attributes(layer)
            return onnx("ScatterElements", x, others[0], sign * others[1], axis=layer.axis, **attributes)
        case layers.DynamicUpdateSlice():
            return litert("DYNAMIC_UPDATE_SLICE", x, others[1], others[0])
    raise AssertionError(f"nothing to compare {layer} with")


WITH_EXAMPLES = (cases.splitter, cases.chain, cases.pad, cases.shuffle, cases.dynamic_slice)
EVERY_BUILD = cases.COPIES + cases.BLOCKS + cases.GATHERS + cases.SCATTERS


@pytest.mark.parametrize("build", [build for build in EVERY_BUILD if build not in WITH_EXAMPLES])
def test_the_reference_equals_an_outside_runtime(build):
    for network, inputs in cases.drawn(build, 20, dtypes=("float32",)):
        known = {tensor: inputs[tensor.name] for tensor in network.graph.inputs}
        for node in network.graph:
            known[node.output] = outside(node.layer, *(known.get(tensor, tensor.data) for tensor in node.inputs))
        np.testing.assert_array_equal(evaluate(network.graph, inputs)["y0"], known[node.output], strict=True)


X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.parametrize("mode", cases.PAD_MODES)
def test_pad(mode):
    padding = ((1, 0), (0, 2), (3, 1))
    if mode == "symmetric":
        expected = litert("MIRROR_PAD", X, padding, mode=mode)
    else:
        expected = onnx("Pad", X, np.array(padding).T.ravel(), np.float32(2.5), mode=mode)
    np.testing.assert_array_equal(apply(layers.Pad(padding, mode, 2.5), X), expected)


@pytest.mark.parametrize(("value", "stored"), [(0, 5), (1, 7), (-np.inf, -128), (1000, 127)])
def test_a_pad_value_is_a_real_value(value, stored):
    x = Tensor.constant(np.array([9], np.int8), Quantization(0.5, 5))
    assert apply(layers.Pad(((1, 0),), value=value), x).tolist() == [stored, 9]


@pytest.mark.parametrize(
    ("begin", "end", "stride", "masks", "expected"),
    [
        ([-1], [0], [1], {"shrink_axis_mask": 1}, X[-1]),
        ([0], [0], [-1], {"begin_mask": 1, "end_mask": 1}, X[::-1]),
        (
            [0, 0, 1],
            [0, 0, 2],
            [1, 1, 1],
            {"ellipsis_mask": 1, "new_axis_mask": 2, "shrink_axis_mask": 4},
            X[..., None, 1],
        ),
        (
            [0, 1, 0, 9],
            [0, 0, 0, -9],
            [1, 1, 1, -2],
            {"new_axis_mask": 1, "end_mask": 2, "ellipsis_mask": 4},
            X[None, 1:, :, ::-2],
        ),
        ([1, 2, -2], [0, 0, 0], [1, 1, 1], {"shrink_axis_mask": 7}, X[1, 2, 2]),
    ],
)
def test_slice_masks_act_together(begin, end, stride, masks, expected):
    result = apply(layers.StridedSlice(tuple(begin), tuple(end), tuple(stride), **masks), X)
    np.testing.assert_array_equal(result, expected, strict=True)
    np.testing.assert_array_equal(result, litert("STRIDED_SLICE", X, begin, end, stride, **masks), strict=True)


def test_a_slice_keeps_the_scales_of_its_channels():
    x = Tensor.constant(np.zeros((2, 4), np.int8), Quantization([1, 2, 3, 4], [5, 6, 7, 8], axis=1))
    info = layers.StridedSlice((0, None), (1, None), (1, -2), shrink_axis_mask=1).infer(x)
    assert info.quantization == Quantization([4, 2], [8, 6], axis=0)


def test_splitter():
    expected = run_operator("SPLIT_V", [Fed(X), [1, -1, 1], -1], outputs=3, num_splits=3)
    for part, wanted in zip(layers.Splitter(-1, (1, -1, 1)).fold([Tensor.constant(X)]), expected, strict=True):
        np.testing.assert_array_equal(part.value, wanted, strict=True)


@pytest.mark.parametrize(("scale", "zero_point"), [(0.5, 0), (0.37, 131), (2.9, 17), (1, 200)])
def test_concat_rescales_as_litert(scale, zero_point):
    values, scales = np.arange(256, dtype=np.uint8), (Quantization(1, 3), Quantization(scale, zero_point))
    (expected,) = run_operator("CONCATENATION", [Fed(values, q) for q in scales], axis=0)
    np.testing.assert_array_equal(apply(layers.Concat(0), *(Tensor.constant(values, q) for q in scales)), expected)


@pytest.mark.parametrize(("rounding", "expected"), [("twice", [10, 5, 3, -3]), ("even", [10, 5, 2, -2])])
def test_concat_is_not_a_plain_copy(rounding, expected):
    whole = Tensor.constant(np.array([10], np.int8), Quantization(1))
    halves = Tensor.constant(np.array([10, 5, -5], np.int8), Quantization(0.5))
    assert apply(layers.Concat(0, rounding=rounding), whole, halves).tolist() == expected


SIX = np.arange(6, dtype=np.int32)


@pytest.mark.parametrize(
    ("layer", "inputs", "expected"),
    [
        (layers.ChannelShuffle(2), [SIX], [0, 3, 1, 4, 2, 5]),
        (layers.DynamicSlice((2,)), [SIX, [3]], [3, 4]),
        (layers.DynamicSlice((2,)), [SIX, [5]], [4, 5]),
        (layers.DynamicSlice((2,)), [SIX, [-1]], [0, 1]),
        (layers.Gather(), [SIX, [-1, 6, -7, 2**62]], [5, 5, 0, 5]),
        (layers.ScatterNd(), [SIX, [[-1], [6], [-7]], SIX[1:4] * 10], [0, 1, 2, 3, 4, 10]),
        (layers.Shape(), [X], [2, 3, 4]),
        (layers.Rank(), [X], 3),
        (layers.Fill((2,), 1.0, "uint8", Quantization(0.25, 3)), [], [7, 7]),
        (layers.Reinterpret(Quantization(3, 1)), [SIX[:2]], [0, 1]),
    ],
)
def test_examples_from_the_definitions(layer, inputs, expected):
    assert apply(layer, *inputs).tolist() == expected


@pytest.mark.parametrize(("operation", "expected"), [("add", 26), ("subtract", 10), ("multiply", 42), ("maximum", 18)])
def test_a_quantised_scatter_combines_real_values(operation, expected):
    four, two = (Tensor.constant(np.array(v, np.int8), Quantization(0.5, 10)) for v in ([18], [14, 14]))
    assert apply(layers.ScatterNd(operation), four, [[0], [0]], two).tolist() == [expected]


def test_boundary_layers_build_a_network():
    network = Network()
    x = network.add(layers.Input((1, 2), "int8", Quantization(1)), name="x")
    weights = network.add(layers.Constant(Quantization(0.5)), np.array([[2, 4]], np.int8))
    network.add(layers.Output(), network.add(layers.FullyConnected(), x, weights), name="y")
    assert len(network.graph.nodes) == 1
    assert evaluate(network.graph, {"x": np.array([[3, 5]], np.int8)})["y"].tolist() == [[13]]


@pytest.mark.parametrize(("outer", "inner", "expected"), [(False, True, 3), (True, False, -3), (True, True, 9)])
def test_merge_passes_on_the_live_side_of_nested_switches(outer, inner, expected):
    network = Network()
    kept, changed = network.add_all(layers.Switch(), network.input("x", ()), network.input("outer", (), "bool"))
    low, high = network.add_all(layers.Switch(), changed, network.input("inner", (), "bool"))
    sides = network.add(layers.Activation("square"), high), network.add(layers.ElementwiseUnary("neg"), low)
    network.output("y", network.add(layers.Merge(), kept, network.add(layers.Merge(), *sides)))
    assert (
        evaluate(network.graph, {"x": np.float32(3), "outer": np.bool(outer), "inner": np.bool(inner)})["y"] == expected
    )
    with pytest.raises(ModelError, match="opposite outputs of one Switch"):
        network.add(layers.Merge(), high, changed)


@pytest.mark.parametrize(
    ("layer", "others", "message"),
    [
        (layers.Slice((0, 2, 0), (1, 2, 1)), [], "does not lie inside"),
        (layers.StridedSlice((2,), (3,), shrink_axis_mask=1), [], "index 2 lies outside"),
        (layers.StridedSlice((0,), (1,), (0,)), [], "stride cannot be 0"),
        (layers.Splitter(1, 2), [], "3 does not make 2 equal parts"),
        (layers.Splitter(2, (-1, -1)), [], "do not add up"),
        (layers.Pad(((1, 1),)), [], "3 pairs"),
        (layers.Pad(((0, 0),) * 3, "mirror"), [], "mode must be one of"),
        (layers.Concat(0), [X[:, :2]], "differ only along axis 0"),
        (layers.Concat(3), [X], "no axis 3"),
        (layers.BroadcastTo((2, 6, 4)), [], "does not broadcast"),
        (layers.ChannelShuffle(3), [], "4 channels do not make 3 groups"),
        (layers.SpaceToBatchNd((2,)), [], "do not fill"),
        (layers.Gather(), [X], "must be integers"),
        (layers.GatherNd(), [SIX], "6 coordinates are too many"),
        (layers.ScatterNd(), [SIX[:1], X], r"shape \[3, 4\]"),
        (layers.ScatterNd("divide"), [SIX[:1], X[0]], "operation must be one of"),
        (layers.Switch(), [SIX], "single bool"),
    ],
)
def test_a_mistake_is_reported_with_the_layer_and_its_shapes(layer, others, message):
    network = Network()
    with pytest.raises(ModelError, match=rf"'culprit'.*float32\[2, 3, 4\].*{message}"):
        network.add(layer, network.input("x", X.shape), *others, name="culprit")
