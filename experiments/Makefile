# Included by the Makefile above. Real data is found through TPUML_DATA, as docs/experiments.md describes.
RUN := $(BIN)/python -m experiments
PUBLISHED := experiments/published
SEEDS ?= 0

bench: .venv/installed-bench ## Time each command and its Python call, cold and warm
	$(RUN).bench

time-limits: .venv/installed ## How well --time-limit holds on large problems and designs
	$(RUN).time_limits

schedule-weights: .venv/installed ## Train the shipped scheduler
	$(TPUML) schedule generate --family mixed --count 9000 --seed 1 --out out/schedule/graphs/train
	$(TPUML) schedule generate --family mixed --count 200 --seed 2 --out out/schedule/graphs/valid
	$(RUN).scheduling.tpch out/schedule/tpch
	$(TPUML) schedule prepare out/schedule/graphs $(foreach copy,1 2 3,out/schedule/tpch) --out out/schedule/shards --no-encodings
	$(TPUML) schedule train out/schedule/shards --out out/schedule/run --steps 90000 --validate-every 5000
	$(RUN).scheduling.leaning_shards out/schedule/tpch out/schedule/leaning-graphs out/schedule/leaning-shards
	$(TPUML) schedule train out/schedule/leaning-shards --out out/schedule/wide --steps 4000 --learning-rate 1e-4 --init-from out/schedule/run
	$(TPUML) schedule train out/schedule/leaning-shards --out out/schedule/leanings --preset leanings --init-from out/schedule/wide
	cp out/schedule/leanings/model.safetensors tpuml/scheduling/weights/scheduler.safetensors

schedule-policy: .venv/installed ## The scheduler alone, on the paper's sets and Taillard's
	$(RUN).scheduling.policy

schedule-search: .venv/installed ## Ten seconds of search on Taillard, PSPLIB and TPC-H
	$(RUN).scheduling.search sets

schedule-peers: .venv/installed-bench ## Search beside CP-SAT, and from the critical-path rule
	$(RUN).scheduling.search peers

schedule-shops: .venv/installed ## Flexible shops and other variants: the model alone, then ten seconds of search
	$(RUN).scheduling.shops policy
	$(RUN).scheduling.shops search

schedule-shop-peers: .venv/installed-bench ## The same beside PyJobShop, and from the critical-path rule
	$(RUN).scheduling.shops peers

schedule-unlike: .venv/installed-saga ## Unlike processors, beside HEFT and SAGA's other heuristics
	$(RUN).scheduling.unlike

schedule-scale: .venv/installed ## 50,000 tasks
	$(RUN).scheduling.scale

schedule-pools: .venv/installed ## Up to a million tasks that share several pools
	$(RUN).scheduling.pools

schedule-ablation: .venv/installed ## The paper's ablation with a small network, beside sampling without one
	$(RUN).scheduling.designs ablation

SET ?= 25x20
SET_CONFIG = $(if $(filter tpch-%,$(SET)),tpch,$(if $(findstring -,$(SET)),synthetic,jobshop))
SET_WORK = out/paper/$(SET)

$(SET_WORK)/shards: | .venv/installed
	$(RUN).scheduling.published write $(SET) $(SET_WORK)
	$(TPUML) schedule prepare $(SET_WORK)/graphs --out $@

schedule-paper: $(SET_WORK)/shards ## The paper's model on SET=25x10 to 50x20, tpch-50 to -150, or layered-, erdos-renyi- or block-model-1000
	set -e; for seed in $(SEEDS); do \
	  $(TPUML) schedule train $< --out $(SET_WORK)/runs/$$seed --seed $$seed --preset paper --config $(PUBLISHED)/$(SET_CONFIG).toml $(FLAGS); \
	done
	$(RUN).scheduling.published test $(SET) $(SET_WORK) $(SEEDS)

schedule-variants: .venv/installed ## Other sizes and losses of the default model
	$(RUN).scheduling.designs variants

