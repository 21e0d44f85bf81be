PYTHON ?= python3
BIN := .venv/bin
# Compiling every installed module would take longer than the rest, and few are ever imported.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# Kernels check no bounds, so these run a second time with the checks compiled in.
KERNEL_TESTS := $(wildcard tests/forest/test_*.py) tests/forest/readers/test_damage.py \
	$(addprefix tests/boost/,binning/test_binning.py tree/test_trees.py \
	tree/test_constraints.py tree/test_compiled_builder.py additive/test_additive_start.py \
	objectives/test_ranking.py tree/test_partition.py tree/test_level_order.py \
	loop/test_held_out_loss.py) \
	tests/validation/drift/test_summary.py

UV ?= uv
PYTHON_oldest ?= 3.11
PYTHON_newest ?= 3.14
RESOLUTION_oldest := lowest-direct
RESOLUTION_newest := highest
TESTS ?= tests
WORKERS ?= 2
# The workers fill the cores. A test of threads asks for them by number.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal --quiet

.PHONY: demo test device-check test-oldest test-newest lint benchmark-tools

demo: .venv/installed
	$(BIN)/tabwise demo

test: lint
	$(PYTEST)
	NUMBA_BOUNDSCHECK=1 $(PYTEST) $(KERNEL_TESTS)

# For a machine with a GPU. It installs nothing, so that it needs no network: see docs/cuda.md.
device-check:
	TABWISE_TEST_GPU=1 $(BIN)/pytest --quiet tests/boost/cuda/test_kernels.py \
		tests/boost/cuda/test_fits.py tests/neural/test_on_cuda.py
	$(BIN)/python -m benchmarks.cuda --fresh --repeats 1

# The floors in pyproject.toml, and the latest releases. TESTS= picks some of the tests.
test-oldest test-newest: test-%: .venv-%/installed
	$(UV) run --no-project --python .venv-$* python -m pytest --numprocesses $(WORKERS) --quiet $(TESTS)

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark-tools: .venv/installed-test
	$(INSTALL) --editable '.[benchmark]'

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/installed-test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[test]'
	touch $@

# Only what users install is held to its floors. The tools of the tests then fit around that.
.venv-%/installed: pyproject.toml
	$(UV) venv --quiet --clear --python $(PYTHON_$*) $(@D)
	$(UV) pip compile --quiet --python $(@D) --resolution $(RESOLUTION_$*) --extra all \
		--output-file $(@D)/versions.txt pyproject.toml
	$(UV) pip install --quiet --python $(@D) --constraint $(@D)/versions.txt --editable '.[test]'
	touch $@
