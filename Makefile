# Every target sets up .venv first. You need Python 3.11 or newer, make and git.

PYTHON ?= python3
IMAGE ?= estate-operator:0.2.0
BIN := .venv/bin
READY := .venv/.installed

# `make test K8S=1.30` and `make sandbox K8S=1.30` pick another Kubernetes.
ifdef K8S
export ESTATE_K8S := $(K8S)
endif

.PHONY: help demo sandbox test quick lint generate lock bench soak image test-image

help:
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1	\2/p' Makefile | expand -t 18

demo: $(READY) ## take a short tour on a real local control plane
	@$(BIN)/estate demo $(ARGS)

sandbox: $(READY) ## leave a control plane and the operator running; DIR=folder applies it; ARGS=--pods simulates pods
	@$(BIN)/estate sandbox $(ARGS) $${DIR:+"$$DIR"}

test: $(READY) ## run the tests; ARGS go to pytest
	@$(BIN)/python -m compileall -q operator  # the tests start it many times
	$(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder $(ARGS)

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

image: ## build the image with docker, podman or buildah; IMAGE names it, BUILDER picks one, ARGS go to it
	@set -e; for builder in $(or $(BUILDER),docker podman buildah); do \
	  if $$builder info >/dev/null 2>&1; then \
	    set -x; exec $$builder build --tag '$(IMAGE)' $(ARGS) .; \
	  fi; \
	done; \
	echo "Found no working $(or $(BUILDER),docker or podman or buildah). Check with: $(or $(BUILDER),docker) info" >&2; exit 1

test-image: $(READY) ## build the image on a stand-in base, and run it as deploy/ does; needs root
	scripts/test-image.sh $(ARGS)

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
