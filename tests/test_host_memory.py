"""A large model is not copied more often than it must be."""

import gc
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import neonsmith as ns
from neonsmith import layers
from neonsmith.codegen import generate
from tests.kernels.weighted_cases import Builder


def with_peak(step):
    """Return a step's result, and the most bytes that Python and numpy held for it."""
    tracemalloc.start()
    try:
        return step(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_an_onnx_files_bytes_go_once_they_are_parsed(tmp_path):
    weights = [numpy_helper.from_array(np.ones((512, 512), np.float32), f"w{n}") for n in range(8)]
    nodes = [helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"x{n + 1}"]) for n in range(8)]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, 512)) for name in ("x0", "x8"))
    onnx.save(helper.make_model(helper.make_graph(nodes, "chain", [x], [y], weights)), path := tmp_path / "m.onnx")
    ns.load(path)  # imports the importer
    assert with_peak(lambda: ns.load(path))[1] < 1.5 * path.stat().st_size


def test_saving_a_network_copies_its_weights_once(tmp_path):
    network, weights = ns.Network(), np.ones((1024, 1024), np.float32)
    network.output("y", network.add(layers.FullyConnected(), network.input("x", (1, 1024)), weights))
    assert with_peak(lambda: network.save(tmp_path / "m.nsn"))[1] < 1.5 * weights.nbytes


@pytest.mark.parametrize("transposed", [False, True])
def test_the_reference_widens_a_large_matrix_a_block_at_a_time(transposed):
    generator, channels, depth = np.random.default_rng(0), 4099, 2048
    x, weights = (generator.integers(0, 256, (rows, depth), np.uint8) for rows in (2, channels))
    zero_points = generator.integers(0, 256, channels)
    quantization = ns.Quantization([1.0] * channels, zero_points.tolist(), axis=int(transposed))
    network = ns.Network()
    layer = layers.BatchMatMul(raw_sums=True) if transposed else layers.FullyConnected(raw_sums=True)
    constant = network.constant(weights.T if transposed else weights, quantization)
    network.output("y", network.add(layer, network.input("x", x.shape, "uint8"), constant))

    outputs, peak = with_peak(lambda: ns.evaluate(network, {"x": x}))
    np.testing.assert_array_equal(outputs["y"], x.astype(np.int64) @ (weights - zero_points[:, None]).T)
    assert peak < weights.nbytes


def test_the_reference_lets_go_of_values_that_it_has_read():
    network, values = ns.Network(), np.ones(1 << 18, np.float32)
    x = network.input("x", values.shape)
    for _ in range(40):
        x = network.add(layers.Addition(), x, x)
    network.output("y", x)
    outputs, peak = with_peak(lambda: ns.evaluate(network, {"x": values}))
    assert (outputs["y"] == 2.0**40).all() and outputs["y"].flags.writeable
    assert peak < 10 * values.nbytes


@pytest.mark.parametrize(("cpu", "dtype"), [("cortex-a76", "float32"), ("cortex-a72", "uint8")])
def test_compiling_keeps_no_copy_of_the_weights_in_memory(cpu, dtype):
    builder = Builder(np.random.default_rng(0), (1, 14, 14, 256), dtype)
    for _ in range(16):
        builder.convolution(256, (3, 3), padding="same")
    network = builder.done()
    sources, peak = with_peak(lambda: generate(ns.optimize(network, cpu)))
    assert peak < 0.6 * sources.interface.weight_bytes


def test_discarded_work_gives_its_files_back_at_once(tmp_path, monkeypatch):
    def open_files():
        return [link for link in Path("/proc/self/fd").iterdir() if str(tmp_path) in os.path.realpath(link)]

    monkeypatch.setenv("NEONSMITH_CACHE", str(tmp_path))
    network = Builder(np.random.default_rng(0), (1, 1024), "float32").dense(1024).done()
    gc.disable()
    try:
        optimized = ns.optimize(network, "cortex-a76")
        assert open_files()
        del optimized
        assert not open_files()
    finally:
        gc.enable()


# A process starts with its parent's peak, so a small one stands between.
PEAK_KIB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def normalized_products(generator):
    """Each batch normalisation makes a new copy of the weights before it."""
    for n in range(24):
        constants = {f"w{n}": generator.standard_normal((1024, 1024), np.float32) / 32}
        constants |= {f"{name}{n}": np.float32(generator.uniform(0.9, 1.1, 1024)) for name in "sbmv"}
        yield helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"p{n}"]), {}
        yield helper.make_node("BatchNormalization", [f"{name}{n}" for name in "psbmv"], [f"x{n + 1}"]), constants


def four_bit_products(generator):
    for n in range(40):
        depth, channels = (1024, 4096)[:: -1 if n % 2 else 1]
        constants = {
            f"w{n}": generator.integers(0, 256, (channels, depth // 32, 16), np.uint8),
            f"s{n}": np.float32(generator.uniform(0.02, 0.04, (channels, depth // 32)) / np.sqrt(depth)),
        }
        shape = {"K": depth, "N": channels, "block_size": 32, "domain": "com.microsoft"}
        yield helper.make_node("MatMulNBits", [f"x{n}", *constants], [f"p{n}"], **shape), constants
        yield helper.make_node("Cos", [f"p{n}"], [f"x{n + 1}"]), {}


@pytest.mark.parametrize("steps", [normalized_products, four_bit_products])
def test_deploying_takes_three_times_a_model_and_the_version_little_more_than_one(tmp_path, steps):
    nodes, constants = zip(*steps(np.random.default_rng(0)), strict=True)
    weights = [numpy_helper.from_array(value, name) for each in constants for name, value in each.items()]
    x, y = (helper.make_tensor_value_info(name, 1, (1, 1024)) for name in ("x0", nodes[-1].output[0]))
    onnx.save(helper.make_model(helper.make_graph(nodes, "large", [x], [y], weights)), path := tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", np.random.default_rng(1).standard_normal((1, 1024), np.float32))
    deploy = ["deploy", path, "-b", "local", "--name", "m", "--folder", tmp_path, "-i", tmp_path / "x.npy"]

    peak = 1024 * int(
        subprocess.check_output([sys.executable, "-c", PEAK_KIB, sys.executable, "-m", "neonsmith", *deploy])
    )
    version = sum(file.stat().st_size for file in (tmp_path / "m/versions").rglob("*"))
    assert peak < 3 * path.stat().st_size and version < 1.2 * path.stat().st_size
