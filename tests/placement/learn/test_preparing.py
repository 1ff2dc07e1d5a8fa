import numpy as np
import pytest

from tpuml import placement
from tpuml.core.store.shards import Shards
from tpuml.placement.macros.netlist import extract
from tpuml.placement.policy import ordering


def test_demonstrations_are_stored_as_positions(macros_only, tmp_path):
    netlist, done = extract(macros_only), placement.solve(macros_only, policy="greedy", samples=1, refine=False)
    placement.write(done, tmp_path / "mine.pl")
    np.savez(tmp_path / "actions.npz", actions=[[84 * 2 + 3, 0]])
    given = [tmp_path / "mine.pl", tmp_path / "actions.npz"]
    data = Shards(placement.prepare([macros_only], tmp_path / "s", episodes=2, expert="greedy", demonstrations=given))
    _, _, finished, acted = (data.read(data.train[0], record)["corner"] for record in range(1, 5))
    assert np.array_equal(finished, done.position[macros_only.macro])
    assert acted[ordering.paper_order(netlist)[0]] == pytest.approx(netlist.canvas / 84 * [2, 3])
    assert np.isnan(acted[:, 0]).sum() == 18
