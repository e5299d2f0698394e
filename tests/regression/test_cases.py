import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import neonsmith as ns
from neonsmith import layers
from neonsmith.measure.results import Results
from tests.boards.models import delaying
from tests.regression.projects import SIZE, save_model

GOLDENS = Path("suite.records/goldens/m.npz")
OUTPUTS = ("-k", "outputs")


def test_a_changed_weight_fails_and_names_the_output_and_the_error(run_suite):
    np.save("ones.npy", np.ones(SIZE))
    assert "--update" in run_suite("inputs: ones.npy", *OUTPUTS, status=2)["outputs"].message
    run_suite("inputs: ones.npy", *OUTPUTS, "--update")
    assert np.array_equal(np.load(GOLDENS)["ones.npy/scores"], np.ones((1, SIZE)))
    assert run_suite("inputs: ones.npy", *OUTPUTS)["outputs"].outcome == "passed"

    save_model("model.nsn", changed=True)
    case = run_suite("inputs: ones.npy", *OUTPUTS, status=1)["outputs"]
    assert case.fault == "wrong-answer"
    assert "For 'ones.npy', the output 'scores' is off by up to 0.5" in case.message
    run_suite("inputs: ones.npy, tolerance: {relative: 30%, absolute: 0.19}", *OUTPUTS, status=1)
    run_suite("inputs: ones.npy, tolerance: {relative: 30%, absolute: 0.21}", *OUTPUTS)
    run_suite("inputs: ones.npy, expected: reference", *OUTPUTS)


def test_goldens_that_do_not_fit_say_why_and_are_not_lost(run_suite):
    np.save("a.npy", np.ones(SIZE))
    run_suite("inputs: '*.npy'", *OUTPUTS, "--update")
    recorded = GOLDENS.read_bytes()
    np.save("a.npy", np.zeros(SIZE))
    assert "has itself changed" in run_suite("inputs: a.npy", *OUTPUTS, status=1)["outputs"].message
    assert "'random-0' has no goldens" in run_suite("random_inputs: 1", *OUTPUTS, status=2)["outputs"].message
    np.save("b.npy", np.zeros(3))
    assert "b.npy" in run_suite("inputs: '*.npy'", *OUTPUTS, "--update", status=2)["outputs"].message
    assert {path: path.read_bytes() for path in GOLDENS.parent.iterdir()} == {GOLDENS: recorded}

    with zipfile.ZipFile(GOLDENS, "a") as archive:
        archive.comment = archive.comment.replace(b"2", b"3")
    assert "newer neonsmith" in run_suite("inputs: a.npy", *OUTPUTS, status=2)["outputs"].message
    GOLDENS.write_bytes(recorded[:50])
    assert "damaged" in run_suite("inputs: a.npy", *OUTPUTS, status=2)["outputs"].message


def test_a_project_of_version_1_still_works(neonsmith):
    """Its goldens also hold the seeded random inputs, and the reading of pictures, to what they were."""
    shutil.copytree(Path(__file__).with_name("project-version-1"), "project")
    neonsmith("test", "project/colours.yaml", "-o", "results.json", status=4)
    results = Results.load("results.json")
    assert [case.outcome for case in results.cases] == ["passed", "passed", "error"]
    assert "the baseline is from another board" in results.cases[2].message
    assert results.cases[0].message == "As the goldens say, for 3 inputs."
    assert [baseline.latency_us.median for baseline in results.baselines] == [0.03]


def test_a_quantised_output_must_be_exact_unless_steps_are_allowed(run_suite):
    network = ns.Network()
    x = network.input("x", (4,), "float32")
    network.output("y", network.add(layers.Quantize("int8", ns.Quantization(0.1)), x))
    network.save("model.nsn")
    np.save("x.npy", np.full(4, 10.0))
    run_suite("inputs: x.npy", *OUTPUTS, "--update")
    np.save("x.npy", np.full(4, 10.2))
    for tolerance, status in (("", 1), ("tolerance: {steps: 1}", 1), ("tolerance: {steps: 2}", 0)):
        run_suite(f"inputs: x.npy, {tolerance}", *OUTPUTS, status=status)


def test_options_on_the_command_line_replace_the_suites(run_suite):
    keys, words = "expected: reference, options: {fuse: no}", ("--threads", 2, "--backends", "portable", "--fast-math")
    case = run_suite(keys, *OUTPUTS, *words)["outputs"]
    assert case.name == "m-outputs[local,backends=portable,fast-math,no-fuse,threads=2]"
    assert "'y'" in run_suite(keys, *OUTPUTS, "--shape", "y=2x3", status=2)["outputs"].message


def test_each_input_starts_from_the_initial_state(run_suite):
    delaying().save("model.nsn")
    assert (
        "All 3 inputs gave the same" in run_suite("random_inputs: 3", *OUTPUTS, "--update", status=2)["outputs"].message
    )
    assert not GOLDENS.exists()


def test_default_inputs_carry_the_state_so_that_it_is_judged_too(run_suite):
    delaying().save("model.nsn")
    run_suite("", *OUTPUTS, "--update")
    assert [np.any(scores) for scores in np.load(GOLDENS).values()][:3] == [False, True, True]
    run_suite("", *OUTPUTS)
    run_suite("expected: reference", *OUTPUTS)


