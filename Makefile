# `make demo` and `make test` set up all they need in .venv. PYTHON chooses the interpreter.
PYTHON ?= python3
BIN := .venv/bin

# The pinned versions need Python 3.11; on 3.10 pip chooses within the declared ranges.
PINS = $(shell $(PYTHON) -c "import sys; print('-c requirements/dev.txt' * (sys.version_info >= (3, 11)))")

.PHONY: demo install test lint

demo: install
	$(BIN)/fewsight demo

install: .venv/.installed

test: .venv/.developing
	$(BIN)/pytest

# The folders here install as `fewsight.*`, so mypy must find them under that name.
lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .venv/typed && ln -sfn "$(CURDIR)" .venv/typed/fewsight
	cd .venv/typed && ../bin/mypy --config-file fewsight/pyproject.toml \
		fewsight/cli.py fewsight/toolkit fewsight/export fewsight/runtime
	cd .venv/typed && MYPYPATH=fewsight/benchmarks ../bin/mypy \
		--config-file fewsight/pyproject.toml fewsight/benchmarks
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/.developing: pyproject.toml requirements/dev.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(PINS) -e ".[dev]"
	touch .venv/.installed $@
