import numpy as np

from tpuml import ranking


def test_both_kinds_of_file_round_trip(graph, tile, tmp_path):
    for made in (graph, tile):
        ranking.write(made, tmp_path / "g.npz")
        again, plain = ranking.read(tmp_path / "g.npz"), np.load(tmp_path / "g.npz")
        assert np.array_equal(again.configs.unpack(), made.configs.unpack())
        assert np.array_equal(again.runtime, made.runtime)
        assert again.is_tile == made.is_tile == ("config_feat" in plain)
