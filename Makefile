PYTHON ?= python3
VENV ?= .venv
# Such as "Linux x86_64 2.36", where the number is glibc's. It decides what has wheels here.
SYSTEM := $(shell $(PYTHON) -c 'import platform as p; print(p.system(), p.machine(), p.libc_ver()[1])')
# torch has none for Intel Macs, so the demo there steers a larger model that it does not train.
TRAIN := $(if $(findstring Darwin x86_64,$(SYSTEM)),,train)
MLX := $(if $(filter 2.35 2.36 2.37 2.38 2.39 2.4% 2.5%,$(SYSTEM)),mlx)
BASELINE ?= HuggingFaceTB/SmolLM2-360M-Instruct
MODEL ?= $(if $(TRAIN),HuggingFaceTB/SmolLM2-135M-Instruct,$(BASELINE))
# TORCH is what pip installs first, with any options. On Linux, PyPI's build brings gigabytes of CUDA libraries.
TORCH ?= $(if $(filter Linux,$(SYSTEM)),torch==2.13.0)
BIN := $(VENV)/bin
DEMO := datasets/demo
FOLDERS := artifacts cli compiler datasets runtime

.PHONY: install dev demo test lint clean

# An older wheel is better than a newer release that needs Rust to compile.
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --prefer-binary
ENGINE := $(shell sed -n 's/.*"\(llama-cpp-python==.*\)",/\1/p' pyproject.toml)

install: $(VENV)/has-serve
dev: $(VENV)/has-dev

$(VENV)/has-engine: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "agentx needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	@echo "Installing. The first time, llama.cpp compiles for a few minutes."
	SKBUILD_CMAKE_DEFINE="LLAVA_BUILD=OFF;CMAKE_PROJECT_INCLUDE=$(CURDIR)/device/engine.cmake" $(PIP) $(ENGINE)
	@touch $@

$(VENV)/has-demo: $(VENV)/has-engine
	$(if $(TORCH),$(BIN)/pip show --quiet torch 2>/dev/null || $(PIP) $(TORCH))
	$(PIP) --editable '.$(TRAIN:%=[%])'
	@touch $@

$(VENV)/has-serve: $(VENV)/has-demo
	$(PIP) --editable '.[serve]'
	@touch $@

$(VENV)/has-dev: $(VENV)/has-demo
	$(PIP) --editable '.[dev$(MLX:%=,%)]'
	@touch $@

demo: $(VENV)/has-demo
	$(BIN)/agentx build --tools $(DEMO)/tools.json --traces $(DEMO)/train.jsonl $(TRAIN:%=--%) --model $(MODEL) --out demo.bundle
	@echo
	$(BIN)/agentx plan demo.bundle --batch $(DEMO)/requests.jsonl
	@printf '\nBefore (warm: the usual way, on $(BASELINE) as it comes) and after (agentx):\n'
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
	$(BIN)/mypy device/wheelhouse.py .ci/resolve.py
	PYTHONPATH=build/links $(BIN)/lint-imports --no-logo

clean:
	rm -rf build dist device/build device/*.egg-info demo.bundle *.egg-info $(VENV)
