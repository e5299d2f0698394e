"""How a file may store its tensors, names and signatures."""

import io
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from neonsmith.errors import ModelError, UsageError
from neonsmith.graph import Quantization
from neonsmith.importers import limits
from neonsmith.layers.blockwise import Blockwise
from neonsmith.metadata import Metadata, Normalization
from neonsmith.spill import is_spilled
from tests.importers.tflite.comparing import USUAL_KERNELS, Operands, assert_as_litert, assert_same, imported, run
from tests.tflite_builder import Model, describe, run_litert


def adding(constant):
    model = Model()
    model.output(model.add("ADD", [model.input(constant.shape), model.constant(constant)]))
    return model


@pytest.mark.parametrize("side", [3, 1000])
def test_no_constant_keeps_the_files_bytes_in_memory(side):
    (node,) = imported(adding(Operands().f(side, side))).graph
    assert node.inputs[1].value.flags.owndata or is_spilled(node.inputs[1].value)


def test_tensors_that_share_a_buffer_count_once_towards_the_limit(monkeypatch):
    model, values = Model(), Operands().f(30, 30)
    x, buffer = model.input(values.shape), model.table.tensors[model.constant(values)].buffer
    for _ in range(20):
        x = model.add("ADD", [x, model.tensor(values.shape, "float32", buffer=buffer)])
    model.output(x)
    monkeypatch.setattr(limits, "FILE_BYTES", 5 * values.nbytes)
    assert len({id(node.inputs[1].value) for node in imported(model).graph}) == 1


def test_buffers_may_follow_the_flatbuffer():
    constant, x = Operands().f(2, 9)
    model = adding(constant)
    model.root.buffers[1] = schema.BufferT(offset=4096, size=constant.nbytes)
    content = model.to_bytes().ljust(4096, b"\0") + constant.tobytes()
    assert_same(run(imported(content), [x]), run_litert(content, [x]))
    with pytest.raises(ModelError, match="cut short"):
        imported(content[:-1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensor: setattr(tensor, "shape", [10]), "needs 40 bytes, but the file has 36"),
        (lambda tensor: setattr(tensor, "buffer", 0), "has no data and nothing makes it"),
        (lambda tensor: setattr(tensor, "buffer", 7), "damaged"),
        (lambda tensor: setattr(tensor, "type", schema.TensorType.STRING), "string is not one of"),
        (lambda tensor: setattr(tensor, "externalBuffer", 1), "kept in another file"),
    ],
)
def test_a_constant_that_cannot_be_read(change, message):
    model = adding(Operands().f(9))
    change(model.table.tensors[1])
    with pytest.raises(ModelError, match=message):
        imported(model)


def test_weights_of_four_bits():
    make, model = Operands(), Model()
    weights = model.constant(make.i(15, low=0, high=256, dtype="uint8"), Quantization([0.1, 0.2, 0.3], 0, 0))
    model.table.tensors[weights].type, model.table.tensors[weights].shape = schema.TensorType.INT4, [3, 10]
    x = model.input((4, 10), "int8", Quantization(0.1, 2))
    model.output(model.add("FULLY_CONNECTED", [x, weights, None], quantization=Quantization(0.5)))
    assert_as_litert(model, [make.q("int8", 4, 10).value])


@pytest.mark.parametrize(("operator", "tolerance"), [("EMBEDDING_LOOKUP", 1e-6), ("FULLY_CONNECTED", 0.01)])
def test_weights_with_a_scale_for_each_block(operator, tolerance):
    """LiteRT's product quantises its data too."""
    make, model = Operands(), Model()
    weights = model.constant(make.i(4 * 32, low=0, high=256, dtype="uint8"))
    blocks = schema.BlockwiseQuantizationT(model.constant(make.f(4, 2, low=0.1).astype(np.float16)), -1, 32)
    table = model.table.tensors[weights]
    table.type, table.shape = schema.TensorType.INT4, [4, 64]
    table.quantization = schema.QuantizationParametersT(
        detailsType=schema.QuantizationDetails.BlockwiseQuantization, details=blocks
    )
    values = make.f(3, 64) if operator == "FULLY_CONNECTED" else np.int32([3, 0])
    model.output(model.add(operator, [model.input(values.shape, values.dtype), weights], "float32"))
    assert_as_litert(model, [values], tolerance=tolerance, kernels=USUAL_KERNELS)
    assert any(isinstance(node.layer, Blockwise) for node in imported(model))
    blocks.zeroPoints = 0
    with pytest.raises(ModelError, match="blocks have zero points"):
        imported(model)
    table.quantization.details = None
    with pytest.raises(ModelError, match="by blocks is not described"):
        imported(model)


def test_a_channel_of_zeros_may_have_no_scale():
    model = Model()
    weights = model.constant(np.int8([[3], [0]]), Quantization([1, 1], 0, 0))
    model.table.tensors[weights].quantization.scale = [1.0, 0.0]
    model.output(model.add("FULLY_CONNECTED", [model.input((1, 1), "int8", Quantization(1)), weights, None]))
    assert_as_litert(model, [np.int8([[5]])])


def compressed(segments, indices):
    vectors = {"arraySegments": schema.Int32VectorT(segments), "arrayIndices": schema.Uint8VectorT(indices)}
    return schema.DimensionMetadataT(
        schema.DimensionType.SPARSE_CSR, arraySegmentsType=1, arrayIndicesType=3, **vectors
    )


