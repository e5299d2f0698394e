"""The public models, through the numpy reference, against LiteRT's reference kernels."""

import json

import numpy as np

from neonsmith.importers import load
from tests.harness import mismatch, random_inputs
from tests.importers.tflite.comparing import run
from tests.tflite_builder import run_litert


def test_every_model_gives_what_litert_gives(shared_models):
    """Only hybrid models get a looser tolerance, since LiteRT quantises their data as it runs."""
    entries = [e for e in json.loads((shared_models / "index.json").read_text()) if e["file"].endswith(".tflite")]
    problems = {}
    for entry in entries:
        path = shared_models / entry["file"]
        network = load(path)
        inputs = list(random_inputs(network.graph).values())
        if span := entry["inputs"][0].get("range"):
            inputs = [np.random.default_rng(0).uniform(*span, x.shape).astype(x.dtype) for x in inputs]
        tolerance = entry["tolerance"] if entry["numbers"] == "dynamic" else 1e-4
        pairs = zip(run(network, inputs), run_litert(path.read_bytes(), inputs), strict=True)
        problems[path.name] = [problem for ours, theirs in pairs if (problem := mismatch(ours, theirs, tolerance))]
    assert entries
    assert {name: found for name, found in problems.items() if found} == {}


def test_a_real_models_metadata(shared_models):
    metadata = load(shared_models / "ssd_mobilenet_v1_coco_uint8.tflite").metadata
    assert metadata.labels["TFLite_Detection_PostProcess:1"][:2] == ("person", "bicycle")
    assert metadata.normalization["normalized_input_image_tensor"].mean == (127.5,)
