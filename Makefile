PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# Many tests wait for a server or a browser, so there is one process more than the two cores that CI has.
PROCESSES ?= 3
PYTEST := $(BIN)/pytest --numprocesses $(PROCESSES) --dist loadgroup --no-loadscope-reorder

.PHONY: install demo test test-slow lint tools benchmarks

install: $(VENV)/.installed

demo: $(VENV)/.installed
	$(BIN)/tagprop demo

test: $(VENV)/.developing
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/.deep tools
	$(PYTEST) -m slow --durations 10

lint: $(VENV)/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.developing
	$(BIN)/python -m benchmarks

# For the slow tests: an S3 server, Compose, a proxy, and the newest Python that the dependencies support.
tools: .tools/.installed

.tools/.installed: Makefile
	micromamba create --yes --quiet --prefix ./.tools --channel conda-forge seaweedfs docker-compose nginx python=3.14
	touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "TagProp needs Python 3.11 or newer: set PYTHON")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

# The tests import a small part of these packages, which Python compiles on first use.
$(VENV)/.developing: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --no-compile --editable ".[dev]"
	touch $@ $(VENV)/.installed

$(VENV)/.deep: $(VENV)/.developing
	$(PIP) --no-compile --editable ".[dev,deep]"
	touch $@
