import numpy as np
import pytest

from neonsmith.errors import ModelError
from tests.importers.tflite.comparing import Operands, assert_as_litert, assert_same, imported, run
from tests.tflite_builder import Model


def function(model, operator, *constants):
    """Return the index of a subgraph that applies one operator to a vector."""
    body = model.subgraph()
    body.output(body.add(operator, [body.input((3,)), *constants]))
    return body.index


def branching(condition=None, otherwise=("NEG",)):
    model = Model()
    flag = model.input((1,), "bool") if condition is None else [condition]
    branches = {"then_subgraph_index": function(model, "EXP"), "else_subgraph_index": function(model, *otherwise)}
    model.output(model.add("IF", [flag, model.input((3,))], dtype="float32", **branches))
    return model


def test_a_run_time_condition_chooses_a_branch():
    assert_as_litert(branching(), *([np.array([flag]), Operands().f(3)] for flag in (True, False)))


def test_a_constant_condition_leaves_one_branch():
    network = assert_as_litert(branching(False), [Operands().f(3)])
    assert [node.layer.operation for node in network.graph] == ["neg"]


def test_branches_must_give_one_shape():
    with pytest.raises(ModelError, match="branches give different shapes"):
        imported(branching(otherwise=("TILE", [2])))


def composite(model, index):
    model.output(model.add("STABLEHLO_COMPOSITE", [model.input((3,))], name="a.b", decomposition_subgraph_index=index))
    return model


def test_a_composite_runs_its_decomposition():
    model, x = Model(), Operands().f(3)
    assert_same(run(imported(composite(model, function(model, "SIN"))), [x]), [np.sin(x)])


def test_a_subgraph_that_calls_itself_is_refused():
    with pytest.raises(ModelError, match="nest more than 16 deep"):
        imported(composite(Model(), 0))


def with_variable(initialise=True):
    model = Model()

    def handle(subgraph):
        return subgraph.add("VAR_HANDLE", [], dtype="resource", container="", shared_name="memory")

    if initialise:
        once = model.subgraph()
        once.add("ASSIGN_VARIABLE", [handle(once), once.add("FILL", [[40, 40], np.float32(2)], "float32")], outputs=0)
        model.add("CALL_ONCE", [], outputs=0, init_subgraph_index=once.index)
    variable = handle(model)
    total = model.add("ADD", [model.add("READ_VARIABLE", [variable], dtype="float32"), model.input((40, 40))])
    return model, variable, total


@pytest.mark.parametrize("assigned", [False, True])
def test_a_resource_variable_is_a_state_only_if_it_changes(assigned):
    (model, variable, total), make = with_variable(), Operands()
    if assigned:
        model.add("ASSIGN_VARIABLE", [variable, total], outputs=0)
    model.output(total, model.add("READ_VARIABLE", [variable], dtype="float32"))
    network = assert_as_litert(model, *([make.f(40, 40)] for _ in range(3)))
    assert len(network.graph.states) == assigned


def test_a_variable_needs_a_first_value():
    model, _, total = with_variable(initialise=False)
    model.output(total)
    with pytest.raises(ModelError, match="'memory' is read before"):
        imported(model)


def test_shape_arithmetic_follows_the_shape_that_the_user_gives():
    model = Model()
    x = model.input((-1, -1, 6), name="x")
    sizes = model.add("SHAPE", [x], dtype="int32", out_type="int32")
    length = model.add("STRIDED_SLICE", [sizes, [1], [2], [1]], shrink_axis_mask=1)
    doubled = model.add("CAST", [model.add("MUL", [model.add("CAST", [length], "float32"), np.float32(2)])], "int32")
    model.output(model.add("RESHAPE", [x, model.add("PACK", [doubled, np.int32(-1)], values_count=2)]))
    (node,) = imported(model, {"x": (1, 7, 6)}).graph.nodes
    assert node.output.shape == (14, 3)
