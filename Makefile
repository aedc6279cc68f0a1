PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test test-floor lint bench calibrate

demo: .venv/.runtime
	$(BIN)/python examples/demo.py

# The tests run in two processes, so threads would only compete.
test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist loadfile

# The oldest pandas that is allowed has no copy-on-write, and other text columns.
test-floor: .venv/.dev
	$(INSTALL) --upgrade --no-deps --target .venv/floor pandas==2.3.3 pytz tzdata
	PYTHONPATH=.venv/floor OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# ONLY=editing runs one family.
bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ONLY)

calibrate: .venv/.dev
	$(BIN)/python -m calibration $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --constraint constraints.txt --editable .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/.runtime
