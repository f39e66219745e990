PYTHON ?= python3
BIN := .venv/bin

.PHONY: test test-slow test-gpu test-targets fuzz demo bench lint

test: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 -m "not gpu and not slow" $(ARGS)

test-slow: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 -m "slow and not gpu" $(ARGS)

# With no GPU, these run in Triton's interpreter and on a software WebGPU adapter.
test-gpu: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 -m gpu $(ARGS)

# AArch64 under qemu-user, each x86-64 instruction set, and what macOS and Windows have.
test-targets: .venv/installed-dev
	$(BIN)/python scripts/run_targets.py $(ARGS)

fuzz: .venv/installed-dev
	$(BIN)/python -m tests.fuzz --programs 25000 --jobs 2 \
		--devices cpu cpu cpu cpu cpu interpreter cuda webgpu $(ARGS)

demo: .venv/installed
	$(BIN)/tunewright tune examples/demo.py

bench: .venv/installed-peers
	$(BIN)/python -m benchmarks $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Stamps make each install happen once, and again when pyproject.toml changes.
# Dependency groups need pip 25.1.
.venv/installed: pyproject.toml
	$(BIN)/python -m pip --version >/dev/null 2>&1 || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/python -m pip install --quiet --group $*
	touch $@
