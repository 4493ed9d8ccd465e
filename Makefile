PYTHON ?= python3
CORES ?= 8
BIN := .venv/bin
CHECK_TEX := $(BIN)/python -m noisework.core.tex_engine

.PHONY: report html setup tex test lint api benchmarks

# If TeX cannot be installed, this builds the HTML report and prints instructions for the PDF.
report: setup
	@if $(CHECK_TEX) >/dev/null 2>&1; then $(BIN)/snakemake report --cores $(CORES); \
	else $(BIN)/snakemake html --cores $(CORES) && { $(CHECK_TEX) || true; }; fi

html: .venv/.installed
	$(BIN)/snakemake html --cores $(CORES)

setup: .venv/.installed tex

tex: .venv/.installed
	@$(CHECK_TEX) >/dev/null 2>&1 || sh envs/install-tex.sh .venv || echo "noisework: could not install TeX."

# CUDA=12 or CUDA=13 selects torch's build persistently, for a login node with no GPU to detect.
ifeq ($(origin CUDA),command line)
$(shell mkdir -p .venv && echo '$(CUDA)' | cmp -s - .venv/cuda || echo '$(CUDA)' >.venv/cuda)
endif

.venv/.installed: envs/requirements.txt pyproject.toml $(wildcard .venv/cuda)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "noisework needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	sh envs/install-packages.sh
	touch $@

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test: setup lint
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

api: .venv/.installed
	$(BIN)/python docs/generate_api.py

benchmarks: .venv/.installed
	$(BIN)/python -m benchmarks
