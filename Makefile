PYTHON ?= python3
BIN := .venv/bin
# The extras that fit this machine. Choose your own as in `make demo BACKENDS=opencl,jax` or `make test EXTRAS=opencl`.
BACKENDS ?= $(shell $(PYTHON) tools/extras.py --light)
EXTRAS ?= $(shell $(PYTHON) tools/extras.py)
# Each target installs only the extras that it needs: those in the name of the file that it depends on.
WITH := .venv/installed-with-
# Python keeps the bytecode of what it imports, which is a small part of what pip would compile.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint docs bench hooks

demo: $(WITH)$(BACKENDS)
	$(BIN)/accel demo

test: $(WITH)test,$(EXTRAS)
	$(BIN)/pytest -n auto --maxprocesses 8 $(ARGS)

# With every slow case, and PyTorch. It takes hours on two cores.
test-all:
	$(MAKE) test EXTRAS=$(EXTRAS),cpu,pytorch ARGS="--slow $(ARGS)"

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
