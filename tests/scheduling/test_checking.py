"""The checker finds each fault. Whole times are exact, and an offset changes no verdict."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.scheduling.problems import optimum, problems
from tpuml import InputError, scheduling
from tpuml.cli.main import main
from tpuml.scheduling import Problem, Schedule, Task

EPOCH = 1_700_000_000_000


def delayed(problem, offset, needs=None):
    tasks = [replace(task, after=[*task.after, "wait"]) for task in problem.tasks()]
    resources = dict(zip(problem.resources, problem.capacity, strict=True))
    return Problem.from_tasks([Task("wait", offset, needs or {}), *tasks], resources)


@given(problems(most=5, durations=(0, 1, 2, 5)), st.sampled_from([None, {"a": 1}]))
def test_an_offset_only_shifts_the_bound_and_the_verdict(problem, needs):
    near, far = (scheduling.solve(own, policy="critical-path") for own in (problem, delayed(problem, EPOCH, needs)))
    assert far.lower_bound - EPOCH == near.lower_bound <= optimum(problem) <= far.makespan - EPOCH
    assert far.optimal == (far.makespan - EPOCH == near.lower_bound)


@pytest.mark.parametrize("unit", [1, 1.001])
def test_search_goes_on_behind_an_offset(unit):
    shop = next(scheduling.generate("taillard"))
    found = scheduling.solve(delayed(replace(shop, duration=unit * shop.duration), EPOCH), policy="critical-path")
    assert (found.lower_bound - EPOCH) / unit <= 1231 <= round((found.makespan - EPOCH) / unit) < 1270
    assert not found.optimal


@pytest.mark.parametrize("offset", [0, EPOCH, EPOCH + 0.5])
@pytest.mark.parametrize(("start", "legal"), [([0, 5, 10], True), ([0, 4, 10], False), ([0, 5, 9], False)])
def test_an_overlap_of_one_is_seen_at_any_time(offset, start, legal):
    tasks = [Task("a", 5), Task("b", 5, {"m": 1}, ["a"]), Task("c", 5, {"m": 1})]
    schedule = Schedule(Problem.from_tasks(tasks, {"m": 1}), offset + np.array(start, float))
    assert scheduling.score(schedule).legal == legal


@pytest.mark.parametrize(("digits", "legal"), [(6, True), (3, False)])
def test_thirds_may_be_printed_to_six_decimals(write, digits, legal):
    problem = Problem.from_tasks([Task(str(index), 1 / 3, {"m": 1}) for index in range(3)], {"m": 1})
    entries = [{"id": i, "start": round(i / 3, digits), "end": round((i + 1) / 3, digits)} for i in range(3)]
    verdict = scheduling.score(scheduling.read_schedule(problem, write("s.json", json.dumps({"tasks": entries}))))
    assert verdict.legal == verdict.optimal == legal


def test_times_that_a_float_cannot_hold_are_refused():
    problem = Problem.from_tasks([Task("a", 5, {"m": 1}), Task("b", 5, {"m": 1})], {"m": 1})
    with pytest.raises(InputError, match="lost in rounding"):
        scheduling.score(Schedule(problem, np.full(2, 1.7e18)))
    with pytest.raises(InputError, match="lost in rounding"):
        scheduling.solve(delayed(problem, 1.7e18))


def test_large_whole_needs_are_exact():
    memory = 64 * 2**30
    problem = Problem.from_tasks([Task(name, 1, {"bytes": memory // 2 + 1}) for name in "ab"], {"bytes": memory})
    assert scheduling.solve(problem, policy="critical-path").makespan == 2
    assert not scheduling.score(Schedule(problem, np.zeros(2))).legal


@pytest.mark.parametrize(
    ("units", "fault"),
    [
        ((0, 1, 0), None),
        ((0, 0, 1), "still holds"),
        ((0, 1, 7), "lacks"),
        ((0, 1, -1), "lacks"),
        ((0, 1, 0.5), "lacks"),
    ],
)
def test_units_exist_and_take_one_task_at_a_time(write, units, fault):
    problem = Problem.from_tasks([Task(name, 4, {"lathe": 1}) for name in "abc"], {"lathe": 2})
    rows = list(zip("abc", (0, 0, 4), units, strict=True))
    entries = [{"id": name, "start": start, "units": {"lathe": unit}} for name, start, unit in rows]
    table = "id,start,Lathe Unit\n" + "".join(f"{name},{start},{unit}\n" for name, start, unit in rows)
    for path in (write("s.json", json.dumps({"tasks": entries})), write("s.csv", table)):
        faults = scheduling.score(scheduling.read_schedule(problem, path)).faults
        assert [fault in text for text in faults] == [True] * bool(fault)


@given(problems())
def test_a_written_schedule_reads_back_legal(tmp_path_factory, problem):
    schedule = scheduling.solve(problem, policy="critical-path", refine=False)
    for name in ("s.json", "s.tsv"):
        scheduling.write(schedule, path := tmp_path_factory.getbasetemp() / name)
        assert scheduling.score(scheduling.read_schedule(problem, path)).faults == []


def test_large_fractional_times_are_printed_in_full(write, capsys):
    main(["schedule", "solve", str(write("t.csv", f"id,duration\na,{EPOCH + 930.5}\n")), "--policy", "critical-path"])
    assert "makespan 1700000000930.5," in capsys.readouterr().out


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
