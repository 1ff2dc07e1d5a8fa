import json
import os
import signal
import threading
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.scheduling.problems import optimum, problems
from tpuml import scheduling
from tpuml.scheduling import Problem, Task
from tpuml.scheduling.policy import base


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


def test_without_time_for_the_policy_the_rule_answers(monkeypatch):
    problem = next(scheduling.generate("taillard"))
    monkeypatch.setattr(base.Policy, "outputs", lambda *_: pytest.fail("the encoder ran"))
    found = scheduling.solve(problem, time_limit=1e-6)
    assert found.policy == "critical-path"
    assert np.array_equal(found.start, scheduling.solve(problem, policy="critical-path", refine=False).start)
