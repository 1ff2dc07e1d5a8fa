import itertools
from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tpuml import InputError, placement
from tpuml.core.runtime import kernels
from tpuml.core.runtime.supervisor import Supervisor
from tpuml.placement.cells import flow, rows
from tpuml.placement.cells.analytical import descent, forces, system
from tpuml.placement.macros import moves
from tpuml.placement.macros.board import depths, new_board
from tpuml.placement.macros.legaliser import legalise
from tpuml.placement.macros.netlist import Layout, extract, to_placement
from tpuml.placement.metrics import congestion, raster
from tpuml.placement.types import Nets, Rows


def with_block(design, low, size):
    """The design with its last pad turned into a fixed block."""
    position, sizes, blocks = design.position.copy(), design.size.copy(), design.blocks.copy()
    position[-1], sizes[-1], blocks[-1] = low, size, True
    return replace(design, position=position, size=sizes, blocks=blocks)


def overlaps(low, high):
    return np.triu(np.all((low[:, None] < high - 1e-9) & (low < high[:, None] - 1e-9), axis=2), 1)


@given(st.integers(0, 10**6), st.integers(1, 40), st.floats(0.1, 0.6))
def test_the_legaliser_separates_any_heap_and_then_leaves_it(seed, count, fill):
    random, canvas, block = np.random.default_rng(seed), np.array([100.0, 60]), np.array([[40.0, 0, 50, 15]])
    size = random.uniform(1, 4, (count, 2))
    size = np.minimum(size * np.sqrt(fill * 6000 / size.prod(axis=1).sum()), 20)
    corner = legalise(size, canvas, block, random.normal(30, 30 * random.random(), (count, 2)))
    assert not overlaps(np.concatenate([corner, block[:, :2]]), np.concatenate([corner + size, block[:, 2:]])).any()
    assert np.all((corner >= -1e-9) & (corner + size <= canvas + 1e-9))
    np.testing.assert_allclose(legalise(size, canvas, block, corner), corner, atol=1e-9)


@given(st.integers(0, 10**6))
def test_the_checker_sees_overlap_exactly_when_there_is_some(macros_only, seed):
    design = replace(macros_only, size=macros_only.size / 2)
    position = np.where(
        design.macro[:, None], np.random.default_rng(seed).random(design.size.shape) * design.core[2:], design.position
    )
    found = any(
        "overlapping" in fault
        for fault in placement.score(placement.Placement(design, position, design.orientation)).faults
    )
    assert found == overlaps(position[design.macro], (position + design.size)[design.macro]).any()


def test_the_annealers_books_match_a_recount(macros_only):
    netlist = extract(replace(macros_only, count_fixed=True))
    board = new_board(netlist, Layout.upright(np.zeros_like(netlist.size)), np.full(20, 0.1))
    moves.sweep(netlist, board, np.arange(20), 20_000, 100.0, True, kernels.streams(1, 0)[0])
    result = to_placement(replace(macros_only, count_fixed=True), Layout(board.centre - board.half, board.mirror))
    assert board.length @ netlist.weight == pytest.approx(placement.score(result).macro_hpwl)
    assert (board.mirror < 0).any()
    depth = (board.half[:, None] + board.half - abs(board.centre[:, None] - board.centre)).min(axis=2).clip(0)
    assert depths(board).sum() > 0
    np.testing.assert_allclose(depths(board), depth.sum(axis=1) - depth.diagonal(), atol=1e-9)


def test_macros_avoid_blocks_and_halos_and_annealing_helps(macros_only):
    design = with_block(
        replace(macros_only, halo=(3, 5), core=macros_only.core * [1, 1, 1.6, 1]), (150, 100), (120, 90)
    )
    ways = {"policy": "greedy", "refine": False}, {"refine": False}, {}
    greedy, learned, annealed = (placement.score(placement.solve(design, **way)) for way in ways)
    assert greedy.legal
    assert annealed.macro_hpwl < min(learned.macro_hpwl, greedy.macro_hpwl)


def test_neither_the_unit_nor_the_start_matters(macros_only):
    nets = macros_only.nets._replace(offset=macros_only.nets.offset / 1024)
    position = np.where(macros_only.macro[:, None], 0.01, macros_only.position / 1024)
    small = replace(
        macros_only, size=macros_only.size / 1024, position=position, core=macros_only.core / 1024, nets=nets, rows=None
    )
    lengths = [
        placement.score(placement.solve(design, samples=1, refine=False)).macro_hpwl for design in (macros_only, small)
    ]
    assert lengths[1] * 1024 == pytest.approx(lengths[0])


