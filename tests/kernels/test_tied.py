"""A table of embeddings that is also a product's weights is stored once."""

import numpy as np
import pytest

import neonsmith as ns
from neonsmith import layers
from neonsmith.codegen import generate
from tests.harness import Case, check, guarded, mismatch
from tests.importers.onnx.models import expected, imported, parsed

DEPTH = 136


def table_of(rows, dtype="float32"):
    return np.random.default_rng(rows).normal(0, 0.1, (rows, DEPTH)).astype(dtype)


def tied(table, weights, indices):
    network = ns.Network()
    embedded = network.add(layers.Gather(), table, network.input("tokens", indices.shape, indices.dtype))
    network.output("embedded", embedded)
    network.output("logits", network.add(layers.FullyConnected(), embedded, weights, weights[:, 0]))
    return Case(network, {"tokens": indices})


@pytest.mark.parametrize(
    ("cpu", "dtype"), [("cortex-a76", "float16"), ("cortex-a53", "float32"), ("cortex-a7", "float32")]
)
def test_rows_of_the_first_and_the_last_panels(cpu, dtype):
    cases = []
    for rows, shape, kind in ((4096, (1, 8), np.int64), (3907, (8,), np.int32), (3901, (2, 4), np.int16)):
        table, indices = table_of(rows, dtype), kind([0, 37, rows - 1, rows - 6, -2, -rows, rows + 5, -rows - 5])
        cases.append(tied(table, table.copy(), indices.reshape(shape)))
    for workloads in check(cases, cpu, "neon", threads=2):
        assert workloads[0].kernel == f"{dtype}_gather_from_packed"


def test_a_table_that_differs_in_one_value_keeps_its_own_copy():
    table = table_of(2000)
    weights = table.copy()
    weights[-1, -1] += 1
    (workloads,) = check([tied(table, weights, np.int32([1999]))], "cortex-a76", "neon")
    assert workloads[0].kernel == "float32_gather_neon"


def test_every_count_of_tokens_follows_onnx_runtime(tmp_path):
    table = table_of(2003)
    nodes = "e = Gather(table, x) t = Transpose(table) y = MatMul(e, t)"
    model = parsed(f"g (int64[1, n] x) => (float[1, n, ?] y) {{ {nodes} }}", 17, table=table)
    optimized = ns.optimize(imported(model, tmp_path, {"x": (1, "1..5")}), "cortex-a76")
    assert generate(optimized).weights.nbytes < 1.05 * table.nbytes
    with ns.connect("emulator:cortex-a76") as board, board.load(guarded(optimized)) as run:
        for count in range(1, 6):
            tokens = {"x": np.int64([[2002, 0, 1000, 1999, 7][:count]])}
            assert not mismatch(run(tokens)["y"], expected(model, tokens)[0])
