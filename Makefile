# Each target sets up what it needs in a virtual environment. Choose the interpreter with PYTHON=python3.13.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: example test test-quick test-library test-packages benchmark benchmark-enzyme benchmark-equations benchmark-first-calls benchmark-general benchmark-large lint test-installation

example: $(VENV)/has-example
	$(BIN)/python examples/predator_prey.py $(ARGS)

test: $(VENV)/has-test
	$(BIN)/python -m pytest -n 2 $(ARGS)

# What depends most on the versions of Python, NumPy and SciPy.
QUICK = tests/source/test_source.py tests/frontend/syntax/test_calls.py tests/frontend/machine/test_math_errors.py \
	tests/library/python/test_exact_arithmetic.py tests/declarations tests/library/test_plain.py tests/test_programs.py \
	tests/general/test_language.py tests/general/test_losses.py tests/general/test_handing_over.py

test-quick: $(VENV)/has-quick
	$(BIN)/python -m pytest -n 2 $(QUICK) $(ARGS)

# Every variant of every sample, and every awkward argument, beside the real NumPy and SciPy.
test-library: $(VENV)/has-test
	TANGENTIAL_FULL_TABLE=1 $(BIN)/python -m pytest -n 2 tests/library tests/general/test_library.py $(ARGS)

# These have their own environment, with the versions that they were written for.
test-packages: $(VENV)/packages/has-packages
	TANGENTIAL_FULL_TABLE=1 $(VENV)/packages/bin/python -m pytest -n 2 tests/packages $(ARGS)

$(VENV)/packages/has-packages: tests/packages/requirements.txt
	$(MAKE) VENV=$(VENV)/packages $(VENV)/packages/has-quick
	$(VENV)/packages/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --requirement $<
	@touch $@

benchmark: $(VENV)/has-compare
	$(BIN)/python benchmarks/gradients.py $(ARGS)

benchmark-enzyme: $(VENV)/has-compare
	$(BIN)/python -m pip install --quiet --disable-pip-version-check enzyme_ad==0.0.16
	$(BIN)/python benchmarks/gradbench/race.py $(ARGS)

benchmark-equations: $(VENV)/has-race
	$(BIN)/python benchmarks/equations.py $(ARGS)

benchmark-first-calls: $(VENV)/has-test
	$(BIN)/python benchmarks/first_calls.py $(ARGS)

benchmark-general: $(VENV)/has-race
	$(BIN)/python benchmarks/general.py $(ARGS)

benchmark-large: $(VENV)/has-race
	$(BIN)/python benchmarks/large.py $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-installation: $(VENV)/has-test
	$(BIN)/python -m pytest -n 2 -m installation $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON")'
	$(PYTHON) -m venv $(VENV)

# One marker file for each extra of pyproject.toml that is installed.
$(VENV)/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
