# Every target needs only Python 3.10 or later, and sets up .venv by itself.
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif
JOBS ?= auto

.PHONY: demo test test-slow test-arm test-windows lint benchmark gpu

demo: .venv/has-images
	@$(BIN)/python examples/digits/read.py $(ARGS)

test: .venv/has-dev
	$(BIN)/python -m pytest --numprocesses $(JOBS) $(ARGS)

test-slow: .venv/has-dev-devices
	$(BIN)/python -m pytest --numprocesses $(JOBS) -m slow $(ARGS)

# These two run on Linux, under qemu-user and under Wine. ARGS replaces the choice of tests.
test-arm: .venv/pyvenv.cfg
	$(BIN)/python -m tools.emulate_arm -m pytest $(or $(ARGS),tests/backends/cpu tests/test_ppocr.py)

test-windows: .venv/pyvenv.cfg
	$(BIN)/python -m tools.emulate_windows -m pytest $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

benchmark: .venv/has-images
	@$(BIN)/python -m benchmarks $(ARGS)

gpu: .venv/has-dev-gpu
	@$(BIN)/python -m tools.gpu $(ARGS)

# The stamp's name says which extra is installed.
.PRECIOUS: .venv/has-%
.venv/has-%: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv
