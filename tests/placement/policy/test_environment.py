import json
from dataclasses import replace

import jax
import numpy as np
import pytest

from tpuml import placement
from tpuml.placement import orientations
from tpuml.placement.macros.netlist import extract, wirelength
from tpuml.placement.metrics.wirelength import spanning_tree_length
from tpuml.placement.policy import features, rollout, sampling
from tpuml.placement.policy.layouts import from_cells
from tpuml.placement.settings import Network


@pytest.mark.parametrize("name", ["ibm01", "ibm02", "ibm03", "ibm04"])
def test_the_environment_replays_chipformers_episodes(data, name):
    aux = data / f"placement/iccad04/{name}/{name}.aux"
    trace = json.loads(aux.with_suffix(".chipformer_trace.json").read_text())
    design = placement.read(aux, nodes=aux.with_suffix(".chipformer_nodes.txt"))
    netlist, nodes = (
        extract(design)._replace(canvas=np.full(2, float(trace["canvas"]))),
        np.flatnonzero(design.macro),
    )
    gridded, cells = features.on_grid(netlist, Network(kind="paper")), np.stack(np.divmod(trace["actions"], 84), axis=1)
    assert [design.names[node] for node in nodes[gridded.order[:256]]] == trace["order"]
    taken, rewards, seen, _ = jax.jit(rollout.replay)(features.with_steps(gridded.episode, 256), cells)
    assert np.array_equal(taken, cells)
    assert rewards.tolist() == trace["rewards"]
    for mask, key in (
        (seen.view, "view_mask_sum"),
        (seen.forbidden, "forbidden_cells"),
        (seen.wire, "wire_mask_sum_unscaled"),
    ):
        assert np.asarray(mask, float).sum(axis=(1, 2)).tolist() == trace[key]
    position, placed = design.position.copy(), nodes[gridded.order[:256]]
    position[placed] = cells * gridded.pitch
    result = placement.Placement(
        replace(design, macro=np.isin(np.arange(len(position)), placed)), position, design.orientation
    )
    assert placement.score(result).macro_hpwl == pytest.approx(trace["hpwl"], rel=1e-9)
    assert spanning_tree_length(result) == pytest.approx(trace["mst"], rel=1e-9)


@pytest.mark.parametrize("mirrors", [False, True])
def test_rewards_add_up_to_the_wirelength_on_any_canvas_whatever_the_padding(macros_only, mirrors):
    netlist = extract(replace(pinned(macros_only), core=macros_only.core * [1, 1, 2.5, 1.2], count_fixed=True))
    gridded, outcomes = features.on_grid(netlist, Network(grid=32), mirrors=mirrors), []
    padded = features.on_grid(netlist, Network(grid=32), slots=200, nets=2000, mirrors=mirrors)
    for episode in (gridded.episode, features.with_steps(padded.episode, 20)):
        outcomes.append(jax.jit(lambda own: rollout.run(own, rollout.greedy(jax.random.key(0), 0)))(episode))
    assert np.array_equal(outcomes[0].cells[:20], outcomes[1].cells)
    anchored = np.isfinite(netlist.box[:, 0])
    at_first = netlist.weight[anchored] @ (netlist.box[anchored, 2:] - netlist.box[anchored, :2]).sum(axis=1)
    layout = from_cells(netlist, gridded, next(sampling.rollouts(Network(grid=32), None, gridded, 0, range(1))))
    assert (layout.mirror < 0).any() == mirrors
    length = wirelength(netlist, layout)
    assert at_first - outcomes[0].rewards.sum() * gridded.pitch.mean() == pytest.approx(length, rel=1e-4)


def pinned(design):
    """With every pin on its node's left or right edge."""
    side = np.random.default_rng(0).choice([-0.5, 0.5], (len(design.nets.node), 1))
    return replace(design, nets=design.nets._replace(offset=side * design.size[design.nets.node] * [1, 0]))


@pytest.mark.parametrize("policy", ["greedy", "learned"])
def test_a_rollout_mirrors_macros_only_where_that_helps_and_is_allowed(macros_only, policy):
    design = pinned(macros_only)
    free = placement.solve(design, policy=policy, samples=1, refine=False)
    assert set(free.orientation[design.macro].tolist()) == {orientations.UPRIGHT, orientations.MIRROR_X}
    netlist = extract(design)
    gridded = features.on_grid(netlist._replace(may_mirror=~netlist.may_mirror), Network(), mirrors=True)
    assert not gridded.episode.steps.may_mirror.any()
