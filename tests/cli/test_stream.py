"""neonsmith run --stream."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soundfile

from neonsmith import layers
from neonsmith.lowering.driver import Driver
from tests.handwritten import running_total, with_body
from tests.rewriting import chain

ADDED = np.arange(900, dtype=np.float32).reshape(300, 3)
TOTALS = ADDED.cumsum(0) + np.float32([10, 20, 30])


@pytest.fixture
def totals():
    running_total().save("total.nsn")
    np.save("x.npy", ADDED)
    return "run", "total.nsn", "-i", "x.npy", "--stream"


def test_each_step_is_saved_or_printed(neonsmith, totals):
    printed = neonsmith(*totals, "-b", "local", "-o", "y.npz", "--check")
    np.testing.assert_array_equal(np.load("y.npz")["y"], TOTALS, strict=True)
    assert "300 inputs, one for each step" in printed.out
    assert "The check passed." in printed.out
    assert "     2  y: 19 32 45\n" in neonsmith(*totals, "-b", "local").out
    lines = map(json.loads, neonsmith(*totals, "-b", "local", "--json").out.splitlines())
    assert [(line["step"], line["outputs"]["y"]["values"]) for line in lines] == list(enumerate(TOTALS.tolist()))


def test_a_classifier_gives_its_best_class_and_the_time(neonsmith):
    chain(layers.Softmax(), shape=(1, 2)).save("model.nsn")
    soundfile.write("x.wav", [0.5, 0, 0, 0.5], 8, "FLOAT")
    Path("labels.txt").write_text("early\nlate\n")
    printed = neonsmith("run", "model.nsn", "-i", "x.wav", "--stream", "--labels", "labels.txt", "-b", "local")
    rows = [line.split() for line in printed.out.splitlines()[1:3]]
    assert [row[:2] + row[-2:] for row in rows] == [["0", "0.000", "early", "0.6225"], ["1", "0.250", "late", "0.6225"]]


def test_the_state_survives_a_lost_connection(neonsmith, totals, sshd, proxy):
    over_ssh = (*totals, "-b", sshd.name, "--ssh-config", sshd.config, "--json")
    neonsmith(*over_ssh)  # uploads the program
    traffic = []
    for steps in (ADDED[:1], ADDED):
        np.save("x.npy", steps)
        proxy.reset()
        neonsmith(*over_ssh)
        traffic.append(proxy.sent + proxy.received)
    one_step, all_steps = traffic
    proxy.reset(cut_after=one_step + (all_steps - one_step) // 4)  # early, since load changes SSH's share of the bytes
    lines = map(json.loads, neonsmith(*over_ssh, "-o", "y.npz").out.splitlines())
    assert proxy.cuts == 1
    assert [line["step"] for line in lines] == list(range(300))
    np.testing.assert_array_equal(np.load("y.npz")["y"], TOTALS)


def test_a_late_fault_fails_the_check_and_saves_nothing(neonsmith, totals, monkeypatch):
    lower = Driver._workloads
    body = "for (int i = 0; i < 3; i++) y[i] = p0[i] + p1[i] + 999 * (p0[0] == 21 || p1[0] == 21);"

    monkeypatch.setattr(
        Driver, "_workloads", lambda *given: [with_body(w, body) if w.source else w for w in lower(*given)]
    )
    printed = neonsmith(*totals, "-b", "local", "--check", "-o", "y.npz", status=1)
    assert "Step 7 of the stream is wrong" in printed.err
    assert "The first workload that leaves the reference" in printed.err
    assert not Path("y.npz").exists()


def test_nan_ends_a_stream(neonsmith, totals):
    np.save("x.npy", np.where(ADDED == 15, np.nan, ADDED))
    printed = neonsmith(*totals, "-b", "local", status=1)
    assert "Step 5 of the stream is wrong. The output 'y' holds NaN" in printed.err


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("--stream", "Add -i FILE"),
        ("-i x.npy --hop 2", "Add --stream"),
        ("-i x.npy --stream --profile p.json", "--profile is about a single inference"),
        ("-i x.npy --stream --hop 0", "--hop"),
        ("-i absent.wav --stream", "No such file"),
        ("-i x.npy --stream -o x.npy", "reads"),
    ],
)
def test_mistakes(neonsmith, totals, words, problem):
    assert problem in neonsmith("run", "total.nsn", *words.split(), status=2).err


def voiced_sound(seconds):
    """Bursts of a buzz with a wandering pitch, shaped by resonances as a vowel is."""
    time = np.arange(int(seconds * 16000)) / 16000
    pitch = 120 + 30 * np.sin(2 * np.pi * 1.3 * time)
    phase = 2 * np.pi * pitch.cumsum() / 16000
    formants = 500 + 250 * np.sin(2 * np.pi * 3 * time), 1500 + 500 * np.cos(2 * np.pi * 2 * time), 2500
    buzz = sum(np.sin(n * phase) / (1 + ((n * pitch - f) / 80) ** 2) for n in range(1, 30) for f in formants)
    return np.float32(0.1 * buzz * (np.sin(2 * np.pi * 0.5 * time) > 0))


@pytest.mark.parametrize("rate", [("--set", "sr=16000"), ("-i", "sr=sr.npy")])
def test_silero_follows_onnx_runtime(neonsmith, shared_models, rate):
    model, sound = shared_models / "more/silero_vad.onnx", voiced_sound(3)
    soundfile.write("speech.wav", sound, 16000, "FLOAT")
    np.save("sr.npy", 16000)
    shapes = ("--shape", "input=1x576", "--shape", "state=2x1x128")
    streaming = (*shapes, "--carry", "stateN=state", "--stream", "--hop", 512)
    neonsmith("run", model, "-i", "speech.wav", *rate, *streaming, "-b", "local", "-o", "y.npz")

    session, state, wanted = onnxruntime.InferenceSession(model), np.zeros((2, 1, 128), np.float32), []
    padded = np.pad(sound, (64, 512))
    for start in range(0, len(sound), 512):
        given = {"input": padded[None, start : start + 576], "state": state, "sr": np.array(16000)}
        speech, state = session.run(None, given)
        wanted.append(speech)
    assert np.ptp(wanted) > 0.5
    np.testing.assert_allclose(np.load("y.npz")["output"], wanted, atol=1e-4, strict=True)
