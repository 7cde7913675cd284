PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test gpu

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/samewise demo

gpu: install
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'no CUDA device'"
	$(BIN)/pytest -m gpu
	$(BIN)/samewise benchmark --tasks generator translator flow --sizes 64 256
	$(BIN)/samewise benchmark --tasks generator --sizes 256 --recipe paper

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest
