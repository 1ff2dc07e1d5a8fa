from dataclasses import replace
from functools import partial
from itertools import product

import jax
import numpy as np
import pytest

from tpuml import placement
from tpuml.core.runtime import platforms
from tpuml.placement import orientations
from tpuml.placement.cells import clustering
from tpuml.placement.macros.netlist import Layout, extract, wirelength
from tpuml.placement.policy import features, trained
from tpuml.placement.policy.planner import encoder, gates, inputs, passes, sampling
from tpuml.placement.policy.planner.forces import Spots

GRID = 12


@pytest.fixture(scope="module")
def netlist():
    """On an oblong canvas, with an obstacle, fixed pins, several pins of a macro on a net, and one of many nets."""
    random = np.random.default_rng(0)
    nodes = [placement.Node(f"m{index}", *random.uniform(8, 25, 2)) for index in range(7)]
    nodes += [placement.Node("block", 30, 20, position=(60, 40), fixed=True)]
    nodes += [placement.Node(f"pad{index}", 0, 0, position=(180 * index, 90), fixed=True) for index in range(2)]

    def pin(index):
        node = nodes[index]
        return placement.Pin(node.name, *(random.uniform(-0.5, 0.5, 2) * (node.width, node.height)))

    nets = [[pin(own) for own in (0, *random.integers(10, size=random.integers(1, 5)))] for _ in range(19)]
    nets += [[pin(own) for own in random.integers(10, size=3)] for _ in range(12)]
    macros = extract(placement.Design.from_nodes(nodes, nets, outline=(180, 120)))
    may_mirror = random.random((7, 2)) < 0.7
    return macros._replace(weight=random.uniform(1, 3, len(macros.weight)), may_mirror=may_mirror)


@pytest.fixture(scope="module")
def problem():
    model, network = trained.load()
    design = next(placement.generate("memories", 40, seed=5))
    found = sampling.problem_of(extract(design), network, model.weights["token"])
    return found, sampling.policy_for(found, network, "float32", model.weights["policy"])


def test_each_turn_takes_the_free_cell_and_the_facing_of_least_wirelength(netlist):
    board = jax.device_put(inputs.board(netlist, GRID))
    pitch, footprint = netlist.canvas / GRID, features.footprints(netlist, GRID)
    rows = len(board.size)
    only_wire = gates.Choice(certainty=0, loyalty=0, courtesy=0)
    start = Spots(np.random.default_rng(1).uniform(0, 9, (rows, 2)).astype("f"), np.ones((rows, 2), "f"))
    outlook, progress = jax.jit(passes.begin)(
        board, jax.tree.map(lambda gate: np.full(rows, gate, "f"), only_wire), start
    )
    taken = features.blocked(netlist, GRID)

    def length(spots, macro, cell, mirror):
        corner, facing = (np.array(own[:7], float) for own in spots)
        corner[macro], facing[macro] = cell, mirror
        return wirelength(netlist, Layout(corner * pitch, facing))

    assert sorted(outlook.order[:7]) == list(range(7))
    for turn, macro in enumerate(outlook.order[:7].tolist()):
        before = jax.device_get(progress.spots)
        width, height = footprint[macro]
        cells = product(range(GRID - width + 1), range(GRID - height + 1))
        free = [(x, y) for x, y in cells if not taken[x : x + width, y : y + height].any()]
        facings = list(product(*([1, -1] if may else [1] for may in netlist.may_mirror[macro])))
        progress = jax.jit(passes.go_on)(board, outlook, progress, turn, turn + 1)
        (x, y), mirror = (tuple(map(int, own[macro])) for own in progress.spots)
        assert ((x, y) in free, mirror in facings) == (True, True)
        least = min(length(before, macro, *own) for own in product(free, facings))
        assert length(before, macro, (x, y), mirror) == pytest.approx(least, rel=1e-5)
        taken[x : x + width, y : y + height] = 1


