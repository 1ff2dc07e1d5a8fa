import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tpuml import placement
from tpuml.core.runtime import kernels
from tpuml.core.runtime.supervisor import Supervisor
from tpuml.placement.macros import annealing, moves
from tpuml.placement.macros.board import depths, new_board
from tpuml.placement.macros.netlist import Layout, extract, to_layout, to_placement
from tpuml.placement.types import Nets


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


def test_with_few_moves_a_planned_start_ends_shorter_for_being_heated_less(monkeypatch):
    monkeypatch.setattr(annealing, "default_moves", lambda macros: 1000 * len(macros.size))
    ratios = []
    for design in placement.generate("memories", 120, count=10, seed=3):
        start = to_layout(placement.solve(design, samples=1, refine=False))
        netlist = extract(design)
        hot = annealing.refine(netlist, [start], 0, Supervisor())
        ratios.append(
            placement.solve(design, samples=1).full_hpwl / placement.score(to_placement(design, hot)).full_hpwl
        )
    assert np.mean(ratios) < 0.995
