# Each target sets up what it needs in .venv. Choose the interpreter with PYTHON=python3.12.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test lint export refresh docs readme check-site lab bench test-oldest clean

demo: $(VENV)/.with-core  ## Answer both questions on real MNIST results
	$(BIN)/cpopda demo

test: $(VENV)/.with-all,test,peers  ## Run the notebooks, the docstring examples and tests/
	$(BIN)/python -m pytest -n auto --dist worksteal $(ARGS)

lint: $(VENV)/.with-all,test,peers $(VENV)/.with-lint  ## Run ruff and mypy
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

export: $(VENV)/.with-all,test,peers $(VENV)/.with-lint  ## Format the notebooks and write cpopda/
	$(BIN)/ruff format .
	$(BIN)/nbdev-clean
	$(BIN)/nbdev-export

refresh: export  ## Rerun notebooks and save their outputs (all, or NBS=nbs/x.ipynb)
	$(BIN)/python tools/refresh.py $(NBS)

docs: quarto $(VENV)/.with-all,test,peers  ## Build the site in _docs/
	$(BIN)/python tools/reference.py
	$(BIN)/python tools/pages.py
	PYTHONPATH="$(CURDIR)/tools" $(BIN)/nbdev-docs

readme: $(VENV)/pyvenv.cfg  ## Write README.md from nbs/index.ipynb
	$(BIN)/python tools/readme.py

check-site: docs $(VENV)/.with-browser  ## Open every page of the site in Chromium
	$(BIN)/python tools/check_site.py _docs

lab: $(VENV)/.with-all,lessons  ## Open the lessons in JupyterLab
	$(BIN)/jupyter lab --notebook-dir nbs --LabApp.default_url=/lab/tree/lessons $(ARGS)

bench: $(VENV)/.with-all,test,peers  ## Rerun the benchmarks and rewrite their page
	$(BIN)/python benchmarks/run.py $(ARGS)

OLDEST_PYTHON ?= python3.10
test-oldest:  ## Run the tests on the oldest supported Python and dependencies
	$(OLDEST_PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python tools/oldest.py > .venv-oldest/constraints.txt
	.venv-oldest/bin/python -m pip install -q -c .venv-oldest/constraints.txt -e ".[all,test]" opda==0.8.0
	.venv-oldest/bin/python -m pytest -n auto --dist worksteal $(ARGS)

clean:
	rm -rf _docs _proc build dist *.egg-info

.PHONY: quarto
quarto:
	@command -v quarto >/dev/null || { \
	  echo "The site needs Quarto on PATH. Install it from https://quarto.org, or run:"; \
	  echo "  conda install -c conda-forge quarto"; exit 1; }

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: settings.ini pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install -q -e ".$(if $(filter core,$*),,[$*])"
	@touch "$@"
