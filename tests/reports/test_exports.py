"""Each export, read back by a parser of its format."""

import csv
import io
import json

import pytest
from markdown_it import MarkdownIt

from tests.reports.made_up import HOSTILE, hostile_run, run, workload


@pytest.fixture
def exported(neonsmith):
    return lambda name, *words: neonsmith("report", *words, "--format", name).out


def test_csv_has_a_row_for_each_workload_of_each_run(exported, slowdown):
    rows = list(csv.DictReader(io.StringIO(exported("csv", *slowdown))))
    assert [(row["run"], row["name"], float(row["time_us"])) for row in rows[1::3]] == [
        ("1", "middle", 80),
        ("2", "middle", 480),
    ]
    assert [(row["median_us"], row["verdict"], row["change"]) for row in rows[::3]] == [
        ("2000.0", "", ""),
        ("2400.0", "slower", "0.2"),
    ]


def test_csv_disarms_formulas_but_not_negative_numbers(exported, saved):
    formulas = ["=cmd()", "+1", "-1+2", "@SUM(A1)", "\tx", "\r=1", "  =1"]
    harmless = ["a=b", 'one,"two"\n=three']
    old, new = (run(dict.fromkeys([*formulas, *harmless], time), model="=model") for time in (20, 10))
    rows = list(csv.DictReader(io.StringIO(exported("csv", saved("r.json", new, baselines=(old,))), newline="")))
    assert [row["name"] for row in rows] == [f"'{name}" for name in formulas] + harmless
    assert {(row["model"], row["change"]) for row in rows} == {("'=model", "-0.5")}


def test_markdown_renders_names_as_text(exported, saved):
    text = exported("markdown", saved("r.json", hostile_run(20), baselines=(hostile_run(10),)))
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    spans = [span for block in blocks for span in block.children or ()]
    assert {span.type for span in spans} == {"text"}
    assert set(HOSTILE) <= {span.content for span in spans}
    assert "<script" not in text
    assert "http://" not in text, "GitHub would make it a link"
    assert "www.example" not in text


def test_a_line_break_in_a_name_does_not_end_a_markdown_row(exported, saved):
    assert "| 1 | a b | neon |" in exported("markdown", saved("r.json", run({"a\r\nb": 10})))


def test_perfetto_gets_each_runs_workloads_end_to_end_inside_an_inference(exported, slowdown):
    events = json.loads(exported("perfetto", *slowdown))["traceEvents"]
    spans = [(event["name"], event["ts"], event["dur"]) for event in events if event["ph"] == "X" and event["pid"] == 2]
    assert spans == [("inference", 0, 2400), ("first", 0, 900), ("middle", 900, 480), ("last", 1380, 1020)]
    names = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    assert names == dict.fromkeys([1, 2], "net on pi (2 threads)")


def test_arm_nn_events_are_numbered_depth_first_with_measurements_before_children(exported, saved):
    convolution = workload("a", 97.5, samples_us=(100.0, 95.0))
    softmax = workload("b", 12.5, samples_us=(15.0, 10.0), backend="portable", kinds=("Softmax",))
    results = saved("r.json", run({"x": 5}), run({"a": 110}, workloads=(convolution, softmax)))
    expected = """{"ArmNN": {
      "inference_measurements_#1": {"type": "Event",
        "Wall clock time_#1": {"type": "Measurement", "raw": [115.0, 105.0], "unit": "us"},
        "Execute_#2": {"type": "Event",
          "Wall clock time_#2": {"type": "Measurement", "raw": [115.0, 105.0], "unit": "us"},
          "NeonConvolution2dWorkload_Execute_#3": {"GUID": "1", "type": "Event",
            "Wall clock time_#3": {"type": "Measurement", "raw": [100.0, 95.0], "unit": "us"}},
          "PortableSoftmaxWorkload_Execute_#4": {"GUID": "2", "type": "Event",
            "Wall clock time_#4": {"type": "Measurement", "raw": [15.0, 10.0], "unit": "us"}}}}}}"""
    written = exported("armnn", results, "--run", 2)
    assert json.loads(written, object_pairs_hook=list) == json.loads(expected, object_pairs_hook=list)
