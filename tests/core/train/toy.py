"""A small objective whose batches depend on a state of its own."""

import os

import jax
import jax.numpy as jnp
import numpy as np

from tpuml.core.settings import Training
from tpuml.core.store.model_file import Model
from tpuml.core.train.objective import Batch, Evaluation, Objective, Plan


class Toy(Objective):
    task, data = "toy", "none"

    def __init__(self, signal_at=(0, 0), **settings):
        defaults = {"steps": 60, "learning_rate": 0.1, "checkpoint_every": 7, "validate_every": 10}
        self.settings, self.signal_at = Training(**defaults | settings), signal_at

    def init(self, key):
        return {"kernel": jax.random.normal(key, (3,))}

    def init_state(self, weights):
        return {"drift": np.zeros(3)}

    def plan(self, step):
        return Plan(step, (), [self.shuffled(9, 5 * step + slot) for slot in range(5)])

    def load(self, plan):
        return np.sin(np.outer(plan.records, [1, 2, 3]))

    def make_batch(self, weights, state, loaded, step):
        if step == self.signal_at[0]:
            os.kill(os.getpid(), self.signal_at[1])
        drift = 0.9 * state["drift"] + 0.01 * np.asarray(weights["kernel"]) * self.random(step).random()
        return Batch((loaded + drift).astype(np.float32)), {"drift": drift}, {}

    def loss(self, weights, batch, key):
        noise = 0.01 * jax.random.normal(key, batch.weight.shape)
        return jnp.average((batch.slots @ weights["kernel"] - 1 + noise) ** 2, weights=batch.weight), {}

    def evaluate(self, weights, state):
        return Evaluation(float(abs(weights["kernel"]).sum()), {"size": float(abs(weights["kernel"]).sum())})

    def export(self, weights):
        return Model("toy", {}, weights)