def test_a_rollout_that_runs_out_of_cells_is_repaired(macros_only):
    size = np.where(
        macros_only.macro[:, None], [20.0, 25], macros_only.size
    )  # an exact fit, which no grid of 84 allows
    design = replace(macros_only, size=size, core=np.array([0, 0, 100.0, 100]))
    assert placement.score(placement.solve(design, samples=1, refine=False)).legal


def test_what_cannot_fit_is_explained_and_nothing_is_written(tpuml, chip, tmp_path):
    placement.write(chip, tmp_path / "c.aux")
    tight = np.sqrt(0.97 * chip.size[~chip.fixed].prod(axis=1).sum())
    for outline, cause in (((20, 20), "and the core 20 x 20"), ((tight, tight), "larger --outline")):
        assert cause in tpuml(
            "place", "solve", tmp_path / "c.aux", "--outline", *outline, "--out", tmp_path / "o.pl", status=2
        )
    assert not (tmp_path / "o.pl").exists()
    assert "also an input" in tpuml("place", "solve", tmp_path / "c.aux", "--out", tmp_path / "c.pl", status=2)


def test_coverage_and_rudy_by_hand(chip):
    covered = raster.coverage(np.array([[0.5, 1.0]]), np.array([[2.25, 1.5]]), (3, 2))
    np.testing.assert_allclose(covered, [[0, 0.25], [0, 0.5], [0, 0.125]], atol=1e-12)
    design = replace(
        chip,
        core=np.array([0, 0, 64.0, 64]),
        size=0 * chip.size,
        nets=Nets(np.array([0, 2]), np.array([0, 1]), np.array([[0, 0], [4.0, 8]]), np.ones(1)),
    )
    estimate = congestion.rudy(placement.Placement.given(design))
    assert (estimate[:4, :8].min(), estimate.sum()) == pytest.approx((12 / 32, 12))


def test_forces_match_autodiff_and_the_step_lowers_for_tpu(chip):
    charges = jax.device_put(system.build(chip)[0])
    position = (np.random.default_rng(0).random(charges.half.shape) * 8 + 4).astype(np.float32)

    def smooth_length(position):
        pins = jax.numpy.concatenate([position, -position], axis=1)[charges.pin_node] + charges.pin_offset
        odds = jax.numpy.exp(pins / 4)
        sums = (jax.ops.segment_sum(x, charges.pin_net, len(charges.net_weight)) for x in (odds * pins, odds))
        return (next(sums) / next(sums)).sum()

    np.testing.assert_allclose(
        jax.jit(forces.wirelength)(charges, position, 4.0)[1], jax.jit(jax.grad(smooth_length))(position), atol=1e-3
    )
    overflow, push = jax.jit(forces.density)(charges, position)
    assert overflow > 0.5
    assert np.all(push[:-1].sum(axis=0) < 0)  # a heap in the lower left is pushed up and right
    arguments = charges, np.ones((len(position), 1), np.float32), np.float32(1), descent.initial_state(position, 1)
    assert "f64" not in jax.export.export(descent.burst.jitted, platforms=["tpu"])(*arguments).mlir_module()


@given(st.integers(0, 10**6), st.floats(0.01, 1))
def test_cells_of_any_height_are_legalised_on_split_rows(chip, seed, spread):
    random, whole = np.random.default_rng(seed), Rows.filling(chip.core * 1.5, 16, 1)
    half = whole.sites // 2
    split = Rows(
        *map(np.concatenate, zip(whole._replace(sites=half - 9), whole._replace(x=half + 0.0, sites=half), strict=True))
    )
    size = np.where(chip.macro[:, None], [7, 32], chip.size)
    design = replace(chip, size=size, macro=np.zeros_like(chip.macro), rows=split, core=split.box)
    position = np.where(design.fixed[:, None], design.position, random.random(size.shape) * spread * split.box[2:])
    assert placement.score(rows.legalise(placement.Placement(design, position, design.orientation))).faults == []


def test_the_whole_flow_and_keeping_a_start(tpuml, chip, tmp_path):
    placement.write(chip, aux := tmp_path / "c.aux")
    [rough] = tpuml("place", "solve", aux, "--no-refine", "--json")
    [solved] = tpuml("place", "solve", aux, "--out", tmp_path / "o.pl.gz", "--plot", tmp_path / "a.png", "--json")
    [scored] = tpuml("place", "score", aux, tmp_path / "o.pl.gz", "--masks", 5, "--plot", tmp_path / "b.png", "--json")
    assert (rough["policy"], solved["policy"]) == ("learned", None)
    assert scored["full_hpwl"] == solved["full_hpwl"] < rough["full_hpwl"]
    assert all((tmp_path / name).exists() for name in ("a.png", "b.png"))
    start = placement.read_placement(chip, tmp_path / "o.pl.gz")
    again = placement.solve(
        replace(chip, position=start.position, orientation=start.orientation), keep_start=True, seed=1
    )
    assert placement.score(again).full_hpwl <= solved["full_hpwl"]
    assert placement.score(placement.solve(chip, start="anneal")).full_hpwl < rough["full_hpwl"]


