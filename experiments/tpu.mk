# Cloud TPU. `make --dry-run TARGET` prints a target's commands without running them, so none calls make again.
TPU ?= tpuml
ZONE ?= us-east5-b
ACCELERATOR ?= v6e-8
RUNTIME ?= v2-alpha-tpuv6e
TASK ?= schedule
NAME ?= run
TAIL ?= 20
POLL_SECONDS ?= 60

TPU_VM = gcloud compute tpus tpu-vm
# The first runs a command on all workers, and the second a verb of tpu_worker.sh.
on_all = $(TPU_VM) ssh $(TPU) --zone=$(ZONE) --worker=all --command='$(subst ','\'',$(1))'
job = $(call on_all,cd tpuml && sh experiments/tpu_worker.sh $(1))
LAUNCH = $(shell date +%s)-$(shell echo $$$$)
FOLDER = $(or $(BUCKET:%/=%),$(error name your bucket, as in BUCKET=gs://mine))/$(TASK)

CREATE = $(TPU_VM) create $(TPU) --zone=$(ZONE) --accelerator-type=$(ACCELERATOR) --version=$(RUNTIME) --spot
DELETE = $(TPU_VM) delete $(TPU) --zone=$(ZONE) --quiet
SET_UP = tar xzf tpuml.tar.gz && cd tpuml && python3 -m pip install --quiet uv \
  && python3 -m uv venv --allow-existing --seed --python 3.12 .venv && make .venv/installed-tpu
INSTALL = mkdir -p out && git archive --format=tar.gz --prefix=tpuml/ --output=out/tpuml.tar.gz HEAD \
  && $(TPU_VM) scp out/tpuml.tar.gz $(TPU): --zone=$(ZONE) --worker=all \
  && $(call on_all,flock tpuml.tar.gz sh -c '$(SET_UP)')
TRAIN = $(call job,start $(LAUNCH) .venv/bin/tpuml $(TASK) train $(FOLDER)/shards --out $(FOLDER)/$(NAME) --distributed $(FLAGS))
WAIT = while states=$$($(call job,status)) || exit; echo "$$states"; echo "$$states" | grep -q '^[^ ]*: running;'; \
  do sleep $(POLL_SECONDS); done; ! echo "$$states" | grep -qv '^[^ ]*: finished;'

accelerator-check: .venv/installed ## Train and run every model on this machine's device, beside the CPU
	$(RUN).training.accelerator

tpu-check: .venv/installed ## Lower every program that the models run, for 8 and 256 TPU devices; needs no TPU
	$(RUN).training.tpu_check

tpu-create: ## Create a spot TPU VM: TPU, ZONE, ACCELERATOR and RUNTIME
	$(CREATE)

tpu-install: ## Install this clone's last commit on all workers
	$(INSTALL)

tpu-train: ## Start training TASK on all workers, from BUCKET/TASK/shards into BUCKET/TASK/NAME; FLAGS adds flags
	$(TRAIN)

tpu-status: ## Whether each worker's job is running, and its last line
	@$(call job,status)

tpu-logs: ## Each worker's last TAIL=20
	@$(call job,logs $(TAIL))

tpu-wait: ## Wait for the job's end; fails unless it finished on all workers
	@$(WAIT)

tpu-stop: ## Have the trainer save its step and end
	@$(call job,stop)

tpu-resume: ## After a preemption: delete the dead VM, create, install and continue; takes the variables of all three
	@set -e; \
	nodes=$$($(TPU_VM) list --zone=$(ZONE) --format='value(name.basename(),state)'); \
	state=$$(echo "$$nodes" | awk '$$1 == "$(TPU)" {print $$2}'); \
	case $$state in \
	  PREEMPTED | TERMINATED) $(DELETE); $(CREATE) ;; \
	  '') $(CREATE) ;; \
	  READY) states=$$($(call on_all,if [ -d tpuml-job ]; then sh tpuml/experiments/tpu_worker.sh status; fi)); \
	    if echo "$$states" | grep '^[^ ]*: running;'; then exit; fi ;; \
	  *) echo "$(TPU) is $$state; try again later, or after \`make tpu-delete\`" >&2; exit 1 ;; \
	esac; \
	$(INSTALL) && $(TRAIN)

tpu-fetch: $(if $(filter tpu-train tpu-resume,$(MAKECMDGOALS)),tpu-wait) ## Copy the run to out/; named after tpu-train, it waits
	mkdir -p out/$(TASK) && gcloud storage cp --recursive $(FOLDER)/$(NAME) out/$(TASK)

tpu-corpus: ## On a TPU of one host: time the programs, train a ranker on them, and copy it to out/
	$(call job,start $(LAUNCH) make rank-weights)
	@$(WAIT)
	mkdir -p out && $(TPU_VM) scp $(TPU):tpuml/out/programs/all/run/model.safetensors out/tpu-ranker.safetensors --zone=$(ZONE)

tpu-delete: ## Delete the TPU VM
	$(DELETE)
