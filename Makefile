PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n auto --maxprocesses 8
# The extras that fit this machine. Choose your own as in `make demo BACKENDS=opencl,jax` or `make test EXTRAS=opencl`.
BACKENDS ?= $(shell $(PYTHON) tools/extras.py --light)
EXTRAS ?= $(shell $(PYTHON) tools/extras.py)
# Each target installs only the extras that it needs: those in the name of the file that it depends on.
WITH := .venv/installed-with-
# Python keeps the bytecode of what it imports, which is a small part of what pip would compile.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-drivers test-all lint docs bench hooks

demo: $(WITH)$(BACKENDS)
	$(BIN)/accel demo

test: $(WITH)test,$(EXTRAS)
	$(PYTEST) $(ARGS)

# On other OpenCL drivers, which tools/driver.sh installs: the protocol, the language, random kernels and the commands.
DRIVERS ?= pocl7 intel
ON_DRIVERS := tests/backends/test_conformance.py tests/backends/test_drivers.py tests/cli/test_check.py \
	tests/language tests/differential/test_random_kernels.py
test-drivers: $(WITH)test,$(EXTRAS)
	for driver in $(DRIVERS); do \
		tools/driver.sh $$driver $(PYTEST) --backend opencl -k opencl $(ON_DRIVERS) $(ARGS) && \
		tools/driver.sh $$driver $(PYTEST) --slow tests/limits -k on_an_opencl_driver || exit; \
	done

# Every slow case, with PyTorch, and on every driver. It takes hours on two cores.
test-all:
	$(MAKE) test EXTRAS=$(EXTRAS),cpu,pytorch ARGS="--slow $(ARGS)"
	$(MAKE) test-drivers EXTRAS=$(EXTRAS),cpu,pytorch DRIVERS="pocl7 intel rusticl small" ARGS=--slow

lint: $(WITH)test,$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(WITH)docs
	$(BIN)/mkdocs build --strict

bench: $(WITH)bench,$(EXTRAS)
	$(BIN)/python -m benchmarks $(ARGS)

hooks: $(WITH)hooks,test,$(EXTRAS)
	$(BIN)/pre-commit install

$(BIN)/pip:
	$(PYTHON) -m venv .venv

$(WITH)%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --editable ".[$*]"
	touch $@
