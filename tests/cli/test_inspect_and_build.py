import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from neonsmith import connect
from tests.tflite_builder import run_litert

MACS = {"conv1": 6 * 6 * 16 * 9, "conv2": 4 * 4 * 24 * 9 * 16, "dense": 384 * 10}


def test_json_tells_where_each_layer_runs(neonsmith, digits):
    found = json.loads(neonsmith("inspect", digits.model, "--cpu", "Cortex_A53", "--json", "--dot", "new/g.dot").out)
    assert {layer["name"]: layer["macs"] for layer in found["layers"] if layer["macs"]} == MACS
    assert found["macs"] == sum(workload["macs"] for workload in found["workloads"]) == sum(MACS.values())
    computing = [workload for workload in found["workloads"] if workload["macs"]]
    assert {(layer, w["backend"]) for w in computing for layer in w["layers"]} >= {(name, "neon") for name in MACS}
    assert all(workload["name"] and workload["kernel"] for workload in found["workloads"])
    assert found["inputs"] == [{"name": "picture", "shape": [1, 8, 8, 1], "dtype": "float32", "quantization": None}]
    assert found["arena_bytes"] > 0
    assert Path("new/g.dot").read_text().startswith("digraph")


def test_tables_give_each_fallbacks_reason(neonsmith, digits):
    printed = neonsmith("inspect", digits.model, "--cpu", "generic-armv6").out
    assert "Input picture: float32[1, 8, 8, 1]" in printed
    assert "'conv1' (Convolution2d" in printed
    assert "runs on portable, not neon: " in printed
    assert f"{sum(MACS.values()):,} MACs" in printed


def test_the_built_program_runs_on_raw_files(neonsmith, digits):
    assert "digits.h" in neonsmith("build", digits.model, "--cpu", "cortex-a76", "-o", "new/build").out
    picture = np.random.default_rng(0).random((1, 8, 8, 1), np.float32)
    picture.tofile("in.raw")
    with connect("emulator:cortex-a76") as board:
        done = board.execute(["new/build/run", "--threads", "1", "--input", "in.raw", "--output", "out.raw"])
    assert done.status == 0, done.errors
    (expected,) = run_litert(digits.model.read_bytes(), [picture])
    np.testing.assert_allclose(np.fromfile("out.raw", np.float32), expected[0], atol=1e-4)


def test_a_plain_run_imports_no_heavy_library(digits):
    command = [sys.executable, "-X", "importtime", "-m", "neonsmith", "run", digits.model]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in listed.splitlines()}
    assert "numpy" in imported
    assert imported.isdisjoint({"PIL", "cffi", "onnx", "paramiko", "soundfile", "unicorn"})


def test_a_library_can_be_given_another_name(neonsmith, digits):
    neonsmith("build", digits.model, "--cpu", "cortex-a76", "-o", "named", "--name", "left eye")
    assert "void left_eye_run(" in Path("named/left_eye.h").read_text()
    assert b"left_eye_run" in Path("named/libleft_eye.so").read_bytes()
