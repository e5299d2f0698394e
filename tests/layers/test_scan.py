import numpy as np
import pytest

import neonsmith as ns
from neonsmith import layers
from neonsmith.graph import evaluate
from tests.harness import Case, check

ROWS = np.arange(12, dtype=np.float32).reshape(4, 3)
SUM = [(layers.Addition(), (0, 1))]


def scanning(layer, *inputs):
    network = ns.Network()
    for index, y in enumerate(network.add_all(layer, network.input("x", ROWS.shape), *inputs)):
        network.output(f"y{index}", y)
    return network


def test_a_running_sum():
    sums, last = evaluate(scanning(layers.Scan(SUM, (2, 2)), np.zeros(3)).graph, {"x": ROWS}).values()
    assert sums.tolist() == ROWS.cumsum(0).tolist() and last.tolist() == ROWS.sum(0).tolist()


def test_states_may_change_places_and_inputs_go_unread():
    swapping = scanning(layers.Scan([(layers.Addition(), (0, 2))], (4, 3, 2), 2), ROWS, ROWS[1], ROWS[2])
    inner = layers.Scan(SUM, (2, 2))
    nested = scanning(layers.Scan([(inner, (0, 1))], (2, 3)), np.zeros(()))
    check([Case(swapping), Case(nested)], "local", "portable")


@pytest.mark.parametrize(
    ("layer", "other", "message"),
    [
        (layers.Scan(SUM, (3, 3)), ROWS[0], "reads a tensor before that exists"),
        (layers.Scan(SUM, (2, 2, 2)), ROWS[0], "a state for each further result"),
        (layers.Scan(SUM, (2,), 2), ROWS[:3], "first axes of one length"),
        (layers.Scan(SUM, (2, 2)), ROWS[0, :1], "must keep the shape"),
        (layers.Scan([(layers.Debug(), (0,))], (2,)), ROWS, "only a backend knows"),
    ],
)
def test_a_scan_is_validated(layer, other, message):
    with pytest.raises(ns.ModelError, match=message):
        scanning(layer, other)


def test_a_step_of_the_users_own_cannot_be_saved(tmp_path):
    class Own(layers.Addition):
        pass

    with pytest.raises(ns.ModelError, match="cannot be saved"):
        scanning(layers.Scan([(Own(), (0, 0))], (1,))).save(tmp_path / "own.nsn")
