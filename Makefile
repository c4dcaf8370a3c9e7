PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: $(BIN)/leadline
	$(BIN)/leadline demo

test: lint
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/leadline: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: $(BIN)/leadline
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