PLACE_TRAINING = $(TPUML) place train out/place/shards --token.steps 300

out/place/shards: | .venv/installed
	$(RUN).placement.shards $@

out/place/constant/model.safetensors: | out/place/shards
	$(PLACE_TRAINING) --out $(@D) --steps 1000 --learning-rate 4e-3 --network.constant-gates

place-weights: out/place/shards ## Train the shipped placer
	$(PLACE_TRAINING) --out out/place/run --steps 4000
	cp out/place/run/model.safetensors tpuml/placement/weights/placer.safetensors

place-rollouts: out/place/constant/model.safetensors ## One rollout beside its baselines, and a second of annealing from it
	$(RUN).placement.macros originals
	$(RUN).placement.macros others

place-search: .venv/installed ## What sampling, fine-tuning and annealing add to one rollout
	$(RUN).placement.macros rebuilt

EXPERT ?= wire-mask
PLACE_WORK = out/paper/place$(if $(filter wire-mask,$(EXPERT)),,-$(EXPERT))
PLACE_CONFIG ?= --config $(PUBLISHED)/chipformer-cpu.toml

$(PLACE_WORK)/shards: | .venv/installed
	$(RUN).placement.published prepare $(PLACE_WORK) $(EXPERT)

place-paper: $(PLACE_WORK)/shards ## ChiPFormer without ibm01 to ibm04, then on them; EXPERT=anneal for the other expert
	$(TPUML) place train $< --out $(PLACE_WORK)/run --preset paper $(PLACE_CONFIG) $(FLAGS)
	set -e; for part in rollouts $(if $(filter wire-mask,$(EXPERT)),finetuning chips); do \
	  $(RUN).placement.published $$part $(PLACE_WORK) $(EXPERT); \
	done

place-paper-size: .venv/installed ## Speed of the published network, and link prediction of its autoencoder
	$(RUN).placement.paper_size speed
	$(RUN).placement.paper_size token

place-ispd2005: .venv/installed ## The paper's protocol, on ISPD2005=FOLDER
	for group in 1 2 3 4; do $(RUN).placement.ispd2005 $(ISPD2005) $$group || exit; done

place-circuits: .venv/installed ## Whole chips: ten ibm circuits
	$(RUN).placement.chips circuits

place-openroad: .venv/installed ## LEF/DEF designs beside OpenROAD's placements, and gcd through Debian's qrouter
	$(RUN).placement.openroad designs
	$(RUN).placement.openroad routed

place-starts: .venv/installed ## Whole chips from each start
	$(RUN).placement.chips starts

place-formats: .venv/installed ## LEF/DEF, floorplanning and Circuit Training designs
	$(RUN).placement.chips formats

place-peers: .venv/installed-bench ## ibm01 beside Coloquinte
	$(RUN).placement.chips coloquinte

place-scale: .venv/installed ## 8,000 macros, and a million cells
	$(RUN).placement.chips macros
	$(RUN).placement.chips cells

rank-paper: .venv/installed-bench ## The winners' networks at their real width, without each of their ideas in turn
	$(RUN).ranking.published layouts
	$(RUN).ranking.published tiles
	$(RUN).ranking.unpruned

rank-paper-programs: rank-corpus .venv/installed-bench ## The same ideas, from 96 JAX programs to 30 others
	$(RUN).ranking.published programs

rank-twin: .venv/installed-bench ## The winners' networks beside a PyTorch twin: agreement, speed and memory
	$(RUN).ranking.against_twin agreement
	$(RUN).ranking.against_twin speed

rank-alexnet: .venv/installed-bench ## Held-out configs of a real graph, beside ridge regression and LightGBM
	$(RUN).ranking.real alexnet

rank-ideas: .venv/installed-bench ## Changes to the winners' method, over three seeds
	$(RUN).ranking.real ideas

