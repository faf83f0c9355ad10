PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint docs bench

demo: $(VENV)/.demo
	$(BIN)/svmpc run flexible-joint

test: $(VENV)/.test
	$(BIN)/pytest -n 2 --dist worksteal

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python

# mkdocstrings reads the source as one package, which it is only once installed.
docs: $(VENV)/.docs
	$(BIN)/python docs/reference/write.py
	mkdir -p build/source/svmpc
	ln -sf $(addprefix ../../../,_native optim svm mpc plants hal rt tools) build/source/svmpc
	touch build/source/svmpc/__init__.py
	$(BIN)/mkdocs build

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks

# One stamp for each extra of pyproject.toml. The demo needs none.
$(VENV)/.%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.$(filter-out [demo],[$*])'
	touch $@
