"""A program that would be much larger than its model unpacks weights as it loads, and gives the same results."""

import subprocess

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import neonsmith as ns
from neonsmith import layers
from neonsmith.codegen import generate
from neonsmith.memory import constants
from neonsmith.options import LoadOptions, Options
from neonsmith.toolchain.prebuilt import Prebuilt
from tests.harness import STRICT, Case, check, mismatch, random_inputs
from tests.importers.onnx.models import expected
from tests.kernels.weighted_cases import Builder, Preferring
from tests.servers.sshd import need


@pytest.fixture
def all_are_large(monkeypatch):
    monkeypatch.setattr(constants, "LARGE_WEIGHT_BYTES", 0)


@pytest.fixture
def all_are_unpacked(all_are_large, monkeypatch):
    monkeypatch.setattr(constants, "MOST_GROWTH", 0)


def unpacking(network, cpu, **options):
    """Return the C that unpacks a network's weights, and the bytes that its program stores."""
    made = generate(ns.optimize(network, cpu, **options))
    return made.library.get(f"{made.interface.symbol}_unpacking.c", ""), made.weights.nbytes


def convolutions(dtype, count=1, channels=40, **options):
    builder = Builder(np.random.default_rng(0), (1, 9, 10, channels), dtype)
    for _ in range(count):
        builder.convolution(channels, (3, 3), padding="same", **options)
    return builder.done()


def with_half_weights():
    weights = np.random.default_rng(0).normal(0, 0.1, (21, 3, 3, 19)).astype(np.float16).astype(np.float32)
    return Builder(np.random.default_rng(0), (1, 9, 10, 19), "float32").then(layers.Convolution2d(), weights).done()


@pytest.mark.parametrize(
    ("cpu", "network", "side", "function", "toolchain"),
    [
        ("cortex-a53", convolutions("float32", 2, 35), 4, "f32_to_f32", None),
        ("cortex-a7", convolutions("float32"), 2, "f32_to_f32", "gcc"),
        ("cortex-a76", convolutions("float16"), 4, "f16_to_f16", None),
        ("cortex-a76", convolutions("float16"), 2, "f16_to_f16", "gcc"),
        ("cortex-a72", with_half_weights(), 4, "f16_to_f32", None),
        ("cortex-a53", convolutions("uint8", 2, 35), 4, "u8_to_s16", None),
        ("cortex-a7", convolutions("int8"), 2, "u8_to_s16", None),
    ],
)
def test_the_board_transforms_winograds_filters(all_are_unpacked, cpu, network, side, function, toolchain):
    if toolchain:
        need("aarch64-linux-gnu-gcc", "arm-linux-gnueabihf-gcc")
    plans = Preferring(f"winograd{side}")
    assert f"  transform_filters_{function}(" in unpacking(network, cpu, tuning=plans)[0]
    check([Case(network)], cpu, "neon", tuning=plans, threads=2, toolchain=toolchain)


def test_integer_filters_that_span_more_than_a_byte_stay_packed(all_are_unpacked):
    builder = Builder(np.random.default_rng(0), (1, 6, 6, 16), "uint8")
    stored = builder.rng.integers(0, 256, (16, 3, 3, 16), np.uint8)
    weights = builder.network.constant(stored, ns.Quantization([1e-3] * 16, [0, 255] * 8, axis=0))
    network, plans = builder.then(layers.Convolution2d(raw_sums=True), weights).done(), Preferring("winograd2")
    assert not unpacking(network, "cortex-a72", tuning=plans)[0]
    assert "winograd2" in check([Case(network)], "cortex-a72", "neon", tuning=plans)[0][0].kernel


PATTERNS = np.arange(1 << 16, dtype=np.uint16)
HALVES = PATTERNS.view(np.float16)[np.isfinite(PATTERNS.view(np.float16))].astype(np.float32)
BFLOAT16 = (PATTERNS.astype(np.uint32) << 16).view(np.float32)


@pytest.mark.parametrize("table", [HALVES, HALVES[3:], BFLOAT16[1:]], ids=["halves", "ragged", "bfloat16"])
@pytest.mark.parametrize(("cpu", "toolchain"), [("local", "gcc"), ("cortex-a53", None), ("cortex-a7", None)])
def test_every_16_bit_float_keeps_its_bits(all_are_unpacked, cpu, toolchain, table):
    network = ns.Network()
    network.output("y", network.add(layers.Gather(), table, network.input("x", table.shape, "int32")))
    with ns.connect(cpu if cpu == "local" else f"emulator:{cpu}") as board:
        program = ns.build(ns.optimize(network, board.target), toolchain=toolchain, flags=STRICT)
        found = board.run(program, {"x": np.arange(table.size)}).outputs["y"]
    assert program.sources.weights.nbytes == table.nbytes // 2
    assert found.tobytes() == table.tobytes()


