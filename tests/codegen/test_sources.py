import json
import subprocess

import numpy as np
import pytest

import neonsmith as ns
from neonsmith import layers
from neonsmith.codegen import busiest_thread_share, generate
from tests.handwritten import dense, sabotaged
from tests.harness import STRICT, Case, check

HOSTILE = "\"'*/ /* ??/ $(touch pwned) {{ 1 }} %s\n#error run\r模型 \\"


def sources_of(network):
    return generate(ns.optimize(network, ns.Target.for_cpu("cortex-a53")))


def test_equal_workloads_share_a_function_and_name_their_layers():
    text = sources_of(dense(widths=(8, 8, 8, 8))).library["dense_kernels_0.c"]
    assert text.count("__attribute__((noinline))") == 1
    assert all(f"// fc{index}\n" in text for index in range(3))


def test_the_c_does_not_grow_with_the_weights():
    sources = sources_of(dense(widths=(1024, 1024)))
    assert sources.interface.weight_bytes >= 4 << 20
    assert sum(len(text) for name, text in sources.library.items() if name.endswith(".c")) < 100_000


@pytest.mark.parametrize(
    ("name", "symbol"),
    [("my-net.v2", "my_net_v2"), ("3d", "model_3d"), ("模型", "model"), ("math", "math_model"), ("pool", "pool_model")],
)
def test_a_models_name_becomes_a_symbol_that_hides_no_other(name, symbol):
    assert sources_of(dense(name)).interface.symbol == symbol


def test_names_from_a_model_stay_text(tmp_path):
    network = ns.Network(HOSTILE)
    x = network.input(HOSTILE, (1, 2))
    network.output(HOSTILE, network.add(layers.FullyConnected(), x, np.array([[3.0, 4.0]]), name=HOSTILE))
    program = ns.build(ns.optimize(network, ns.connect("local").target), flags=STRICT)
    subprocess.run([program.path, "--profile", tmp_path / "profile.json"], check=True)
    profile = json.loads((tmp_path / "profile.json").read_text())
    assert (profile["model"], profile["workloads"][0]["layers"]) == (HOSTILE, [HOSTILE])

    program.export(tmp_path)
    module = {"__file__": str(tmp_path / "module.py"), "__name__": __name__}
    exec((tmp_path / f"{program.interface.symbol}.py").read_text(encoding="utf-8"), module)
    assert module["load"]()({HOSTILE: [[1, 2]]}) == {HOSTILE: [[11]]}


def test_outputs_may_be_inputs_constants_repeats_or_empty():
    network = dense()
    (x,), y = network.graph.inputs, network.graph.outputs["y"]
    empty = network.add(layers.Activation("relu"), network.input("nothing", (0, 3)))
    for name, tensor in {"same": x, "again": y, "fixed": network.constant([1.5, 2.5]), "empty": empty}.items():
        network.output(name, tensor)
    check([Case(network)], "local", "portable")


def test_a_model_may_have_no_workload_and_no_input():
    network = ns.Network()
    network.output("y", network.constant(np.int32(7)))
    board = ns.connect("local")
    result = board.run(ns.build(ns.optimize(network, board.target), flags=STRICT), {}, profile=True)
    assert (result.outputs, result.profile.workloads) == ({"y": 7}, [])


def test_the_busiest_thread_gets_the_odd_row():
    optimized = sabotaged(ns.optimize(dense(widths=(4, 4)), ns.Target.for_cpu("cortex-a53")), 0, "", rows=10)
    assert [busiest_thread_share(optimized.workloads, threads) for threads in (1, 4, 16)] == pytest.approx(
        [1, 0.3, 0.1]
    )


def test_a_workspace_past_the_limit_is_refused():
    network = ns.Network()
    x = network.input("x", (2**28,))
    for _ in range(3):
        x = network.add(layers.CumulativeSum(), x)
    network.output("y", network.add(layers.Reduce("sum", 0), x))
    with pytest.raises(ns.ModelError, match="bytes of working memory, and the limit is"):
        generate(ns.optimize(network, "cortex-a53"))
