"""Limits on time and on congestion. Time is that of a clock that only the tests move."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from tpuml import InputError, placement
from tpuml.core.runtime import clock, kernels
from tpuml.core.runtime.supervisor import Overdue
from tpuml.placement.cells import drafts, flow
from tpuml.placement.cells.analytical import descent
from tpuml.placement.macros import legaliser
from tpuml.placement.metrics import congestion
from tpuml.placement.policy import sampling
from tpuml.placement.policy.planner import sampling as planning
from tpuml.placement.rules import Routing, Rows
from tpuml.placement.types import Nets


@pytest.fixture
def costing(monkeypatch):
    """Makes a function take so many seconds. Every look at the clock takes a little, so that searches end.

    The costs add up, as on one core. So there is one, and how threads interleave decides nothing.
    """
    monkeypatch.setattr(kernels, "own_cores", lambda: 1)
    now = [0.0]

    def read():
        now[0] += 1e-3 * (not clock.CLOCK._pauses)  # it stands still during compilation, as the real one does
        return now[0], now[0]

    def install(owner, name, seconds):
        function = getattr(owner, name)

        def slow(*arguments):
            now[0] += seconds
            return function(*arguments)

        monkeypatch.setattr(owner, name, slow)
        return now

    monkeypatch.setattr(clock.CLOCK, "read", read)
    return install


@pytest.mark.parametrize("options", [{}, {"start": "anneal"}, {"refine": False}, {"keep_start": True}])
@pytest.mark.parametrize("only_macros", [False, True])
def test_without_time_the_cheapest_legal_answer_is_given(chip, monkeypatch, only_macros, options):
    for owner, name in ((sampling, "rollouts"), (planning, "rollouts"), (descent, "advance")):
        monkeypatch.setattr(owner, name, lambda *_: pytest.fail("there was no time for this"))
    found = placement.solve(replace(chip, macros_only=only_macros, halo=(2, 2)), time_limit=1e-6, **options)
    assert (placement.score(found).legal, found.policy) == (True, None)


@pytest.mark.parametrize(("limit", "in_time"), [(2, False), (8, True)])
def test_global_placement_keeps_pace_with_the_limit_or_gives_up(chip, costing, limit, in_time):
    cheapest = placement.score(placement.solve(chip, time_limit=1e-6)).full_hpwl
    now = costing(descent, "advance", 0.05)
    began, found = now[0], placement.solve(chip, time_limit=limit)
    assert now[0] - began < limit + 1
    assert not in_time or placement.score(found).full_hpwl < cheapest / 2


def test_a_start_that_is_overdue_does_not_take_the_other_with_it(chip, costing, monkeypatch):
    costing(drafts, "spread", 0.3)
    spread, turns, stages = drafts.spread, itertools.count(), []

    def first_is_late(draft, stage, supervisor):
        if not next(turns):
            raise Overdue
        stages.append(stage.last_weight)
        return spread(draft, stage, supervisor)

    monkeypatch.setattr(kernels, "own_cores", lambda: 2)
    monkeypatch.setattr(drafts, "spread", first_is_late)
    assert placement.solve(chip, time_limit=4).legal
    assert flow.CELLS_ALONE.last_weight in stages


@pytest.mark.parametrize(("policy", "module"), [("greedy", sampling), ("learned", planning)])
def test_a_rollout_that_would_be_late_is_dropped_for_a_quick_start(costing, monkeypatch, policy, module):
    monkeypatch.setattr(planning, "_STRETCH_CELLS", 2**18)
    design = next(placement.generate("floorplan", 200))
    cheapest = placement.score(placement.solve(design, time_limit=1e-6)).full_hpwl
    now = costing(module, "go_on", 1)
    began, found = now[0], placement.solve(design, time_limit=3, refine=False, policy=policy)
    assert (now[0] - began < 2, found.policy) == (True, None)
    assert placement.score(found).full_hpwl < 0.7 * cheapest


def test_an_unmet_limit_on_congestion_writes_the_best_and_exits_with_1(tpuml, tmp_path):
    placement.write(next(placement.generate("floorplan", 12)), aux := tmp_path / "c.aux")
    [plain] = tpuml("place", "solve", aux, "--policy", "greedy", "--json")
    flags = "--policy", "greedy", "--max-congestion", 1e-4, "--out", tmp_path / "o.pl", "--json"
    [best] = tpuml("place", "solve", aux, *flags, status=1)
    assert tpuml("place", "score", aux, tmp_path / "o.pl", "--json")[0]["congestion"] == best["congestion"]
    assert best["congestion"] <= plain["congestion"]
    with pytest.raises(InputError, match="least congestion") as caught:
        placement.solve(placement.read(aux), policy="greedy", max_congestion=1e-4)
    assert placement.score(caught.value.placement).congestion == best["congestion"]


def test_the_least_congested_round_is_kept(chip, monkeypatch):
    rudy, peaks = congestion.rudy, set()

    def noted(placed):
        estimate = rudy(placed)
        peaks.update([congestion.peak(estimate)] * placed.legal)
        return estimate

    monkeypatch.setattr(congestion, "rudy", noted)
    with pytest.raises(InputError, match="least congestion") as caught:
        placement.solve(chip, max_congestion=1e-4, refine=False)
    assert len(peaks) > 1
    assert placement.score(caught.value.placement).congestion == min(peaks)


def test_the_limit_on_congestion_holds_under_the_proxy_objective():
    """On a grid of one cell the proxy cost is wirelength, which draws the macros' wire into few bins."""
    no = np.zeros(2, bool)
    design = placement.Design(
        name="pair",
        names="ab",
        size=np.full((2, 2), 10.0),
        position=np.array([[0.0, 0], [54, 54]]),
        orientation=no.astype(np.int8),
        fixed=no,
        blocks=no,
        macro=~no,
        nets=Nets(np.array([0, 2]), np.arange(2), np.zeros((2, 2)), np.ones(1)),
        core=np.array([0, 0, 64.0, 64]),
        routing=Routing(grid=(1, 1)),
    )
    free, held = (
        placement.score(placement.solve(design, keep_start=True, objective="proxy", max_congestion=limit))
        for limit in (None, 0.15)
    )
    assert held.congestion <= 0.15 < free.congestion
    assert held.full_hpwl < 108 / 2