def dense(size):
    return schema.DimensionMetadataT(denseSize=size)


def sparse(count, order, blocked, levels):
    model = Model()
    index = model.constant(Operands().f(count))
    model.table.tensors[index].shape = [4, 6]
    model.table.tensors[index].sparsity = schema.SparsityParametersT(order, blocked, levels)
    model.output(model.add("DENSIFY", [index]))
    return model


@pytest.mark.parametrize(
    "layout",
    [
        (4, [0, 1], None, [dense(4), compressed([0, 2, 2, 3, 4], [0, 5, 3, 1])]),
        (3, [1, 0], None, [compressed([0, 2], [1, 4]), compressed([0, 1, 3], [2, 0, 3])]),
        (9, [0, 1, 2], [1], [dense(4), compressed([0, 1, 1, 3, 3], [1, 0, 1]), dense(3)]),
        (12, [0, 1, 2, 3], [0, 1], [dense(2), compressed([0, 2, 3], [0, 2, 1]), dense(2), dense(2)]),
    ],
)
def test_sparse_weights(layout):
    assert_as_litert(sparse(*layout), [])


def test_a_sparse_index_cannot_leave_its_tensor():
    with pytest.raises(ModelError, match="sparse index is out of range"):
        imported(sparse(1, [0, 1], None, [dense(4), compressed([0, 1, 1, 1, 1], [6])]))


def test_names_are_readable_and_unique():
    model = Model()
    first, second = model.input((1,), name="x"), model.input((1,), name="x")
    results = [model.add("ADD", [first, second]) for _ in range(3)]
    for index, name in zip(results, ["block/Relu;block/BiasAdd", "block/Relu;block/Conv2D", ""], strict=True):
        model.table.tensors[index].name = name
    model.output(*results, results[2])
    graph = imported(model).graph
    assert [x.name for x in graph.inputs] == ["x", "x_1"]
    assert [node.name for node in graph] == ["block/Relu", "block/Relu_1", "add"]
    assert list(graph.outputs) == ["block/Relu;block/BiasAdd", "block/Relu;block/Conv2D", "output", "output_1"]


def two_signatures():
    model = Model()
    model.root.signatureDefs = []
    for subgraph, operator in ((model, "NEG"), (model.subgraph(), "EXP")):
        x = subgraph.input((1, -1), name="serving_x:0")
        subgraph.output(y := subgraph.add(operator, [x]))
        maps = [schema.TensorMapT("x", x)], [schema.TensorMapT("y", y)]
        model.root.signatureDefs.append(schema.SignatureDefT(*maps, operator.lower(), subgraph.index))
    return model


def test_the_first_subgraph_keeps_its_tensors_names_and_answers_to_its_signatures():
    network = imported(two_signatures(), {"x": (1, 4)})
    assert [(x.name, x.shape) for x in network.graph.inputs] == [("serving_x:0", (1, 4))]
    assert network.metadata.aliases == {"x": "serving_x:0"}


def test_a_signature_is_chosen_by_name():
    graph = imported(two_signatures(), {"x": (1, 4)}, signature="exp").graph
    assert (graph.inputs[0].name, list(graph.outputs), graph.nodes[0].layer.operation) == ("x", ["y"], "exp")
    with pytest.raises(UsageError, match=r"no signature 'log'\. It has 'neg', 'exp'"):
        imported(two_signatures(), signature="log")


def test_metadata_gives_labels_normalisation_and_the_sample_rate():
    model, archive = adding(Operands().f(3)), io.BytesIO()
    audio = {0: ("Uint8", 4), 1: {0: ("Uint32", 16000)}}
    scaling = {0: ("Uint8", 1), 1: {0: np.float32([1, 2, 3]), 1: np.float32([4])}}
    files = [{0: "about.txt", 2: ("Uint8", 1)}, {0: "labels.txt", 2: ("Uint8", 2)}]
    describe(model.root, {2: [{3: audio, 4: [scaling]}], 3: [{6: files}]})
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as files:
        files.writestr("labels.txt", "\ufeffcat\r\n\r\n猫\r\n\r\n")
    inputs = {"normalization": {"t0": Normalization((1, 2, 3), (4,))}, "sample_rates": {"t0": 16000}}
    assert imported(model.to_bytes() + archive.getvalue()).metadata == Metadata({"t2": ("cat", "", "猫")}, **inputs)
    assert imported(model).metadata == Metadata(**inputs)


def test_a_detectors_labels_go_to_its_classes():
    model, archive = Model(), io.BytesIO()
    options = dict.fromkeys(("num_classes", "max_detections", "max_classes_per_detection"), 1)
    options |= dict.fromkeys(("nms_iou_threshold", "y_scale", "x_scale", "h_scale", "w_scale"), 0.5)
    operands = [model.input((1, 2, 4)), model.input((1, 2, 1)), Operands().f(2, 4)]
    boxes, classes, scores, count = model.add("TFLite_Detection_PostProcess", operands, outputs=4, **options)
    model.output(scores, boxes, count, classes)
    second = [{}, {6: [{0: "labels.txt", 2: ("Uint8", 3)}]}]
    describe(model.root, {3: second})
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("labels.txt", "cat")
    assert imported(model.to_bytes() + archive.getvalue()).metadata.labels == {f"t{classes}": ("cat",)}
