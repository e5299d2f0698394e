from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def digits():
    folder = Path(__file__).parents[2] / "examples/digits"
    return SimpleNamespace(model=folder / "digits.tflite", picture=folder / "seven.png", labels=folder / "labels.txt")