def test_density_and_congestion_limits_spread_the_cells(chip):
    roomy = Rows.filling(chip.core * 1.5, 16, 1)
    design = with_block(
        replace(chip, macro=np.zeros_like(chip.macro), size=np.minimum(chip.size, 16), rows=roomy, core=roomy.box),
        (60, 60),
        (50, 40),
    )

    def fullest(result):
        low, size = (x[design.movable] / 128 for x in (result.position, result.size))
        return raster.coverage(low, low + size, (8, 8)).max()

    dense, sparse = (placement.solve(replace(design, density=density)) for density in (1, 0.4))
    assert fullest(sparse) < 0.55 < fullest(dense)
    limit = 0.9 * placement.score(dense).congestion
    assert placement.score(placement.solve(design, max_congestion=limit)).congestion <= limit
    with pytest.raises(InputError, match="least congestion reached"):
        placement.solve(design, max_congestion=limit / 100)


def test_small_macros_give_way_to_large_ones_in_a_row_that_is_too_long():
    size = np.array([[40.0, 40], [45, 45], [6, 6], [6, 6], [6, 6]])
    wanted = np.array([[0.0, 0], [39, 0], [83, 0], [88, 0], [94, 0]])
    corner = legalise(size, np.array([100.0, 100]), np.zeros((0, 4)), wanted)
    assert not overlaps(corner, corner + size).any()
    assert abs(corner - wanted)[:2].max() <= 1


def test_momentum_is_dropped_when_a_step_goes_uphill(chip):
    charges = jax.device_put(system.build(chip)[0])
    position = np.random.default_rng(0).random(charges.half.shape) * 8 + 12
    free, step = np.ones((len(position), 1), np.float32), jax.jit(descent.step)
    moving = descent.initial_state(position, 1e-4)._replace(momentum=np.float32(1000))
    downhill = step(charges, free, np.float32(1), moving).solution - moving.reference
    coasting, overshot = (
        step(charges, free, np.float32(1), moving._replace(solution=moving.reference + ahead * downhill))
        for ahead in (-1, 5)
    )
    assert abs(coasting.reference - coasting.solution).max() > abs(downhill).max()
    np.testing.assert_array_equal(overshot.reference, overshot.solution)


def test_the_shortest_of_several_starts_is_kept(chip):
    def length(starts):
        placer = descent.GlobalPlacer(chip, 0, Supervisor())
        placer.spread_from_nothing(flow.FROM_NOTHING, starts)
        return placement.Placement(chip, placer.corners, chip.orientation).full_hpwl

    assert length(6) < length(1)


@settings(max_examples=6)
@given(st.integers(0, 10**6), st.sampled_from([0, 3]), st.sampled_from([1e-3, 1, 1e3]))
def test_random_floorplans_are_legal_whatever_their_names_and_unit(seed, halo, unit):
    design = replace(next(placement.generate("floorplan", 9, seed=seed)), halo=(halo, halo), rows=None)
    scaled = {name: np.multiply(getattr(design, name), unit) for name in ("size", "position", "core", "halo")}
    other = replace(
        design, **scaled, names=design.names[::-1], nets=design.nets._replace(offset=design.nets.offset * unit)
    )
    first, second = (placement.score(placement.solve(own, policy="greedy")) for own in (design, other))
    assert first.faults == second.faults == []
    assert second.full_hpwl / unit == pytest.approx(first.full_hpwl, rel=0.03)


@settings(max_examples=6)
@given(st.integers(0, 10**6))
def test_macros_that_fill_a_strip_match_brute_force(seed):
    random, count = np.random.default_rng(seed), 5
    width, pairs = random.integers(1, 5, count).astype(float), np.array(list(itertools.combinations(range(count), 2)))
    nets = Nets(2 * np.arange(len(pairs) + 1), pairs.ravel(), np.zeros((pairs.size, 2)), random.random(len(pairs)) ** 3)
    none, size = np.zeros(count, bool), np.column_stack([width, np.full(count, 4)])
    design = placement.Design(
        "strip",
        "abcde",
        size,
        size * np.nan,
        none.astype(np.int8),
        none,
        none,
        ~none,
        nets,
        np.array([0, 0, width.sum(), 4]),
    )

    def length(order):
        centre = (np.cumsum(width[order]) - width[order] / 2)[np.argsort(order)]
        return nets.weight @ abs(np.diff(centre[pairs])[:, 0])

    best = min(length(np.array(order)) for order in itertools.permutations(range(count)))
    assert placement.score(placement.solve(design, policy="greedy")).full_hpwl == pytest.approx(best)
