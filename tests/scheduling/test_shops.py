"""Modes, dates, links, transfers, set-ups, breaks and the objectives."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tests.scheduling.problems import by_cp_sat, shop
from tpuml import InputError, scheduling
from tpuml.core.runtime.kernels import streams
from tpuml.core.runtime.supervisor import new_flag
from tpuml.scheduling import Link, Mode, Problem, Schedule, Task
from tpuml.scheduling.engine.instance import build
from tpuml.scheduling.formats import jobshop
from tpuml.scheduling.search import coarse, population

MILL = {"mill": 1}
LATHE = {"lathe": 1}


def pair(first=None, second=None, **keywords):
    """Two tasks of 3 and 2, on the mill and the lathe unless changed."""
    tasks = [replace(Task("a", 3, MILL), **first or {}), replace(Task("b", 2, LATHE), **second or {})]
    return Problem.from_tasks(tasks, MILL | LATHE, **keywords)


RULES = {
    "release": (pair(second={"release": 4}), 4, "release"),
    "fixed start": (pair(second={"start": 4}), 4, "fixed start"),
    "end-start": (pair(second={"after": [Link("a", lag=2)]}), 5, "link"),
    "negative lag": (pair(second={"after": [Link("a", lag=-1)]}), 2, "link"),
    "start-start": (pair(second={"after": [Link("a", "start-start", 2)]}), 2, "link"),
    "end-end": (pair(second={"after": [Link("a", "end-end", 2)]}), 3, "link"),
    "start-end": (pair(second={"after": [Link("a", "start-end", 6)]}), 4, "link"),
    "transfer": (pair(second={"after": [Link("a", data=40)]}, bandwidth={"lathe": {"mill": 10}}), 7, "link"),
    "break": (pair(breaks={"lathe": [[1, 4]]}), 4, "break"),
    "set-up": (
        pair({"family": "x"}, {"family": "y", "needs": MILL}, setups={"mill": {"x": {"y": 2}, "y": {"x": 9}}}),
        5,
        "set up",
    ),
}


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_delays_the_second_task_exactly(rule):
    problem, start, fault = RULES[rule]
    assert scheduling.solve(problem).start.tolist() == [0, start]
    [found] = scheduling.score(Schedule(problem, np.array([0.0, start - 1]))).faults
    assert fault in found


def test_a_slower_mode_is_taken_to_save_a_transfer():
    modes = {"duration": None, "needs": {}, "modes": [Mode(1, LATHE), Mode(4, MILL)]}
    for data, expected in ((10, (0, 5)), (90, (1, 7))):
        found = scheduling.solve(
            pair(second={**modes, "after": [Link("a", data=data)]}, bandwidth={"mill": {"lathe": 10}})
        )
        assert (found.mode[1], found.makespan) == expected


@pytest.mark.parametrize(("objective", "cost"), [("makespan", 5), ("tardiness", 2), ("completion", 17)])
def test_objectives(objective, cost):
    found = scheduling.solve(pair({"due": 3, "weight": 4}, {"due": 3, "needs": MILL}, objective=objective))
    assert found.cost == cost


@pytest.mark.parametrize("unit", [1, 0.1])
def test_any_mix_is_legal_and_search_never_hurts(unit):
    for seed in range(40):
        problem = shop(seed, unit=unit)
        costs = []
        for policy in ("learned", "critical-path", "shortest-first", "most-operations"):
            alone = scheduling.solve(problem, policy=policy, samples=4, refine=False)
            assert alone.legal
            costs.append(alone.cost)
        searched = scheduling.solve(problem, samples=4, time_limit=0.05)
        assert searched.legal
        assert searched.lower_bound <= searched.cost <= costs[1] + 1e-9


def test_tiny_shops_reach_the_optimum_and_the_bound_is_below_it():
    for seed in range(60):
        problem = shop(seed, most=6, transfers=False)
        best = by_cp_sat(problem)
        found = scheduling.solve(problem)
        assert best.legal
        assert found.lower_bound <= best.cost == found.cost


def test_a_problem_and_its_schedule_survive_their_files(tmp_path):
    for seed in range(25):
        schedule = scheduling.solve(shop(seed), policy="critical-path", refine=False)
        scheduling.write(schedule.problem, tmp_path / "problem.json")
        problem = scheduling.read(tmp_path / "problem.json")
        assert (problem.tasks(), problem.keywords()) == (schedule.problem.tasks(), schedule.problem.keywords())
        for name in ("plan.json", "plan.csv"):
            scheduling.write(schedule, tmp_path / name)
            verdict = scheduling.score(scheduling.read_schedule(problem, tmp_path / name))
            assert (verdict.legal, verdict.cost) == (True, schedule.cost)


def test_an_idle_crane_changes_nothing():
    problem = next(scheduling.generate("jobshop", 64))
    first, *rest = problem.tasks()
    resources = dict.fromkeys([*problem.resources, "crane"], 1)
    with_crane = Problem.from_tasks([first.also_needing({"crane": 1}), *rest], resources)
    found = [scheduling.solve(own, policy="critical-path") for own in (problem, with_crane)]
    assert np.array_equal(found[0].start, found[1].start)


@pytest.mark.parametrize("family", ["flexible", "hybrid", "open", "unlike", "plant"])
def test_search_improves_on_the_rule_and_repeats(family):
    problem = next(scheduling.generate(family, 45, seed=4))
    rule = scheduling.solve(problem, policy="critical-path", refine=False)
    found, again = (scheduling.solve(problem, policy="critical-path") for _ in range(2))
    assert found.cost < rule.cost
    assert np.array_equal(found.start, again.start)


def test_an_open_shop_gains_from_leaving_its_short_tasks_out_at_first():
    random = np.random.default_rng(0)
    times = 1 + sum(length * random.permutation(np.eye(9)) for length in (500, 300, 150))
    times = np.round(times * random.uniform(0.7, 1.3, times.shape))
    instance = build(Problem.from_tasks(*jobshop.open_shop(times.tolist())))
    [method] = [own for own in population.methods_for(instance) if isinstance(own, coarse.CoarseToFine)]

    def mean(walker):
        walks = ((random.permutation(81), instance.usual, stream, 500, 0.0, new_flag()) for stream in streams(30, 0))
        return np.mean([instance.cost(walker.improve(*walk))[0] for walk in walks])

    assert mean(method) < 0.97 * mean(method.fine)


def test_a_flow_shop_of_two_machines_matches_johnsons_rule():
    times = np.random.default_rng(0).integers(1, 99, (40, 2)).tolist()
    tasks = [Task(f"a{job}", first, MILL, release=1) for job, (first, _) in enumerate(times)]
    tasks += [Task(f"b{job}", second, LATHE, [f"a{job}"]) for job, (_, second) in enumerate(times)]
    milled = 1
    turned = 0
    for first, second in sorted(times, key=lambda own: (0, own[0]) if own[0] < own[1] else (1, -own[1])):
        milled += first
        turned = max(turned, milled) + second
    assert scheduling.solve(Problem.from_tasks(tasks, MILL | LATHE), policy="critical-path").makespan == turned


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"start": 0}, {"start": 1, "needs": MILL}, "'mill' is over capacity when 'b'"),
        ({"start": 0}, {"start": 1, "after": ["a"]}, "predecessor has ended: 'b'"),
        ({}, {"start": 5, "after": ["a"]}, "'b' has a fixed start, but comes after 'a'"),
        ({"start": 1, "release": 2}, {}, "release: 'a'"),
        ({"after": [Link("b", "start-start", -9)]}, {"after": ["a"]}, "cycle"),
    ],
)
def test_impossible_plans_are_refused_by_name(first, second, message):
    with pytest.raises(InputError, match=message):
        scheduling.solve(pair(first, second))


def test_a_family_in_another_spelling_does_not_lose_its_set_ups():
    with pytest.raises(InputError, match="'steel', and tasks 'Steel '"):
        pair({"family": "Steel "}, {"family": "brass"}, setups={"mill": {"steel": {"brass": 2}}})


@pytest.mark.parametrize(
    ("key", "named"),
    [("deadline", "hard deadlines"), ("no_wait", "no-wait"), ("blocking", "blocking"), ("consumes", "consumable")],
)
def test_what_is_not_modelled_is_refused_by_name(write, key, named):
    with pytest.raises(InputError, match=f"`{key}`.*does not model {named}"):
        scheduling.read(write("a.json", json.dumps({"tasks": [{"id": "a", "duration": 1, key: 1}]})))
