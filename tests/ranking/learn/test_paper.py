"""The winners' networks, at a tiny size, learn something that holds on other graphs."""

import numpy as np
import pytest

from experiments.untrained import untrained
from tpuml import ranking
from tpuml.core.settings import override
from tpuml.core.store.shards import Shards
from tpuml.ranking import scoring
from tpuml.ranking.learn.objective import RankingObjective

TINY = {"steps": 300, "configs": 32, "learning_rate": 0.01, "network": {"width": 32, "blocks": 1}}


@pytest.mark.parametrize(("family", "collection"), [("layout", "layout:xla:default"), ("tile", "tile:xla")])
def test_the_preset_beats_its_untrained_self_on_unseen_graphs(tmp_path, family, collection):
    graphs = list(ranking.generate(family, size=12, count=48, configs=64))
    for graph in graphs[:40]:
        ranking.write(graph, tmp_path / "graphs" / f"{graph.name}.npz")
    shards = ranking.prepare(tmp_path / "graphs", tmp_path / "shards", collection=collection)
    settings = override(ranking.presets_for(shards)["paper"], TINY)
    assert settings.network.cross_config
    assert settings.network.channel_attention

    def mean_tau(model):
        return np.mean([scoring.tau(ranking.predict(own, model).scores, scoring.runtimes(own)) for own in graphs[40:]])

    before = mean_tau(untrained(RankingObjective(Shards(shards), settings)))
    after = mean_tau(ranking.train(shards, tmp_path / "run", settings))
    assert after > max(0, before) + 0.1
