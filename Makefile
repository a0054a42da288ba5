PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo test test-large lint wheel-check

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/python evaluate.py experiment=demo detector=fusion ood_train=null

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --quiet

test-large: install
	$(BIN)/pytest -m large --quiet

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

wheel-check: install
	bash .ci/check-install wheel
