from dataclasses import replace

import jax
import numpy as np
import pytest

from tpuml import placement
from tpuml.core.store.shards import Shards
from tpuml.placement.learn import records
from tpuml.placement.macros.netlist import extract
from tpuml.placement.policy import environment, features, ordering, rollout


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


def test_the_wire_mask_expert_takes_the_least_wire_in_the_order_that_its_design_asks_for(macros_only, tmp_path):
    design = replace(macros_only, order_bonus=(0.0, 1e6))
    data = Shards(placement.prepare([design], tmp_path / "s", episodes=2, expert="wire-mask"))
    gridded = features.on_grid(records.read_macros(data, data.train[0]), placement.PRESETS["paper"].network)
    assert gridded.order[1:].tolist() == sorted(gridded.order[1:], reverse=True)
    corners = records.read_episode(data, data.train[0], 1)[gridded.order] / gridded.pitch
    cells, _, seen, _ = jax.jit(rollout.replay)(features.with_steps(gridded.episode, 20), corners)
    wire = np.where(jax.vmap(environment.allowed)(seen), seen.wire, np.inf)
    assert wire[np.arange(20), *cells.T] == pytest.approx(wire.min(axis=(1, 2)))
