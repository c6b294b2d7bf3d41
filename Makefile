PYTHON ?= python$(shell cat .python-version)
BIN = .venv/bin
INSTALL = install --quiet

.PHONY: install demo test test-all lint

install: .venv/installed

demo: install
	$(BIN)/wsiseg run sample_data --truth sample_data/truth --overwrite

test: .venv/test-tools
	$(BIN)/pytest -n 2

test-all: test .venv-tiatoolbox/installed .venv-snakemake/installed .venv-anndata/installed .venv-spatialdata/installed
	$(BIN)/pytest -m long
	.venv-anndata/bin/pytest tests/test_anndata.py
	.venv-spatialdata/bin/pytest -p no:napari tests/test_spatialdata.py
	.venv-tiatoolbox/bin/pytest tests/test_tiatoolbox.py

lint: .venv/test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The first run compiles the per-pixel loops, so it is made here.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip $(INSTALL) --editable .
	$(BIN)/wsiseg run sample_data --output .venv/first-run --overwrite --workers 1 > /dev/null
	rm -r .venv/first-run
	touch $@

.venv/test-tools: .venv/installed
	$(BIN)/pip $(INSTALL) --editable '.[test]'
	touch $@

# TIAToolbox needs older releases of most of our dependencies.
.venv-tiatoolbox/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip $(INSTALL) --editable '.[tiatoolbox]' pytest hypothesis
	touch $@

.venv-anndata/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip $(INSTALL) --editable '.[anndata]' pytest hypothesis
	touch $@

.venv-spatialdata/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip $(INSTALL) --editable '.[spatialdata]' squidpy napari-ome-zarr pytest hypothesis
	touch $@

.venv-snakemake/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip $(INSTALL) snakemake
	touch $@