def test_a_design_far_from_the_origin_is_placed_as_one_near_it(chip):
    rows = Rows(chip.rows.x + 1e9, chip.rows.y + 1e9, *chip.rows[2:])
    far = replace(chip, position=chip.position + 1e9, core=chip.core + 1e9, rows=rows)
    placed = placement.solve(far, refine=False)
    assert placement.score(placed).legal
    position = placed.position.copy()
    position[np.flatnonzero(far.standard_cells)[0], 0] += 0.01
    assert not placement.score(replace(placed, position=position)).legal


def test_a_later_round_gives_up_legalising_at_the_limit(macros_only, costing, monkeypatch):
    now, inflated = costing(congestion, "inflated", 100), congestion.inflated
    rounds = []
    monkeypatch.setattr(congestion, "inflated", lambda *given: rounds.append(now[0]) or inflated(*given))
    settle, settled_late = legaliser.settle, []

    def noted(*arguments):
        corner = settle(*arguments)
        settled_late.append(bool(rounds) and not np.isnan(corner).any())
        return corner

    monkeypatch.setattr(legaliser, "settle", noted)
    monkeypatch.setattr(legaliser, "are_apart", lambda *_: False)
    with pytest.raises(InputError, match="least congestion") as caught:
        placement.solve(macros_only, max_congestion=1e-4, time_limit=2, policy="greedy", refine=False)
    assert (len(rounds), any(settled_late), placement.score(caught.value.placement).legal) == (1, False, True)
