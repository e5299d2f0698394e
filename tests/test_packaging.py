"""What pip installs is whole, and works with no checkout around it."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parent.parent
DIGITS = CHECKOUT / "examples/digits"
SHIPPED = {"host/neonsmith": "neonsmith", "host/pytest_neonsmith": "pytest_neonsmith"} | {
    folder: f"neonsmith/{folder}" for folder in ("configs", "device", "kernels_c", "templates")
}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a copy, since setuptools leaves files behind that would hide a missing one in the next build."""
    copy = tmp_path_factory.mktemp("source")
    for folder in SHIPPED:
        shutil.copytree(CHECKOUT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, copy)
    sources = {
        f"{package}/{path.relative_to(copy / folder).as_posix()}"
        for folder, package in SHIPPED.items()
        for path in (copy / folder).rglob("*")
        if path.is_file()
    }
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", copy, copy], check=True)
    with zipfile.ZipFile(next(copy.glob("*.whl"))) as built:
        yield built, sources


def test_the_wheel_holds_every_source_and_data_file(wheel):
    built, sources = wheel
    assert {name for name in built.namelist() if ".dist-info/" not in name} == sources


def test_the_wheel_runs_a_model_outside_the_checkout(wheel, tmp_path):
    built, _ = wheel
    built.extractall(tmp_path / "site")
    # With -S, Python reads no .pth file, so an editable install cannot supply what the wheel lacks.
    libraries = [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]
    search = os.pathsep.join([str(tmp_path / "site"), *libraries])
    environment = os.environ | {"PYTHONPATH": search, "NEONSMITH_CACHE": str(tmp_path / "cache")}
    command = [sys.executable, "-S", "-m", "neonsmith", "run", DIGITS / "digits.tflite", "-i", DIGITS / "seven.png"]
    command += ["--labels", DIGITS / "labels.txt", "--top", "1"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "seven" in done.stdout