def test_the_plan_shortens_wires_and_spreads_the_macros_around_obstacles(problem):
    found, policy = problem
    side = found.macros.canvas[0]
    macros = found.macros._replace(obstacles=np.array([[0.4, 0, 0.6, 1]]) * side)
    board = inputs.board(macros, 84)
    figures = []
    for seed in range(6):
        spots, _ = sampling.plan(board, sampling.Draw(policy.mean[None], np.full(1, seed, np.uint32)))
        corner, mirror = (np.array(own[0, :40], float) for own in spots)
        cover = np.zeros((84, 84))
        for (x, y), (width, height) in zip(corner.round().astype(int), board.footprint[:40], strict=True):
            cover[x : x + width, y : y + height] += 1
        layout = Layout(corner * side / 84, mirror)
        shuffled = layout._replace(corner=np.random.default_rng(seed).permutation(layout.corner))
        lengths = [wirelength(macros, own) for own in (layout, shuffled, Layout.upright(layout.corner))]
        shares = np.divide([(cover * board.blocked).sum(), (cover > 0).sum()], cover.sum())
        figures.append([*shares, *np.divide(lengths[0], lengths[1:])])
    on_obstacle, uncovered, over_shuffled, over_upright = np.mean(figures, axis=0)
    assert on_obstacle < 0.1  # which has a fifth of the canvas, and its middle
    assert uncovered > 0.7  # in one heap it would be 0.2
    assert over_shuffled < 0.8
    assert over_upright < 0.99


def test_footprints_are_trimmed_only_where_they_would_not_fit(problem):
    macros = problem[0].macros
    tight = macros._replace(canvas=np.full(2, np.sqrt(macros.size.prod(axis=1).sum() / 0.87)))
    assert inputs.board(macros, 84).footprint[:40].tolist() == features.footprints(macros, 84).tolist()
    assert 0.7 < inputs.board(tight, 84).footprint.prod(axis=1).sum() / 84**2 <= 0.75


def test_padding_changes_no_gate(problem):
    found, policy = problem
    model, network = trained.load()
    wider = inputs.padded(found.graph, inputs.Shape(200, 3000))
    logits, _ = encoder.encoded(network, "float32", model.weights["policy"], wider, found.token)
    np.testing.assert_allclose(logits[:40], policy.mean[:40], atol=1 / 32 + 1e-4)
    assert np.ptp(policy.mean[:40], axis=0).max() > 0.1


def test_rollouts_in_batches_over_devices_are_as_good_as_single_ones(problem):
    """They need not be the same: another rounding leads a plan elsewhere."""
    found, policy = problem

    def lengths():
        rollouts = sampling.rollouts(found, partial(sampling.draw, policy, 0.2, 0), range(3, 14))
        return [wirelength(found.macros, sampling.best_layout(found, own)) for own in rollouts]

    single = lengths()
    with platforms.tracing_for("gpu"):
        batched = lengths()
    assert len(set(batched)) == len(single) == 11
    assert np.mean(batched) == pytest.approx(np.mean(single), rel=0.04)


def test_only_the_first_rollout_is_the_same_for_every_seed():
    design = next(placement.generate("memories", 40, seed=5))
    first, best = (
        {placement.solve(design, samples=samples, seed=seed, refine=False).full_hpwl for seed in range(3)}
        for samples in (1, 8)
    )
    assert len(first) == 1 < len(best)
    assert max(best) <= max(first)


def test_a_macro_faces_only_as_its_symmetry_allows():
    design = replace(next(placement.generate("memories", 40, seed=5)), macros_only=True)
    symmetry = np.tile([True, False, False], (len(design.names), 1))
    placed = placement.solve(replace(design, symmetry=symmetry), samples=1, refine=False)
    assert (orientations.signs(placed.orientation) < 0).any(axis=0).tolist() == [True, False]


def test_among_cells_macros_that_share_no_net_are_drawn_to_their_cells_pads():
    nodes = [placement.Node(f"m{side}", 20, 20) for side in range(2)]
    nodes += [placement.Node(f"p{side}", 0, 0, position=(200 * side, 100), fixed=True) for side in range(2)]
    nodes += [placement.Node(f"c{side}-{index}", 4, 4) for side in range(2) for index in range(150)]
    nets = [
        [f"c{side}-{index}", other]
        for side in range(2)
        for index in range(150)
        for other in (f"c{side}-{(index + 1) % 150}", f"m{side}" if index % 2 else f"p{1 - side}")
    ]
    design = placement.Design.from_nodes(nodes, nets, outline=(200, 200), row_height=4, site_width=1)
    assert clustering.as_macros(design, np.random.default_rng(0)).macro.sum() < 140
    placed = placement.solve(design, samples=1, refine=False)
    assert placed.position[0, 0] > 130 > 50 > placed.position[1, 0]
