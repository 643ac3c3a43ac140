PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint install-check docs notebooks bench

demo: $(VENV)/.demo
	$(BIN)/python examples/main_job.py

# For one package alone: make test TESTS=tests/pipeline
test: $(VENV)/.test
	$(BIN)/python -m pytest -n 2 --dist worksteal $(TESTS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy jaxml
	$(BIN)/lint-imports

# Installs the last commit outside the checkout, as a wheel and by git URL, and runs the README.
install-check:
	PYTHON=$(PYTHON) bash .ci/install-check

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict --quiet

# Runs the notebooks again, and stores their output.
notebooks: $(VENV)/.notebooks
	JAXML_DATA=$(abspath $(or $(JAXML_DATA),../shared/data)) $(BIN)/jupyter nbconvert --execute \
		--inplace --ExecutePreprocessor.record_timing=False notebooks/*.ipynb

# Stores its results in benchmarks/results. For some jobs alone: make bench JOBS="logistic pca"
# To fill the performance page from them too: make bench PAGE=docs/performance.md
bench: $(VENV)/.peers
	$(BIN)/python -m benchmarks $(JOBS)
	$(if $(PAGE),$(BIN)/python -m benchmarks.page $(PAGE))

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra in pyproject.toml.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
