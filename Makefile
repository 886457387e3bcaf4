# Each target sets up what it needs in a virtual environment. Choose the interpreter with PYTHON=python3.13.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: example test benchmark lint test-installation

example: $(VENV)/has-example
	$(BIN)/python examples/predator_prey.py $(ARGS)

test: $(VENV)/has-test
	$(BIN)/python -m pytest -n 2 $(ARGS)

benchmark: $(VENV)/has-compare
	$(BIN)/python benchmarks/gradients.py $(ARGS)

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