def test_accuracy_counts_the_first_and_the_first_five(run_suite):
    Path("labels.txt").write_text("\n".join(["n01440764 tench, Tinca tinca", *(f"kind {n}" for n in range(1, SIZE))]))
    for folder in ("n01440764", "Kind_1", "004", "5"):  # the model ranks the classes in order
        Path("data", folder).mkdir(parents=True)
        np.save(f"data/{folder}/x.npy", -np.arange(SIZE))
        Path("data", folder, ".DS_Store").touch()

    def accuracy(limits, status):
        keys = f"accuracy: {{folder: data, labels: labels.txt, {limits}}}"
        return run_suite(keys, "-k", "accuracy", status=status)["accuracy"]

    assert "top-1 25.00% and top-5 75.00% of 4" in accuracy("top1: 25%, top5: 0.75", 0).message
    assert "top-1 needs 26.00%" in accuracy("top1: 26%", 1).message
    assert accuracy("top5: 76%", 1).fault == "accuracy"
    Path("data/tensh").mkdir()
    assert "tensh is not named after a class" in accuracy("top1: 0", 2).message


def test_version_1_goldens_are_judged_on_the_one_default_input_that_they_have(run_suite):
    run_suite("random_inputs: 1", *OUTPUTS, "--update")
    with zipfile.ZipFile(GOLDENS, "a") as archive:
        archive.comment = b'{"format": "neonsmith-goldens", "version": 1}'
    assert run_suite("", *OUTPUTS)["outputs"].message == "As the goldens say, for 1 input."
    save_model("model.nsn", changed=True)
    run_suite("", *OUTPUTS, status=1)
    assert "12 inputs" in run_suite("", *OUTPUTS, "--update")["outputs"].message


def test_inputs_that_went_missing_do_not_shrink_the_test(run_suite):
    Path("in").mkdir()
    for number in range(2):
        np.save(f"in/{number}.npy", np.full(SIZE, number))
    run_suite("inputs: in", *OUTPUTS, "--update")
    Path("in/1.npy").unlink()
    assert "no longer finds, such as 'in/1.npy'" in run_suite("inputs: in", *OUTPUTS, status=2)["outputs"].message
    Path("in/1.npy").symlink_to("unfetched.npy")
    for inputs in ("in", "'in/*.npy'"):
        assert "outputs" not in run_suite(f"inputs: {inputs}, expected: reference", *OUTPUTS, status=2)


def test_nan_gets_no_goldens_and_no_accuracy_unless_it_is_allowed(run_suite):
    network = ns.Network()
    network.output("y", network.add(layers.ElementwiseUnary("sqrt"), network.input("x", (1, 4)), name="root"))
    network.save("model.nsn")
    Path("data/0").mkdir(parents=True)
    np.save("data/0/x.npy", [-1.0, 1, 2, 3])
    cases = run_suite("accuracy: {folder: data, top1: 0}", "-k", "not speed", "--update", status=1)
    assert [(case.fault, "'root'" in case.message) for case in cases.values()] == [("wrong-answer", True)] * 2
    assert not GOLDENS.exists()
    run_suite("allow_non_finite: true", *OUTPUTS, "--update")
    run_suite("allow_non_finite: true", *OUTPUTS)


@pytest.mark.parametrize("tolerance", ["", "tolerance: {relative: 1%}"])
def test_a_mask_hides_nothing_from_the_goldens(run_suite, tolerance):
    def save(factor):
        network, weights = ns.Network(), factor * np.random.default_rng(0).normal(size=(8, 16))
        x = network.input("x", (1, 16))
        network.output("y", network.add(layers.FullyConnected(), x, weights, np.float32([0] * 7 + [-1e9])))
        network.save("model.nsn")

    for factor, words, status in ((1, ["--update"], 0), (1.00001, [], 0), (1.2, [], 1)):
        save(factor)
        run_suite(f"random_inputs: 2, {tolerance}", *OUTPUTS, *words, status=status)


def test_goldens_excuse_a_last_bit_at_a_step_and_no_more(run_suite):
    def save(factor):
        network = ns.Network()
        x = network.add(layers.FullyConnected(), network.input("x", (1, SIZE)), factor * np.eye(SIZE))
        whole = network.add(layers.ElementwiseUnary("floor"), x)
        network.output("y", network.add(layers.FullyConnected(), whole, np.full((2, SIZE), 0.1)))
        network.save("model.nsn")

    np.save("x.npy", np.float32([1, 1.001] + [0.5] * (SIZE - 2)))
    for factor, words, status in ((1.000001, ["--update"], 0), (0.999999, [], 0), (0.99, [], 1)):
        save(factor)
        run_suite("inputs: x.npy", *OUTPUTS, *words, status=status)


def test_what_run_would_say_of_a_file_is_shown_and_recorded(neonsmith):
    for number in range(3):
        np.save(f"{number}.npy", np.full(SIZE, number, np.int16))
    Path("s.yaml").write_text("models: {m: {file: model.nsn, inputs: '*.npy', expected: reference}}")
    printed = neonsmith("test", "s.yaml", "-b", "local", *OUTPUTS, "-o", "results.json").out
    said = "Input x: 0.npy, int16 values, converted without scaling (and 2 more)"
    assert said in printed
    assert Results.load("results.json").cases[0].assumed == (said,)
