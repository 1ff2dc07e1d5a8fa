PYTHON ?= python3
BIN := .venv/bin
TPUML := $(BIN)/tpuml
DEMO := out/demo

.DEFAULT_GOAL := help

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "%-21s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/installed-%: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	@touch $@

demo: .venv/installed ## Run the three tasks, and leave three pictures in out/demo
	@rm -rf $(DEMO)
	@echo "The job shop is Taillard's ta01, from his generator. The circuit is synthetic. The JAX programs are timed here."
	@$(MAKE) --no-print-directory --jobs 2 demo-place demo-schedule
	@$(MAKE) --no-print-directory demo-rank
	@echo "Pictures: $(DEMO)/schedule.png $(DEMO)/place.png $(DEMO)/rank.png"

demo-schedule:
	$(TPUML) schedule generate --family taillard --out $(DEMO)
	$(TPUML) schedule solve $(DEMO)/ta01.json --out $(DEMO)/schedule.json --plot $(DEMO)/schedule.png

demo-place:
	$(TPUML) place generate --size 60 --out $(DEMO)
	$(TPUML) place solve $(DEMO)/mixed-00000.aux --out $(DEMO)/placed.pl --plot $(DEMO)/place.png

demo-rank:
	$(TPUML) rank collect examples/programs.py:mixer --configs 36 --out $(DEMO)/mixer.npz
	$(TPUML) rank predict $(DEMO)/mixer.npz --out $(DEMO)/ranking.csv
	$(TPUML) rank score $(DEMO)/mixer.npz --ranking $(DEMO)/ranking.csv --plot $(DEMO)/rank.png
	$(TPUML) rank tune examples/programs.py:column_gather --out $(DEMO)/tuned.json

test: .venv/installed-dev ## Run the tests; those on real data need TPUML_DATA
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadgroup

lint: .venv/installed-dev ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo --cache-dir .imports_cache

include experiments/Makefile experiments/tpu.mk

.PHONY: help demo demo-schedule demo-place demo-rank test lint
