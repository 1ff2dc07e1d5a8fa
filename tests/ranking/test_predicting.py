import pytest

from tpuml import ranking


def test_a_ranker_warns_of_another_device(graph):
    with pytest.warns(UserWarning, match="from cpu, and may rank poorly for TPU v3"):
        ranking.predict(graph)
