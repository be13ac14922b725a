PYTHON ?= python3
BIN := .venv/bin
export NIPYPE_NO_ET := 1

.PHONY: install demo test lint docs

install: .venv/installed

.venv/installed: pyproject.toml setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[test]"
	touch $@

demo: install
	$(BIN)/adsig demo

test: install
	$(BIN)/pytest -n 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: install
	$(BIN)/python docs/make_reference.py > docs/reference.md
