PYTHON ?= python3
BIN := .venv/bin
# An older system gets the last release with a wheel for it, rather than the newest to compile.
INSTALL := $(BIN)/python -m pip install --quiet --prefer-binary
# A third process uses the core that another leaves idle while it waits for a browser.
PYTEST := pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder
QUICK := $(addprefix tests/,files nets survival explaining/anchors evaluation/test_evaluation.py tables/test_conditions.py \
	$(addprefix explaining/formula/test_,formula.py recipe.py sentences.py) \
	$(addprefix explaining/histories/test_,as_given.py landmarks.py readings.py) \
	$(addprefix organizing/asking/test_,reading.py stored.py survival.py) \
	$(addprefix organizing/scoring/test_,intervals.py observations.py posterior.py) \
	organizing/test_regions.py test_diffusion.py test_layers.py)

# The test processes share two cores, so none should start threads of its own.
test test-quick test-lowest test-newest: export OMP_NUM_THREADS = 1

.PHONY: demo test test-quick test-lowest test-newest docs

demo: .venv/installed
	$(BIN)/anchormap demo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy & types=$$!; $(BIN)/$(PYTEST) && wait $$types

test-quick: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/$(PYTEST) -m 'not browser' $(QUICK)

test-lowest:
	$(PYTHON) -m venv .venv-lowest
	.venv-lowest/bin/pip install --quiet -c constraints.txt -c constraints-lowest.txt --editable '.[test]' lifelines
	.venv-lowest/bin/$(PYTEST) --ignore tests/test_manual.py

test-newest:
	$(PYTHON) -m venv .venv-newest
	.venv-newest/bin/pip install --quiet --upgrade --upgrade-strategy eager -c constraints.txt --editable '.[test]' 'pandas>=3'
	.venv-newest/bin/pip install --quiet --no-deps lifelines autograd autograd-gamma
	.venv-newest/bin/pip install --quiet formulaic
	.venv-newest/bin/$(PYTEST) --ignore tests/test_manual.py

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The pinned torch where this system has a wheel of it, and otherwise the newest that it has.
.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --no-deps --requirement constraints.txt || echo 'Looking for another release of torch.'
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/installed
