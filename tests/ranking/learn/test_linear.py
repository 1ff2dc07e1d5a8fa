"""How far a ranker leaves the regression inside it."""

from dataclasses import replace

import numpy as np
import pytest

from tpuml import ranking
from tpuml.core.settings import override
from tpuml.ranking.model import inference, pruning, trained

BRIEF = override(ranking.PRESETS["default"], {"steps": 1, "network": {"width": 16}})


@pytest.fixture(scope="module")
def graphs():
    return list(ranking.generate(size=12, count=13, configs=200))


def fitted(folder, train, valid=(), settings=BRIEF, **options):
    for split, own in (("train", train), ("valid", valid)):
        for graph in own:
            ranking.write(graph, folder / "graphs" / split / f"{graph.name}.npz")
    return ranking.train(ranking.prepare(folder / "graphs", folder / "shards"), folder / "run", settings, **options)


def test_with_few_graphs_a_new_one_gets_the_regression_and_a_known_one_the_network(graphs, tmp_path):
    model = fitted(tmp_path, graphs[:2])
    known = graphs[0].with_rows(np.arange(20))
    by_network = inference.network_scores(model, pruning.prune(known), known.configs.choice)
    assert ranking.predict(known, model).scores.tolist() == by_network.tolist()
    assert np.mean([ranking.predict(own, tmp_path / "run").kendall_tau for own in graphs[2:]]) > 0.4


def test_the_trust_follows_the_graphs_or_the_first_weights(graphs, tmp_path):
    many = fitted(tmp_path / "many", graphs[:12])
    continued = fitted(tmp_path / "continued", graphs[12:], init_from=many)
    assert [trained.linear_part(own).trust for own in (many, continued)] == [1, 1]


def test_validation_overrules_the_count(graphs, tmp_path):
    """A network of one step is no good, however many graphs it has."""
    assert trained.linear_part(fitted(tmp_path, graphs[:12], graphs[12:])).trust < 1
    again = ranking.train(tmp_path / "shards", tmp_path / "run", replace(BRIEF, linear=False))
    assert trained.linear_part(again) is None
