import shutil
import subprocess

import numpy as np
import pytest

import neonsmith as ns
from neonsmith import layers
from tests.rewriting import IMAGE, chain, normal

A53 = ns.Target.for_cpu("cortex-a53")
POOL = layers.Pooling2d("max", (2, 2))
FLOATS = ns.TensorInfo(IMAGE, "float32")
UNKNOWN = layers.StandIn("Mystery", (FLOATS,))
ORDERS = (("neon", "portable"), ("portable", "neon"))
THREE_POOLS = chain(POOL, POOL, POOL)


def placement(optimized):
    return [(subgraph.backend, [node.name for node in subgraph.graph]) for subgraph in optimized.subgraphs]


def test_the_first_backend_that_takes_a_layer_gets_it():
    names = ["Pooling2d", "Pooling2d_1", "Pooling2d_2"]
    for order in ORDERS:
        optimized = ns.optimize(THREE_POOLS, A53, order)
        assert placement(optimized) == [(order[0], names)] and not optimized.messages
        assert [node.name for node in optimized] == [workload.layers[0] for workload in optimized.workloads] == names


def test_each_fallback_has_a_message_with_its_reason():
    optimized = ns.optimize(chain(POOL), "generic-armv6")
    assert optimized.messages == (
        "Layer 'Pooling2d' (Pooling2d of float32[1, 6, 6, 4]) runs on portable, not neon: generic-armv6 has no NEON.",
    )


def test_a_hint_comes_before_the_preference():
    optimized = ns.optimize(THREE_POOLS, A53, ["neon"], hints={"Pooling2d_1": "portable"})
    assert placement(optimized) == [("neon", ["Pooling2d"]), ("portable", ["Pooling2d_1"]), ("neon", ["Pooling2d_2"])]


def test_a_hint_that_is_refused_falls_back():
    network = ns.Network()
    network.output("y", network.add(layers.MemCopy(), network.input("x", IMAGE), backend="neon"))
    optimized = ns.optimize(network, A53, "portable")
    assert placement(optimized) == [("portable", ["MemCopy"])] and "not neon" in optimized.messages[0]


def test_a_layer_that_nobody_takes_is_an_error_with_every_reason():
    with pytest.raises(ns.ModelError, match=r"'StandIn'.*neon: only a plug-in.*'Mystery'; portable: only a plug-in"):
        ns.optimize(chain(UNKNOWN), A53)
    with pytest.raises(ns.ModelError, match=r"has no NEON.*Add portable"):
        ns.optimize(THREE_POOLS, "generic-armv6", ["neon"])


def test_options_reach_only_their_backend():
    network = chain(layers.Activation("tanh"), layers.Activation("abs"))
    options = {"portable": {"fuse": False}}
    counts = [len(ns.optimize(network, A53, order, backend_options=options).workloads) for order in ORDERS]
    assert counts == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backends": ["noen"]}, "no backend named 'noen' .the nearest is 'neon'"),
        ({"backends": ["CpuAcc"]}, "the choices are: neon, portable"),
        ({"backends": []}, "list of backends is empty"),
        ({"backend_options": {"neon": {"fastmath": True}}}, "no option 'fastmath' .the nearest is 'fast_math'"),
        ({"backend_options": {"neon": {"fuse": "false"}}}, "fuse must be True or False, not 'false'"),
        ({"backend_options": {"portabel": {}}}, "options for 'portabel'.*the nearest is 'portable'"),
        ({"hints": {"Pooling2d": "gpu"}}, "no backend named 'gpu'"),
        ({"hints": {"pooling2d": "neon"}}, "no layer named 'pooling2d' .the nearest is 'Pooling2d'"),
        ({"keep_float32": "first"}, "no layer named 'first'"),
    ],
)
def test_typos_are_refused(options, message):
    with pytest.raises(ns.UsageError, match=message):
        ns.optimize(THREE_POOLS, A53, **options)


def test_a_network_without_outputs_is_refused():
    with pytest.raises(ns.ModelError, match="no outputs"):
        ns.optimize(ns.Network(), A53)


def test_the_support_query_answers_for_all_that_a_layer_lowers_to():
    assert ns.supports("portable", A53, layers.Convolution2d(layout="NCHW"), FLOATS, normal(2, 6, 3, 3))
    assert ns.supports("neon", A53, layers.Splitter(1, 2), FLOATS)
    answer = ns.supports("neon", "generic-armv6", POOL, FLOATS)
    assert not answer and answer.reason == "generic-armv6 has no NEON"
    assert "must have 4 axes" in ns.supports("neon", A53, POOL, ns.TensorInfo((3,), "float32")).reason


def test_the_support_query_takes_a_first_array_for_data_rather_than_folding_the_layer():
    assert not ns.supports("neon", "generic-armv6", POOL, np.zeros(IMAGE))


def test_the_drawing_is_coloured_by_backend():
    drawing = ns.optimize(THREE_POOLS, A53, hints={"Pooling2d_1": "portable"}).dot()
    first, second, third = (line.split("fillcolor=")[1] for line in drawing.splitlines() if '"Pooling2d' in line)
    assert first == third != second
    assert 'layer0 -> layer1 [label="float32[1, 5, 5, 4]"];' in drawing
    assert drawing.count("->") == 4


def test_names_stay_text_in_the_drawing():
    name = 'a"]; b -> c [x="\\N &lt; ü\n\\'
    network = ns.Network(name)
    network.output(name, network.add(POOL, network.input(name, IMAGE), name=name))
    drawing = ns.optimize(network, A53).dot()
    assert drawing.count(r"a\"]; b -> c [x=\"\\N &amp;lt; ü\\n\\") == 4
    if shutil.which("dot"):
        laid_out = subprocess.run(["dot", "-Tplain"], input=drawing.encode(), capture_output=True, check=True).stdout
        assert (laid_out.count(b"\nnode "), laid_out.count(b"\nedge ")) == (3, 2)