@pytest.mark.parametrize("odd", [np.inf, np.nan, 1 + 2.0**-11, 2.0**-25])
def test_one_value_that_is_no_finite_half_keeps_a_constant_whole(all_are_unpacked, odd):
    network, table = ns.Network(), np.float32([*range(2047), odd])
    network.output("y", network.add(layers.Gather(), table, network.input("x", (4,), "int32")))
    assert unpacking(network, "cortex-a53") == ("", table.nbytes)


def test_only_as_much_is_unpacked_as_keeps_a_large_program_small(monkeypatch):
    builder = Builder(np.random.default_rng(0), (1, 8, 8, 64), "float32").convolution(64, (3, 3), padding="same")
    network = builder.convolution(16, (3, 3), padding="same").then(layers.Reshape((1, -1))).dense(1024).done()
    own = sum(x.info.nbytes for node in network for x in node.inputs if x.is_constant)
    plans = Preferring("winograd4")
    text, whole = unpacking(network, "cortex-a76", tuning=plans)
    assert not text and whole > 1.1 * own

    monkeypatch.setattr(constants, "LARGE_WEIGHT_BYTES", 1 << 20)
    text, stored = unpacking(network, "cortex-a76", tuning=plans)
    assert text.count("transform_filters") == 1 and stored <= 1.1 * own
    assert generate(ns.optimize(network, "cortex-a76", tuning=plans)).interface.weight_bytes == whole


def test_layers_with_equal_weights_share_what_is_unpacked(all_are_unpacked):
    builder = Builder(np.random.default_rng(0), (1, 8, 8, 24), "float32")
    layer, weights = layers.Convolution2d(padding="same"), np.float32(builder.rng.normal(0, 0.1, (24, 3, 3, 24)))
    network, plans = builder.then(layer, weights).then(layer, weights.copy()).done(), Preferring("winograd4")
    assert unpacking(network, "cortex-a76", tuning=plans)[0].count("transform_filters") == 1
    check([Case(network)], "cortex-a76", "neon", tuning=plans)


def test_an_onnx_model_in_half_precision_stays_its_size(all_are_large, tmp_path):
    generator = np.random.default_rng(0)
    weights = numpy_helper.from_array(generator.normal(0, 0.05, (512, 512)).astype(np.float16), "halves")
    nodes = [helper.make_node("Cast", ["halves"], ["w"], to=1), helper.make_node("MatMul", ["x", "w"], ["y"])]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, (1, 512)) for name in "xy")
    graph = helper.make_graph(nodes, "dense", [x], [y], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, path := tmp_path / "dense.onnx")
    assert unpacking(ns.load(path), "cortex-a76")[1] < 1.1 * path.stat().st_size

    program = ns.compile(ns.load(path), ns.connect("local").target)
    inputs = {"x": generator.standard_normal((1, 512), np.float32)}
    assert program.sources.weights.nbytes < 1.1 * path.stat().st_size
    assert not mismatch(program.load()(inputs)["y"], expected(model, inputs)[0])
    program.export(tmp_path / "out")  # whose saved network must lead to the same C
    assert Prebuilt(tmp_path / "out", LoadOptions(), Options()).program().digest == program.digest


APPLICATION = """
#include <stdio.h>
#include <stdlib.h>

#include "net.h"

__attribute__((constructor)) static void before_main(void) {
  static float x[NET_INPUT_0_BYTES / 4], y[NET_OUTPUT_0_BYTES / 4];
  char *memory = aligned_alloc(NET_ALIGNMENT, NET_ARENA_BYTES + NET_SCRATCH_BYTES);
  const neonsmith_context context = {.arena = memory, .scratch = memory + NET_ARENA_BYTES};
  if (fread(x, sizeof x, 1, stdin) != 1) exit(1);
  net_run(&context, (const void *[]){x}, (void *[]){y});
  fwrite(y, sizeof y, 1, stdout);
}

int main(void) { return 0; }
"""


def test_an_applications_own_constructor_can_run_the_model(all_are_unpacked, tmp_path):
    need("aarch64-linux-gnu-gcc", "qemu-aarch64")
    network = convolutions("float32", channels=96)  # enough for whole pages to be given back
    network.name = "net"
    ns.compile(network, "cortex-a53", tuning=Preferring("winograd4")).export(tmp_path)
    assert (tmp_path / "src/net_unpacking.c").exists()
    (tmp_path / "app.c").write_text(APPLICATION)
    command = ["aarch64-linux-gnu-gcc", *STRICT, "-static", "app.c", "libnet.a", "-lm", "-o", "app"]
    subprocess.run(command, cwd=tmp_path, check=True)
    inputs = random_inputs(network.graph)
    printed = subprocess.check_output(["qemu-aarch64", tmp_path / "app"], input=inputs["x"].tobytes())
    wanted = ns.evaluate(network, inputs)["y"]
    assert not mismatch(np.frombuffer(printed, np.float32).reshape(wanted.shape), wanted)
