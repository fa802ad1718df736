PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-fast lint setup bench screenshots

demo: setup
	$(BIN)/kongtui demo

test: setup
	$(BIN)/pytest -n 2

test-fast: setup
	$(BIN)/pytest -n 2 tests/unit

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python -m benchmarks

screenshots: setup
	$(BIN)/python screenshots/make.py

setup: .venv/.installed

.venv/.installed: pyproject.toml uv.lock
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/python -m pip install --quiet uv; }
	$(BIN)/uv sync --quiet --frozen --inexact --compile-bytecode --python $(BIN)/python
	touch $@
