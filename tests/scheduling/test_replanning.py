import json

import numpy as np
import pytest

from tests.scheduling.problems import shop
from tpuml import InputError, scheduling
from tpuml.scheduling import Problem, Schedule, Task


def test_the_result_is_never_worse_than_its_start():
    problem = next(scheduling.generate("flexible", 60))
    good = scheduling.solve(problem, policy="critical-path")
    rule = {"policy": "critical-path", "refine": False}
    assert scheduling.solve(problem, start_from=good, **rule).cost <= good.cost < scheduling.solve(problem, **rule).cost


def test_what_has_started_stays_and_nothing_else_starts_earlier():
    for seed in range(40):
        problem = shop(seed)
        earlier = scheduling.solve(problem, policy="shortest-first", refine=False)
        now = earlier.makespan // 3
        found = scheduling.solve(problem, policy="critical-path", time_limit=0.02, start_from=earlier, now=now)
        started = earlier.start < now
        assert found.legal
        assert found.lower_bound <= found.cost <= earlier.cost
        assert np.array_equal(found.start[started], earlier.start[started])
        assert np.array_equal(found.mode[started], earlier.mode[started])
        assert np.all(found.start[~started] >= now)


def saws(*tasks):
    return Problem.from_tasks([Task(name, duration, {"saw": 1}) for name, duration in tasks], {"saw": 1})


def test_a_new_task_joins_and_a_cancelled_one_is_reported(tpuml, tmp_path, write):
    entries = [{"id": name, "start": start} for name, start in (("a", 0), ("gone", 3), ("b", 20))]
    plan = write("plan.json", json.dumps({"tasks": entries}))
    scheduling.write(saws(("new", 2), ("a", 3), ("b", 4)), path := tmp_path / "today.json")
    assert "'gone'" in tpuml("schedule", "solve", path, "--start-from", plan, "--now", 1, "--out", plan)
    found = scheduling.read_schedule(scheduling.read(path), plan)
    assert (found.legal, found.start[1], found.makespan) == (True, 0, 9)


def test_a_free_machine_is_not_used_in_the_past():
    problem = saws(("a", 3))
    assert scheduling.solve(problem, start_from=Schedule(problem, np.array([9.0])), now=4).start.tolist() == [4]


def test_an_illegal_past_is_refused_but_an_illegal_future_is_mended():
    problem = saws(("a", 3), ("b", 4))
    clash = Schedule(problem, np.array([0.0, 1]))
    assert scheduling.solve(problem, start_from=clash, now=1).start.tolist() == [0, 3]
    with pytest.raises(InputError, match="'saw' is over capacity when 'b'"):
        scheduling.solve(problem, start_from=clash, now=2)
    with pytest.raises(InputError, match="start_from"):
        scheduling.solve(problem, now=2)
