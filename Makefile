PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint pretrained

run: .venv/app
	$(BIN)/seqviz

test: .venv/dev
	$(BIN)/pytest

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pretrained: .venv/app
	$(BIN)/python -m recipes

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/app: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e .
	touch $@

.venv/dev: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e ".[dev]"
	touch $@ .venv/app
