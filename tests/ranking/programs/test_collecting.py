import contextlib

import numpy as np
import pytest

from tests.ranking.programs.functions import layer, normal
from tpuml import ranking
from tpuml.ranking.programs import agreement, collecting, timing


def test_an_interrupted_collection_continues_and_drops_wrong_outputs(tmp_path, monkeypatch):
    measure, sizes, arguments = timing.Timer.measure, [], (normal(8, 9), normal(9, 10))

    def interrupted(timer, configs):
        sizes.append(len(configs))
        if len(sizes) == 2:
            raise KeyboardInterrupt
        monkeypatch.setattr(agreement, "agrees", lambda *_: len(sizes) != 4)
        return measure(timer, configs)

    monkeypatch.setattr(collecting, "AT_ONCE", 3)
    monkeypatch.setattr(timing.Timer, "measure", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ranking.collect(layer, *arguments, configs=8, out=tmp_path / "g.npz")
    assert not (tmp_path / "g.npz").exists()
    with pytest.warns(UserWarning, match="left out 2 configs"):
        ranking.collect(layer, *arguments, configs=8, out=tmp_path / "g.npz")
    graph = ranking.read(tmp_path / "g.npz")
    assert (sizes, len(graph.configs.distinct()), graph.device) == ([3, 3, 3, 2], 6, "cpu")
    assert [path.name for path in tmp_path.iterdir()] == ["g.npz"]
    assert np.all(graph.configs.unpack()[0] == -1)


@pytest.mark.parametrize(("factor", "last", "sizes"), [(2, 0, [3, 3, 3]), (3, 0, [3, 3, 3, 3]), (2, 1, [3, 3, 3, 3])])
def test_a_collection_starts_again_if_a_constant_or_an_index_has_changed(tmp_path, monkeypatch, factor, last, sizes):
    measured = []

    def interrupted(timer, configs):
        measured.append(len(configs))
        if len(measured) == 2:
            raise KeyboardInterrupt
        return [timing.Timing(np.ones(3), 0)] * len(configs)

    def collect(factor, last):
        arguments = normal(8, 9), normal(9, 10), np.array([4, last])
        ranking.collect(lambda x, w, rows: factor * (x @ w)[rows], *arguments, configs=6, out=tmp_path / "g.npz")

    monkeypatch.setattr(collecting, "AT_ONCE", 3)
    monkeypatch.setattr(timing.Timer, "measure", interrupted)
    with pytest.raises(KeyboardInterrupt):
        collect(2, 0)
    with pytest.warns(UserWarning, match="starts again") if len(sizes) == 4 else contextlib.nullcontext():
        collect(factor, last)
    assert measured == sizes