rank-transfer: .venv/installed-bench ## From one real graph or kernel to others
	$(RUN).ranking.real transfer
	$(RUN).ranking.real tiles

rank-packing: .venv/installed ## Two ways to store configs, and preparing 100,000 of them
	$(RUN).ranking.packing

TPUGRAPHS ?= out/tpugraphs
KAGGLE ?= out/kaggle
COLLECTIONS := layout/xla/default layout/xla/random layout/nlp/default layout/nlp/random tile/xla
RANKERS = $(foreach name,$(subst /,-,$(COLLECTIONS)),$(foreach seed,$(SEEDS),--model $(KAGGLE)/$(name)/$(seed)))

rank-kaggle: .venv/installed ## Fetch TpuGraphs, train the winners' five models (SEEDS="0 1 2" for ensembles), and write a submission
	$(TPUML) rank download --out $(TPUGRAPHS)
	set -e; for folder in $(COLLECTIONS); do \
	  name=$$(echo $$folder | tr / -); work=$(KAGGLE)/$$name; \
	  test -f $$work/shards/manifest.json || \
	    $(TPUML) rank prepare $(TPUGRAPHS)/npz/$$folder --indices $(TPUGRAPHS)/eval_indices --out $$work/shards; \
	  for seed in $(SEEDS); do \
	    $(TPUML) rank train $$work/shards --out $$work/$$seed --seed $$seed --preset paper --config $(PUBLISHED)/$$name.toml $(FLAGS); \
	  done; \
	done
	$(TPUML) rank predict $(COLLECTIONS:%=$(TPUGRAPHS)/npz/%/test) $(RANKERS) --out $(KAGGLE)/submission.csv > $(KAGGLE)/predict.log

rank-kaggle-stand-in: .venv/installed ## The same on a generated tree, for two steps; checks the submission's ids
	$(RUN).ranking.stand_in write out/stand-in/data
	$(MAKE) rank-kaggle TPUGRAPHS=out/stand-in/data KAGGLE=out/stand-in FLAGS="--steps 2 --network.width 16"
	$(RUN).ranking.stand_in check out/stand-in/submission.csv

rank-corpus: .venv/installed ## Time 126 programs' layout configs on this machine's device: a CPU, a GPU or a TPU
	$(RUN).ranking.corpus out/corpus

rank-weights: rank-corpus ## Train a ranker on those, in out/programs/all/run; on a CPU it is the shipped one
	$(RUN).ranking.programs weights

rank-families: rank-corpus .venv/installed-bench ## Each family of programs, left out of training in turn
	$(RUN).ranking.programs families

rank-tuning: .venv/installed ## `tune` on the programs in PROGRAMS=FILE.py, beside random search, and a transformer's step converted
	$(RUN).ranking.tuning $(or $(PROGRAMS),examples/programs.py)
	$(RUN).ranking.programs searches
	$(RUN).ranking.programs transformer

rank-spaces: .venv/installed-bench ## `minimise` on twelve GPU kernels' spaces, beside Optuna and Kernel Tuner
	for who in ours optuna kernel-tuner; do $(RUN).ranking.spaces $$who || exit; done

train-kills: .venv/installed ## Kill each task's training at 20 random moments
	$(RUN).training.processes kills

train-hosts: .venv/installed ## Two processes beside one, for every model
	$(RUN).training.processes hosts

train-buckets: .venv/installed ## Each task through a stand-in bucket, on two processes, with a kill and outages
	$(RUN).training.buckets

train-host-work: .venv/installed ## The host's part of a step, on one core and on all
	$(RUN).training.host_work

train-load: .venv/installed ## Padding, waiting for input, and memory over 5,000 steps
	$(RUN).training.mixes input
	$(RUN).training.mixes memory

fuzz: .venv/installed ## Feed every parser damaged files for MINUTES=5
	$(RUN).fuzzing $(or $(MINUTES),5)
