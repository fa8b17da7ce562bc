PYTHON ?= python3
BIN := .venv/bin
CYTHON_SOURCES := $(wildcard src_ext/*)

.PHONY: demo test lint test-package test-bounds bench sweep first-call reference

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: lint
	$(BIN)/pytest -q -n auto --dist loadgroup

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# Builds an sdist and from it a wheel, installs that away from the checkout, and trains there.
test-package: .venv/installed-dev
	set -e; away=$$(mktemp -d); trap 'rm -rf "$$away"' EXIT; \
	$(BIN)/python -m build --quiet --outdir "$$away"; \
	$(BIN)/pip install --quiet --no-deps --target "$$away/site" "$$away"/*.whl; \
	cp tests/installed_package.py "$$away"; \
	cd "$$away"; PYTHONPATH=site "$(CURDIR)/$(BIN)/python" installed_package.py

# The suite with Numba's and Cython's bounds checks on, in a copy of the checkout.
test-bounds: .venv/installed-dev
	set -e; away=$$(mktemp -d); trap 'rm -rf "$$away"' EXIT; \
	git ls-files | tar -cf - -T - | tar -xf - -C "$$away"; cd "$$away"; \
	export FASTML_BOUNDSCHECK=1 NUMBA_BOUNDSCHECK=1 PYTHONPATH="$$away"; \
	"$(CURDIR)/$(BIN)/python" setup.py --quiet build_ext --inplace; \
	"$(CURDIR)/$(BIN)/pytest" -q -n auto --dist loadgroup

reference: .venv/installed-dev
	$(BIN)/python docs/build_reference.py

# One family alone: make bench FAMILY=kmeans
bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(FAMILY)

sweep: .venv/installed-bench
	$(BIN)/python -m benchmarks.sweep

first-call: .venv/installed-bench
	$(BIN)/python -m benchmarks.first_call

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml setup.py $(CYTHON_SOURCES) | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml setup.py $(CYTHON_SOURCES) | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch .venv/installed $@
