"""Whole models against ONNX Runtime, and what the rewrites make of them."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from neonsmith.graph import evaluate
from neonsmith.optimizer import optimize
from neonsmith.rewrites import rewrite
from tests.harness import Case, check, mismatch
from tests.importers.onnx.models import assert_matches, expected, floats, imported, ints, normal, parsed, stored
from tests.rewriting import kinds


def with_unsigned_weights(model):
    """On x86 without VNNI, ONNX Runtime's sums of uint8 times int8 saturate. Its sums of uint8 alone are right."""
    moved = {name for node in model.graph.node if node.op_type == "MatMulInteger" for name in node.input[1::2]}
    for tensor in (tensor for tensor in model.graph.initializer if tensor.name in moved):
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).view(np.uint8) ^ 128, tensor.name))
    return model


def inputs_for(path):
    entry = next(entry for entry in json.loads((path.parent / "index.json").read_text()) if entry["file"] == path.name)
    rng = np.random.default_rng(0)
    return {
        x["name"]: np.full(x["shape"], x.get("value", rng.uniform(*x.get("range", (-1, 1)), x["shape"]))).astype(
            x["dtype"]
        )
        for x in entry["inputs"]
    }


# ONNX Runtime's plain form of QDQ sums floats, so a step that rounds the other way spreads through later layers.
@pytest.mark.parametrize(
    ("name", "tolerance", "data", "transposes"),
    [
        ("ppocr_cls_float32", 1e-4, "float32", 1),
        ("fastestdet_float32", 1e-4, "float32", 2),
        ("squeezenet_qoperator", 0, "uint8", 1),
        ("efficientnet_lite0_qdq", 0.1, "int8", 1),
    ],
)
def test_a_vision_model_runs_channels_last_on_neon(shared_models, tmp_path, name, tolerance, data, transposes):
    path = shared_models / f"{name}.onnx"
    graph = assert_matches(onnx.load(path), inputs_for(path), tmp_path, tolerance)
    assert {node.inputs[0].dtype.name for node in graph if node.macs} == {data}
    assert kinds(graph).split().count("Transpose") == transposes
    assert not optimize(graph, "cortex-a53").messages


def test_a_dynamically_quantised_encoder(shared_models, tmp_path):
    path = shared_models / "bert_tiny_dynamic.onnx"
    graph = assert_matches(with_unsigned_weights(onnx.load(path)), inputs_for(path), tmp_path)
    products = {(type(node.layer).__name__, node.inputs[0].dtype.name) for node in graph if node.macs}
    assert products == {("FullyConnected", "uint8"), ("Attention", "float32")}


@pytest.mark.parametrize("product", ["Conv<pads = [1, 1, 1, 1]>(d, w, b)", "MatMul(d, m)"])
def test_a_product_whose_result_is_not_quantised_sums_integers(tmp_path, product):
    text = f"""g (float[1,4,5,6] x) => (float[] y) {{
        q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)
        w = DequantizeLinear<axis = 0>(filters, scales) m = DequantizeLinear(matrix, scales) y = {product} }}"""
    weights = {"filters": stored(np.int8, 3, 4, 3, 3), "matrix": stored(np.int8, 6, 3), "scales": floats(1, 2, 3)}
    model, inputs = parsed(text, s=np.float32(0.01), z=np.int8(-9), b=normal(3), **weights), {"x": normal(1, 4, 5, 6)}
    assert_matches(model, inputs, tmp_path)
    halved = evaluate(rewrite(imported(model, tmp_path).graph, fp16=True), inputs)["y"]
    assert not mismatch(halved, expected(model, inputs)[0], 1e-2)
    (workloads,) = check([Case(imported(model, tmp_path), inputs)], "cortex-a76", "neon")
    assert [workload.kernel[:2] for workload in workloads if workload.macs] == ["s8"]


def test_a_group_norm_stays_channels_last(tmp_path):
    text = """g (float[2,6,4,5] x) => (float[] y) {
        c = Conv(x, w) r = Reshape(c, grouped) n = InstanceNormalization(r, gamma, beta) s = Shape(c) u = Reshape(n, s)
        y = Conv(u, w) }"""
    model = parsed(text, w=normal(6, 6, 1, 1), grouped=ints(0, 2, -1), gamma=floats(2, -3), beta=floats(1, 4))
    assert kinds(assert_matches(model, {"x": normal(2, 6, 4, 5)}, tmp_path)).split().count("Transpose") == 2


NUMBERS = {
    "half": 0.5,
    "one": 1,
    "two": 2,
    "three": 3,
    "six": 6,
    "zero": 0,
    "root": 2**0.5,
    "eps": 1e-5,
    "low": -np.inf,
}
CONSTANTS = {name: np.float32(value) for name, value in NUMBERS.items()} | {"g": normal(8), "b": -normal(8)}
MEAN = "ReduceMean<axes = [-1]>"
PATTERNS = {
    "layer norm": f"""m = {MEAN}(x) d = Sub(x, m) p = Pow(d, two) v = {MEAN}(p) e = Add(v, eps) s = Sqrt(e)
        n = Div(d, s) t = Mul(n, g) y = Add(t, b)""",
    "Keras's layer norm": f"""m = {MEAN}(x) d = Sub(x, m) p = Mul(d, d) v = {MEAN}(p) e = Add(v, eps) s = Sqrt(e)
        r = Reciprocal(s) f = Mul(r, g) t = Mul(x, f) u = Mul(m, f) w = Sub(b, u) y = Add(t, w)""",
    "RMS norm": f"""p = Pow(x, two) v = {MEAN}(p) e = Add(v, eps) s = Sqrt(e) r = Div(one, s)
        n = Mul(x, r) y = Mul(g, n)""",
    "GELU": "d = Div(x, root) e = Erf(d) s = Add(e, one) m = Mul(x, s) y = Mul(m, half)",
    "SiLU": "s = Sigmoid(x) y = Mul(x, s)",
    "hard swish": "s = Add(x, three) c = Clip(s, zero, six) m = Mul(x, c) y = Div(m, six)",
    "attention": "s = MatMul(x, k) d = Div(s, root) a = Add(d, bias) p = Softmax<axis = 3>(a) y = MatMul(p, x)",
    "guarded attention": """s = MatMul(x, k) a = Where(seen, s, low) p = Softmax(a) n = IsNaN(p) w = Where(n, zero, p)
        y = MatMul(w, x)""",
}


@pytest.mark.parametrize("cpu", ["cortex-a76", "cortex-a7"])
def test_each_exported_pattern_is_one_workload(tmp_path, cpu):
    inputs = {"x": normal(2, 3, 5, 8), "k": normal(2, 3, 8, 5), "bias": normal(1, 1, 1, 5), "seen": np.tri(5, k=-1) > 0}
    declared = "float[2,3,5,8] x, float[2,3,8,5] k, float[1,1,1,5] bias, bool[5,5] seen"
    cases = []
    for nodes in PATTERNS.values():
        model = parsed(f"pattern ({declared}) => (float[] y) {{ {nodes} }}", **CONSTANTS)
        assert_matches(model, inputs, tmp_path)
        cases.append(Case(imported(model, tmp_path), inputs))
    kernels = [[w.kernel for w in workloads if w.source] for workloads in check(cases, cpu, "neon", threads=4)]
    assert {name: found for name, found in zip(PATTERNS, kernels, strict=True) if len(found) != 1} == {}
