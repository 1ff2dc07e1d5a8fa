PYTHON ?= python3
BIN := .venv/bin
TPUML := $(BIN)/tpuml
RUN := $(BIN)/python -m experiments
DEMO := out/demo

.DEFAULT_GOAL := help

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "%-22s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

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
	@echo "The job shop is Taillard's ta01, from his generator. The circuit and the ranking data are synthetic."
	@$(MAKE) --no-print-directory --jobs 2 demo-place demo-schedule demo-rank
	@echo "Pictures: $(DEMO)/schedule.png $(DEMO)/place.png $(DEMO)/rank.png"

demo-schedule:
	$(TPUML) schedule generate --family taillard --out $(DEMO)
	$(TPUML) schedule solve $(DEMO)/ta01.json --out $(DEMO)/schedule.json --plot $(DEMO)/schedule.png

demo-place:
	$(TPUML) place generate --size 60 --out $(DEMO)
	$(TPUML) place solve $(DEMO)/mixed-00000.aux --out $(DEMO)/placed.pl --plot $(DEMO)/place.png

demo-rank:
	$(TPUML) rank generate --out $(DEMO)
	$(TPUML) rank prepare $(DEMO)/layout-00000.npz --hold-out 150 --out $(DEMO)/shards
	$(TPUML) rank train $(DEMO)/shards --steps 200 --out $(DEMO)/ranker
	$(TPUML) rank predict $(DEMO)/shards/held_out --model $(DEMO)/ranker --out $(DEMO)/ranking.csv
	$(TPUML) rank score $(DEMO)/shards/held_out --ranking $(DEMO)/ranking.csv --plot $(DEMO)/rank.png

test: .venv/installed-dev ## Run the tests; those on real data need TPUML_DATA
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadgroup

lint: .venv/installed-dev ## Check style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed ## Time each command and its Python call, cold and warm
	$(RUN).bench

schedule-weights: .venv/installed ## Train the shipped scheduler
	$(TPUML) schedule generate --family mixed --count 12000 --seed 1 --out out/schedule/graphs/train
	$(TPUML) schedule generate --family mixed --count 120 --seed 2 --out out/schedule/graphs/valid
	$(RUN).scheduling.tpch out/schedule/tpch
	$(TPUML) schedule prepare out/schedule/graphs $(foreach copy,1 2 3 4 5,out/schedule/tpch) --out out/schedule/shards
	$(TPUML) schedule train out/schedule/shards --out out/schedule/run --steps 50000 --validate-every 2500
	$(RUN).scheduling.leaning_shards out/schedule/tpch out/schedule/leaning-graphs out/schedule/leaning-shards
	$(TPUML) schedule train out/schedule/leaning-shards --out out/schedule/leanings --preset leanings --init-from out/schedule/run
	cp out/schedule/leanings/model.safetensors tpuml/scheduling/weights/scheduler.safetensors

schedule-policy: .venv/installed ## The scheduler alone, on the paper's sets and Taillard's
	$(RUN).scheduling.policy

schedule-search: .venv/installed ## Ten seconds of search on Taillard, PSPLIB and TPC-H
	$(RUN).scheduling.search sets

schedule-peers: .venv/installed-bench ## Search beside CP-SAT, and from the critical-path rule
	$(RUN).scheduling.search peers

schedule-scale: .venv/installed ## 50,000 tasks
	$(RUN).scheduling.scale

schedule-ablation: .venv/installed ## The paper's ablation, at a small size
	$(RUN).scheduling.designs ablation

schedule-variants: .venv/installed ## Other sizes and losses of the default model
	$(RUN).scheduling.designs variants

PLACE_TRAINING = $(TPUML) place train out/place/shards --steps 1000

out/place/shards: | .venv/installed
	$(RUN).placement.shards $@

place-weights: out/place/shards ## Train the shipped placer
	$(PLACE_TRAINING) --out out/place/run --token.steps 300
	cp out/place/run/model.safetensors tpuml/placement/weights/placer.safetensors

place-rollouts: out/place/shards ## One rollout: greedy, learned, and learned without the circuit token
	$(PLACE_TRAINING) --out out/place/no-token --token.steps 1 --network.no-circuit-token
	$(RUN).placement.macros rollouts out/place/no-token

place-finetuning: .venv/installed ## Fine-tuning, from pretrained and from random weights
	$(RUN).placement.macros finetuning

place-annealing: .venv/installed ## Annealing, on the paper's nodes and on all macros
	$(RUN).placement.macros annealing
	$(RUN).placement.macros all-macros

place-paper-size: .venv/installed ## Speed of the published network, and link prediction of its autoencoder
	$(RUN).placement.paper_size speed
	$(RUN).placement.paper_size token

place-ispd2005: .venv/installed ## The paper's protocol, on ISPD2005=FOLDER
	for group in 1 2 3 4; do $(RUN).placement.ispd2005 $(ISPD2005) $$group || exit; done

place-circuits: .venv/installed ## Whole chips: ten ibm circuits
	$(RUN).placement.chips circuits

place-starts: .venv/installed ## Whole chips from each start
	$(RUN).placement.chips starts

place-formats: .venv/installed ## LEF/DEF, floorplanning and Circuit Training designs
	$(RUN).placement.chips formats

place-peers: .venv/installed-bench ## ibm01 beside Coloquinte
	$(RUN).placement.chips coloquinte

place-scale: .venv/installed ## 8,000 macros, and a million cells
	$(RUN).placement.chips macros
	$(RUN).placement.chips cells

rank-alexnet: .venv/installed ## The ranker on held-out configs of a real graph, beside ridge regression
	$(RUN).ranking.alexnet

.PHONY: help demo demo-schedule demo-place demo-rank test lint bench
