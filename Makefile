# Every target sets up .venv first. You need Python 3.11 or newer, make and git.

PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

# `make test K8S=1.30` and `make sandbox K8S=1.30` pick another Kubernetes.
ifdef K8S
export ESTATE_K8S := $(K8S)
endif

.PHONY: help demo sandbox test quick lint generate lock bench soak

help:
	@sed -n 's/^\([a-z]*\):.*## \(.*\)/make \1	\2/p' Makefile | expand -t 16

demo: $(READY) ## take a short tour on a real local control plane
	@$(BIN)/estate demo $(ARGS)

sandbox: $(READY) ## leave a control plane and the operator running; DIR=folder applies it; ARGS=--pods simulates pods
	@$(BIN)/estate sandbox $(ARGS) $${DIR:+"$$DIR"}

test: $(READY) ## run the tests; ARGS go to pytest
	@$(BIN)/python -m compileall -q operator  # the tests start it some sixty times
	$(BIN)/pytest -n 3 --dist loadfile $(ARGS)

quick: $(READY) ## run the tests that need no server
	$(BIN)/pytest -n 2 tests/model tests/plan $(ARGS)

lint: $(READY) ## check style, types and layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: $(READY) ## write crds/, the reference pages and the dashboard
	$(BIN)/python -c 'from estate import bundle; from estate.model import crd; \
	  [(bundle.crds() / name).write_text(text) for name, text in crd.files().items()]'
	$(BIN)/python scripts/references.py
	$(BIN)/python scripts/dashboard.py

bench: $(READY) ## measure speed; ARGS go to the benchmark
	$(BIN)/python -m bench $(ARGS)

soak: $(READY) ## run a long mix of faults under constant change
	$(BIN)/python -m tests.soak $(ARGS)

lock: ## pin the newest versions that pyproject.toml allows in requirements.txt
	set -e; fresh=$$(mktemp -d); trap 'rm -rf "$$fresh"' EXIT; \
	$(PYTHON) -m venv "$$fresh"; \
	"$$fresh/bin/pip" install --quiet '.[dev]'; \
	"$$fresh/bin/pip" freeze --exclude estate-operator > "$$fresh/pins"; \
	{ echo '# Made by `make lock`.'; cat "$$fresh/pins"; } > requirements.txt

$(READY): pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else \
	  "Estate needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	@echo "Setting up .venv"
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.txt --editable '.[dev]'
	@touch $@
