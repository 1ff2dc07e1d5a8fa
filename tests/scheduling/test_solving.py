import csv
import itertools
import json
import math
import os
import signal
import threading
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tpuml import scheduling
from tpuml.scheduling import Problem, Schedule, Task
from tpuml.scheduling.formats import jobshop


@st.composite
def problems(draw, most=14, durations=(0, 0.1, 0.3, 1, 2, 5, 7.25)):
    unary = draw(st.booleans())
    resources = {name: 1 if unary else draw(st.sampled_from([1, 2, 3.5])) for name in "abc"}
    tasks = []
    for index in range(draw(st.integers(0, most))):
        names = draw(st.sets(st.sampled_from("abc"), max_size=1 if unary else 3))
        needs = {name: 1 if unary else draw(st.sampled_from([0.5, 1, resources[name]])) for name in sorted(names)}
        after = sorted(draw(st.sets(st.integers(0, index - 1), max_size=2))) if index else []
        tasks.append(Task(str(index), draw(st.sampled_from(durations)), needs, list(map(str, after))))
    return Problem.from_tasks(draw(st.permutations(tasks)), resources)


def optimum(problem):
    """Every order of the tasks, each put at its earliest whole time."""
    tasks, capacity, best = problem.tasks(), dict(zip(problem.resources, problem.capacity, strict=True)), math.inf
    for order in itertools.permutations(tasks):
        end, used = {}, {name: np.zeros(40) for name in capacity}
        for task in order:
            if not set(task.after) <= set(end):
                break
            start, length = max((end[name] for name in task.after), default=0), int(task.duration)
            while any(np.any(used[r][start : start + length] + n > capacity[r]) for r, n in task.needs.items()):
                start += 1
            for name, need in task.needs.items():
                used[name][start : start + length] += need
            end[task.id] = start + length
        else:
            best = min(best, max(end.values(), default=0))
    return best


@given(problems(), st.sampled_from(["learned", "critical-path", "shortest-first", "most-operations"]))
def test_every_answer_is_legal_and_search_never_hurts(problem, policy):
    plain, refined = (scheduling.solve(problem, policy=policy, samples=4, refine=refine) for refine in (False, True))
    assert scheduling.score(plain).legal
    assert scheduling.score(refined).legal
    assert refined.lower_bound <= refined.makespan <= plain.makespan


@given(problems(most=5, durations=(0, 1, 2, 5)))
def test_tiny_problems_match_brute_force(problem):
    schedule = scheduling.solve(problem)
    assert schedule.lower_bound <= optimum(problem) == schedule.makespan


def test_an_operation_of_length_zero_does_not_wait_for_its_machine():
    problem = jobshop.from_routes([[0], [1, 0, 1]], [[10], [2, 0, 4]], 2)
    assert scheduling.solve(problem, policy="critical-path", refine=False).start.tolist() == [0, 0, 2, 2]


@pytest.mark.parametrize(
    ("start", "fault"),
    [
        ([0, 2, 5], None),
        ([0, 1, 5], "before a predecessor"),
        ([0, 2, 4], "over capacity"),
        ([-1, 2, 5], "before time 0"),
        ([0, 2, np.nan], "no start"),
    ],
)
def test_the_checker_finds_each_fault(start, fault):
    problem = Problem.from_tasks([Task("a", 2), Task("b", 3, {"r": 2}, ["a"]), Task("c", 1, {"r": 1})], {"r": 2})
    faults = scheduling.score(Schedule(problem, np.array(start, float))).faults
    assert len(faults) == bool(fault)
    assert all(fault in text for text in faults)


def test_each_stage_improves_on_the_last_and_repeats():
    problem = next(scheduling.generate("taillard"))
    ways = {"policy": "critical-path", "refine": False}, {"samples": 1, "refine": False}, {"refine": False}, {}
    rule, likeliest, sampled, searched = (scheduling.solve(problem, **way) for way in ways)
    assert rule.makespan > likeliest.makespan > sampled.makespan > searched.makespan
    assert 1231 <= searched.makespan < 1260
    assert np.array_equal(searched.start, scheduling.solve(problem).start)


def test_the_unit_of_time_does_not_matter():
    problem = next(scheduling.generate("staged", 50))
    small = replace(problem, duration=problem.duration / 1024)
    assert (
        scheduling.solve(small, samples=8, refine=False).makespan * 1024
        == scheduling.solve(problem, samples=8, refine=False).makespan
    )


def test_ctrl_c_returns_the_best_so_far():
    problem = next(scheduling.generate("taillard"))
    scheduling.solve(problem, policy="critical-path", time_limit=0.05)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    schedule = scheduling.solve(problem, policy="critical-path", time_limit=60)
    assert schedule.interrupted
    assert scheduling.score(schedule).legal


def test_solve_and_score_commands(tpuml, tmp_path, write):
    tpuml("schedule", "generate", "--family", "workflow", "--size", 20, "--count", 2, "--out", tmp_path / "in")
    solved = tpuml("schedule", "solve", tmp_path / "in", "--out", tmp_path / "out", "--samples", 3, "--json")
    assert [(line["policy"], line["samples"]) for line in solved] == [("learned", 3)] * 2
    problem, answer = (tmp_path / folder / "workflow-00000.json" for folder in ("in", "out"))
    [scored] = tpuml("schedule", "score", problem, answer, "--plot", tmp_path / "p.png", "--json")
    assert scored["makespan"] == solved[0]["makespan"]
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    wrong = write("wrong.json", json.dumps({**json.loads(answer.read_text()), "makespan": 1}))
    assert not tpuml("schedule", "score", problem, wrong, "--json", status=1)[0]["optimal"]
    assert "also an input" in tpuml("schedule", "solve", tmp_path / "in", "--out", tmp_path / "in", status=2)


def test_the_rules_reproduce_the_tpch_baselines(data):
    for row in csv.DictReader((data / "scheduling/tpch/baselines.csv").read_text().splitlines()):
        paths = sorted(
            (data / "scheduling/tpch/test" / row["set"]).iterdir(), key=lambda path: (len(path.name), path.name)
        )
        problem = scheduling.read(paths[int(row["index"])])
        for rule, column in (
            ("critical-path", "critical_path"),
            ("shortest-first", "shortest_first"),
            ("most-operations", "mopnr"),
        ):
            assert scheduling.solve(problem, policy=rule, refine=False).makespan == pytest.approx(
                float(row[column]), abs=1e-3
            )


def test_bounds_never_pass_a_known_schedule(data):
    for row in csv.DictReader((data / "scheduling/jobshop/bounds.csv").read_text().splitlines()):
        problem = scheduling.read(data / f"scheduling/jobshop/instances/{row['name']}.txt")
        assert (
            0 < scheduling.solve(problem, policy="critical-path", refine=False).lower_bound <= float(row["upper_bound"])
        )


@given(problems(most=6), st.sampled_from([1e-6, 3, 1e6]))
def test_names_order_and_units_do_not_change_the_answer(problem, unit):
    tasks = [
        Task(
            f"={t.id}", t.duration * unit, {r.upper(): n * unit for r, n in t.needs.items()}, [f"={a}" for a in t.after]
        )
        for t in reversed(problem.tasks())
    ]
    other = Problem.from_tasks(
        tasks, {r.upper(): n * unit for r, n in zip(problem.resources, problem.capacity, strict=True)}
    )
    assert scheduling.solve(other).makespan / unit == pytest.approx(scheduling.solve(problem).makespan)
