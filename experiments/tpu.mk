# Cloud TPU. `make --dry-run TARGET` prints a target's commands without running them.
TPU ?= tpuml
ZONE ?= us-east5-b
ACCELERATOR ?= v6e-8
RUNTIME ?= v2-alpha-tpuv6e
BUCKET ?= gs://BUCKET
TASK ?= schedule
NAME ?= run
TPU_VM = gcloud compute tpus tpu-vm
ON_ALL = $(TPU_VM) ssh $(TPU) --zone=$(ZONE) --worker=all --command

tpu-check: .venv/installed ## Lower every step for 8 and 256 TPU devices; needs no TPU
	$(RUN).training.tpu_check

tpu-create: ## Create a spot TPU VM: TPU, ZONE, ACCELERATOR and RUNTIME
	$(TPU_VM) create $(TPU) --zone=$(ZONE) --accelerator-type=$(ACCELERATOR) --version=$(RUNTIME) --spot

tpu-install: ## Install this clone's last commit on all workers
	mkdir -p out && git archive --format=tar.gz --prefix=tpuml/ --output=out/tpuml.tar.gz HEAD
	$(TPU_VM) scp out/tpuml.tar.gz $(TPU): --zone=$(ZONE) --worker=all
	$(ON_ALL)='tar xzf tpuml.tar.gz && cd tpuml && python3 -m pip install --quiet uv && python3 -m uv venv --allow-existing --seed --python 3.12 .venv && make .venv/installed-tpu'

tpu-train: ## Train TASK on all workers, from BUCKET/TASK/shards into BUCKET/TASK/NAME; FLAGS adds flags
	$(ON_ALL)='cd tpuml && .venv/bin/tpuml $(TASK) train $(BUCKET)/$(TASK)/shards --out $(BUCKET)/$(TASK)/$(NAME) --distributed $(FLAGS)'

tpu-fetch: ## Copy that run to out/
	mkdir -p out/$(TASK) && gcloud storage cp --recursive $(BUCKET)/$(TASK)/$(NAME) out/$(TASK)

tpu-corpus: ## On a TPU of one host: time the programs, train a ranker on them, and copy it to out/
	$(ON_ALL)='cd tpuml && make rank-weights'
	mkdir -p out && $(TPU_VM) scp $(TPU):tpuml/out/programs/all/run/model.safetensors out/tpu-ranker.safetensors --zone=$(ZONE)

tpu-delete: ## Delete the TPU VM
	$(TPU_VM) delete $(TPU) --zone=$(ZONE)
