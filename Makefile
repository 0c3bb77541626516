PYTHON ?= python3
VENV ?= .venv
MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
BASELINE ?= HuggingFaceTB/SmolLM2-360M-Instruct
# The tests need no GPU, and torch's CUDA libraries are gigabytes. TORCH is what pip installs first, with any options.
TORCH ?= torch==2.13.0
BIN := $(VENV)/bin
DEMO := datasets/demo
FOLDERS := artifacts cli compiler datasets runtime

.PHONY: install dev demo test lint clean

PIP := $(BIN)/pip install --quiet --disable-pip-version-check
ENGINE := $(shell sed -n 's/.*"\(llama-cpp-python==.*\)",/\1/p' pyproject.toml)

install: $(VENV)/has-serve
dev: $(VENV)/has-dev

$(VENV)/has-engine: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "agentx needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	@echo "Installing. The first time, llama.cpp compiles for a few minutes."
	SKBUILD_CMAKE_DEFINE="LLAVA_BUILD=OFF;CMAKE_PROJECT_INCLUDE=$(CURDIR)/device/engine.cmake" $(PIP) $(ENGINE)
	@touch $@

$(VENV)/has-train: $(VENV)/has-engine
	$(PIP) $(TORCH)
	$(PIP) --editable '.[train]'
	@touch $@

$(VENV)/has-serve $(VENV)/has-dev: $(VENV)/has-%: $(VENV)/has-train
	$(PIP) --editable '.[$*]'
	@touch $@

demo: $(VENV)/has-train
	$(BIN)/agentx build --tools $(DEMO)/tools.json --traces $(DEMO)/train.jsonl --train --model $(MODEL) --out demo.bundle
	@echo
	$(BIN)/agentx plan demo.bundle --batch $(DEMO)/requests.jsonl
	@printf '\nBefore (warm: the usual way, on a larger model that is not trained) and after (agentx):\n'
	$(BIN)/agentx bench demo.bundle --traces $(DEMO)/test.jsonl --limit 20 --rows agentx --baseline $(BASELINE)
	@printf '\nA whole task, with working tools over a scratch SQLite file:\n'
	$(BIN)/agentx run demo.bundle "Add olive oil to my shopping note, then remind me tomorrow morning to take the bags" --module $(DEMO)/functions.py

test: dev
	@# Engine threads that spin while they wait would take the other process's core.
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	@mkdir -p build/links/agentx
	@for folder in $(FOLDERS); do ln -sfn ../../../$$folder build/links/agentx/$$folder; done
	$(BIN)/mypy
	$(BIN)/mypy device/wheelhouse.py
	PYTHONPATH=build/links $(BIN)/lint-imports --no-logo

clean:
	rm -rf build dist device/build device/*.egg-info demo.bundle *.egg-info $(VENV)
