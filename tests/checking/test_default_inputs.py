import hashlib

import numpy as np
import pytest
import tflite
from ai_edge_litert.interpreter import Interpreter

import neonsmith as ns
from neonsmith import layers
from neonsmith.checking.inputs import NAMES, default_input, default_inputs
from neonsmith.graph import BoundedInfo

A76 = ns.Target.for_cpu("cortex-a76")


def litert_answers(content, inputs):
    interpreter = Interpreter(model_content=bytes(content))
    interpreter.allocate_tensors()
    for arrays in inputs:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], *arrays.values())
        interpreter.invoke()
        yield interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).tolist()


@pytest.mark.parametrize("model", ["kws_ref_model", "str_ww_ref_model", "vww_96_int8"])
def test_a_zeroed_quarter_of_a_buffer_changes_an_answer(shared_models, model):
    path = shared_models / f"{model}.tflite"
    content, graph = path.read_bytes(), ns.load(path).graph
    inputs = [default_input(graph, name) for name in NAMES]
    right, seen = list(litert_answers(content, inputs)), []
    subgraph = tflite.Model.GetRootAsModel(content).Subgraphs(0)
    for index in {subgraph.Tensors(number).Buffer() for number in range(subgraph.TensorsLength())}:
        damaged = bytearray(content)
        buffer = tflite.Model.GetRootAsModel(damaged).Buffers(index)
        if buffer.DataLength() >= 32:  # and so is no shape
            buffer.DataAsNumpy()[: buffer.DataLength() // 4] = 0
        if damaged != content:
            seen.append(list(litert_answers(damaged, inputs)) != right)
    assert len(seen) > 10
    assert np.mean(seen) >= 0.95


def test_what_the_names_stand_for_never_changes():
    """Stored goldens know them only by name."""
    network = ns.Network()
    network.input("picture", (1, 20, 20, 3))
    network.input("features", (1, 49), "int8", ns.Quantization(0.5, 83))
    network.input("flags", (5,), "bool")
    arrays = (array for name in NAMES for array in default_input(network.graph, name).values())
    assert hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16] == "1afbd269061a75b8"


def test_tokens_range_over_their_table():
    network = ns.Network()
    tokens = network.input("tokens", (64,), "int32")
    network.output("y", network.add(layers.Gather(0), np.ones((50, 4), np.float32), tokens))
    drawn = np.concatenate([default_input(network.graph, name)["tokens"] for name in NAMES])
    assert set(drawn) == set(range(50))


def test_strong_floats_are_left_out_where_a_right_model_overflows():
    network = ns.Network()
    network.output("y", network.add(layers.ElementwiseUnary("exp"), network.input("x", (64,))))
    taken = dict(default_inputs(network, ns.optimize(network, A76)))
    assert set(NAMES) - set(taken) == {"smooth-strong"}


def test_a_length_beside_a_sequence_that_varies_marks_all_of_it():
    network = ns.Network()
    network.bounded_input("input", BoundedInfo((1, 80, 20), "float32", None, (1, 80, 1)))
    network.input("input_lengths", (1,), "int64")
    network.input("speaker", (1,), "int64")
    made = [default_input(network.graph, name) for name in NAMES]
    assert all(inputs["input_lengths"].tolist() == [inputs["input"].shape[2]] for inputs in made)
    assert {1, 20} <= {inputs["input"].shape[2] for inputs in made}
    assert all(inputs["speaker"] < 2 for inputs in made)


def test_a_guess_on_which_an_inference_fails_is_left_out():
    network = ns.Network()
    network.output("y", x := network.input("x", (50,)))
    largest = network.add(layers.Reduce("max", (0,)), x)
    network.fail_if(network.add(layers.Comparison("greater"), largest, np.ones((), np.float32)), "A size is too large.")
    left_out = set(NAMES) - dict(default_inputs(network, ns.optimize(network, A76))).keys()
    assert left_out == {"grain-strong", "smooth-strong"}
