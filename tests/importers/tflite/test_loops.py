"""The bodies here are spelt as TensorFlow's converter spells those of Keras's recurrent layers."""

import numpy as np
import pytest

import neonsmith as ns
from neonsmith.errors import ModelError
from tests.harness import Case, check
from tests.importers.tflite.comparing import Operands, assert_as_litert, imported
from tests.tflite_builder import Model

UNITS = 6
ROW, ZERO, ONE = (2, UNITS), np.int32(0), np.int32(1)


def by_slices(body, stored, item, counter):
    def bound(index, rest):
        return body.add("CONCATENATION", [body.add("RESHAPE", [index, [1]]), [rest] * 2])

    before = body.add("SLICE", [stored, [0] * 3, bound(counter, -1)])
    after = body.add("SLICE", [stored, bound(body.add("ADD", [counter, ONE]), 0), [-1] * 3])
    return body.add("CONCATENATION", [before, item, after])


def by_update(body, stored, item, counter):
    start = body.add("PACK", [counter, ZERO, ZERO], values_count=3)
    return body.add("DYNAMIC_UPDATE_SLICE", [stored, item, start])


def backwards(store):
    return lambda body, stored, item, counter: store(body, stored, item, body.add("SUB", [np.int32(4), counter]))


def untouched(body, stored, item, counter):
    return stored


def recurrent(store, length=5, limit=None, weights=None, start=ZERO):
    """Return a model of a recurrent layer. It also keeps the state before the last, as a second state."""
    model, make = Model(), Operands()
    test, body = model.subgraph(), model.subgraph()
    kinds = [((), "int32"), ((length, *ROW),), (ROW,), (ROW,), ((length, *ROW),)]
    counter, *_ = (test.input(*kind) for kind in kinds)
    test.output(test.add("LESS", [counter, np.int32(limit or length)], dtype="bool"))

    counter, stored, hidden, earlier, data = (body.input(*kind) for kind in kinds)
    element = body.add("GATHER", [data, counter])
    products = [
        body.add("FULLY_CONNECTED", [x, weights or make.f(UNITS, UNITS, low=-0.5, high=0.5), make.f(UNITS)])
        for x in (element, hidden)
    ]
    new = body.add("TANH", [body.add("SUB", [body.add("ADD", products), earlier])])
    stored = store(body, stored, body.add("RESHAPE", [new, [1, *ROW]]), counter)
    body.output(body.add("ADD", [counter, ONE]), stored, new, body.add("RESHAPE", [hidden, list(ROW)]), data)

    first = [make.f(length, *ROW), make.f(*ROW), make.f(*ROW), model.input((length, *ROW))]
    subgraphs = {"cond_subgraph_index": test.index, "body_subgraph_index": body.index}
    start = model.input((), "int32") if start is None else start
    model.output(*model.add("WHILE", [start, *first], outputs=("int32", *["float32"] * 4), **subgraphs))
    return model


def kinds_of(network):
    return [type(node.layer).__name__ for node in network]


@pytest.mark.parametrize("store", [by_slices, by_update, backwards(by_update), untouched])
def test_a_loop_along_a_sequence_is_one_scan(store):
    network = assert_as_litert(recurrent(store), [Operands().f(5, *ROW)])
    assert kinds_of(network)[:3] == ["Gather", "FullyConnected", "Scan"]  # The data's product is made beforehand.


def test_a_long_loop_is_as_small_as_a_short_one():
    sizes = [len(ns.optimize(imported(recurrent(by_slices, length)), "cortex-a53").workloads) for length in (3, 60)]
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize(
    "model", [recurrent(backwards(by_slices)), recurrent(by_slices, limit=4), recurrent(by_slices, limit=1)]
)
def test_a_list_that_is_filled_otherwise_makes_it_unroll(model):
    network = assert_as_litert(model, [Operands().f(5, *ROW)])
    assert "Scan" not in kinds_of(network)
    assert not ns.optimize(network, "cortex-a53").fallbacks


@pytest.mark.parametrize(("cpu", "backend"), [("local", "portable"), ("cortex-a53", "neon")])
def test_scans_compile(cpu, backend):
    hybrid = Operands().q("int8", UNITS, UNITS, zero_point=0, scale=0.004)
    models = [recurrent(by_slices), recurrent(untouched), recurrent(by_slices, weights=hybrid)]
    check([Case(assert_as_litert(model, [Operands().f(5, *ROW)])) for model in models], cpu, backend)


def test_a_scan_can_be_saved(tmp_path):
    network = imported(recurrent(by_slices))
    network.save(tmp_path / "loop.nsn")
    assert ns.load(tmp_path / "loop.nsn") == network


@pytest.mark.parametrize(
    ("options", "message"), [({"start": None}, "depends on the model's inputs"), ({"limit": 2**30}, "1,024 times")]
)
def test_other_loops_are_refused(options, message):
    with pytest.raises(ModelError, match=message):
        imported(recurrent(untouched, **options))
