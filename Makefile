# `make TASK ARGS=...` is `python tasks.py TASK ...`. Choose the interpreter with PYTHON=python3.13.
PYTHON ?= python3
export VENV ?= .venv

TASKS = example lint test test-quick test-platform test-macos test-installation test-library \
	test-packages benchmark benchmark-enzyme benchmark-equations benchmark-first-calls benchmark-general benchmark-large
.PHONY: $(TASKS) test-windows test-arm

$(TASKS):
	$(PYTHON) tasks.py $@ $(ARGS)

test-windows:
	.ci/emulate windows tasks.py test $(ARGS)
	.ci/emulate windows tasks.py test-installation -k wheel

# Emulation is too slow for the whole suite, so this takes two samples from each topic of the library.
test-arm:
	.ci/emulate arm -m pytest -n 2 tests/platforms tests/test_programs.py tests/backend tests/runtime $(ARGS)
	.ci/emulate arm -m pytest -n 2 tests/library/test_compiled.py -k "(-0-) or (-7-)" $(ARGS)
