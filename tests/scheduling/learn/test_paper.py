"""The published method, at a tiny size, learns something that holds on other problems."""

import numpy as np

from experiments.untrained import untrained
from tpuml import scheduling
from tpuml.core.settings import override
from tpuml.core.store.shards import Shards
from tpuml.scheduling.learn.training import SchedulingObjective

TINY = {
    "steps": 150,
    "learning_rate": 3e-3,
    "samples": 64,
    "network": {"layers": 1, "width": 16, "heads": 1, "head_size": 4},
}


def test_the_preset_beats_its_untrained_self_on_unseen_shops(tmp_path):
    shops = list(scheduling.generate("jobshop", 48, count=60))
    for shop in shops[:30]:
        scheduling.write(shop, tmp_path / "shops" / f"{shop.name}.json")
    shards = scheduling.prepare(tmp_path / "shops", tmp_path / "shards")
    settings = override(scheduling.PRESETS["paper"], TINY)
    assert (settings.loss, settings.norm_penalty, settings.network.standardise_logits) == ("reinforce", 0.001, False)

    def mean_makespan(model):
        return np.mean([scheduling.solve(shop, model=model, samples=1, refine=False).makespan for shop in shops[30:]])

    before = mean_makespan(untrained(SchedulingObjective(Shards(shards), settings)))
    after = mean_makespan(scheduling.train(shards, tmp_path / "run", settings))
    assert after < 0.96 * before
