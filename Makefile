# Each target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/.runs
	$(BIN)/neonsmith run examples/digits/digits.tflite -i examples/digits/seven.png --labels examples/digits/labels.txt

test: lint
	$(BIN)/python -m pytest -n 2 --dist worksteal $(ARGS)

lint: .venv/.develops
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# For example: make bench ARGS="model.tflite -b pi@raspberrypi.local"
bench: .venv/.develops
	$(BIN)/python -m tests.benchmarks $(or $(ARGS),examples/digits/digits.tflite)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runs: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.develops: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/.runs
