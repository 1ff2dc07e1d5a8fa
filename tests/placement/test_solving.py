from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tpuml import InputError, placement
from tpuml.placement.metrics import raster
from tpuml.placement.rules import Rows


def with_block(design, low, size):
    """The design with its last pad turned into a fixed block."""
    position, sizes, blocks = design.position.copy(), design.size.copy(), design.blocks.copy()
    position[-1], sizes[-1], blocks[-1] = low, size, True
    return replace(design, position=position, size=sizes, blocks=blocks)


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
    assert placement.score(placement.solve(chip, start="anneal")).full_hpwl < 1.1 * solved["full_hpwl"]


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
