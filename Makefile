PYTHON ?= python3
WORKERS ?= -n 2
BIN := .venv/bin

.PHONY: demo test test-fast test-lowest lint setup bench screenshots

demo: setup
	$(BIN)/kongtui demo

test: setup
	$(BIN)/pytest $(WORKERS)

test-fast: setup
	$(BIN)/pytest $(WORKERS) tests/unit

# With the oldest version of each dependency that pyproject.toml allows. These tests use them all.
LOWEST_TESTS ?= tests/unit/config tests/unit/history tests/unit/routing \
	tests/integration/kong/test_connections.py tests/integration/kong/test_odd_replies.py \
	tests/integration/cluster/test_credentials.py tests/integration/cluster/test_tunnel.py \
	tests/e2e/commands/test_contract.py tests/e2e/commands/test_run.py \
	tests/e2e/tui/test_crash.py tests/e2e/tui/test_demo.py

test-lowest: setup
	rm -rf .lowest
	$(BIN)/uv venv --quiet --python $(BIN)/python .lowest
	$(BIN)/uv pip compile --quiet --resolution lowest-direct --python .lowest pyproject.toml -o .lowest/pins.txt
	$(BIN)/uv pip install --quiet --compile-bytecode --python .lowest -r .lowest/pins.txt --group dev -e .
	.lowest/bin/pytest $(WORKERS) $(LOWEST_TESTS)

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
