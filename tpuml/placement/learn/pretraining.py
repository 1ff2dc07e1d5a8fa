"""What every policy that is trained on shards shares: its circuits, its validation and its model file."""

from abc import abstractmethod
from dataclasses import asdict

import numpy as np

from tpuml.core import hosts
from tpuml.core.store.model_file import Model
from tpuml.core.store.shards import Shards
from tpuml.core.train.objective import Evaluation, Objective
from tpuml.core.values import Tree
from tpuml.placement.learn import imitation
from tpuml.placement.macros.netlist import Layout, Macros, wirelength
from tpuml.placement.settings import FEATURES_VERSION, TASK, Settings


class Pretraining(Objective):
    task = TASK
    features_version = FEATURES_VERSION
    settings: Settings
    token_weights: Tree

    def __init__(self, shards: Shards, settings: Settings) -> None:
        self.shards = shards
        self.settings = settings
        self.data = shards.manifest["sha256"]
        self._items = shards.train + shards.valid

    @abstractmethod
    def rolled_out(self, weights: Tree, index: int) -> tuple[Macros, Layout]:
        """A circuit, and its likeliest rollout."""

    def evaluate(self, weights: Tree, state: Tree) -> Evaluation:
        """The likeliest rollout's wirelength, as a geometric mean. With no validation data, a circuit is shown."""
        valid = range(len(self.shards.train), len(self._items))
        lengths, pictures = imitation.judge(*self.rolled_out(weights, valid[0] if valid else 0))
        if not valid:
            return Evaluation(None, lengths, pictures)
        each = hosts.each(lambda index: wirelength(*self.rolled_out(weights, index)), valid)
        cost = float(np.exp(np.mean(np.log(each + 1e-300))))
        return Evaluation(cost, {**lengths, "valid_hpwl": cost}, pictures)

    def export(self, weights: Tree) -> Model:
        return Model(TASK, asdict(self.settings), {"policy": weights, "token": self.token_weights})

    def adopt(self, model: Model) -> Tree:
        return model.weights.get("policy", {})
