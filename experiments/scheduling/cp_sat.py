"""OR-Tools CP-SAT on a tpuml problem, with the usual interval model and the critical-path rule's schedule as a hint."""

from dataclasses import replace

import numpy as np
from ortools.sat.python import cp_model

from tpuml import scheduling
from tpuml.core.runtime.process import cores


def makespan(problem: scheduling.Problem, seconds: float) -> float:
    """The better of two runs: with a worker a core, and with eight, which brings in more of its searches."""
    return min(_makespan(problem, seconds, workers) for workers in {cores(), max(8, cores())})


def _makespan(problem: scheduling.Problem, seconds: float, workers: int) -> float:
    """Fractional durations are rounded up to hundredths."""
    scale = 100 if np.any(problem.duration % 1) else 1
    length = np.ceil(problem.duration * scale).astype(int).tolist()
    model = cp_model.CpModel()
    rule = scheduling.solve(replace(problem, duration=np.array(length, float)), policy="critical-path", refine=False)
    horizon = int(rule.makespan)
    found = rule.start
    end = model.new_int_var(0, horizon, "")
    start = [model.new_int_var(0, horizon, "") for _ in length]
    for variable, value in zip([end, *start], [horizon, *found.astype(int).tolist()], strict=True):
        model.add_hint(variable, value)
    intervals = [model.new_fixed_size_interval_var(*pair, "") for pair in zip(start, length, strict=True)]
    for earlier, later in problem.edges.tolist():
        model.add(start[later] >= start[earlier] + length[earlier])
    for task in np.setdiff1d(np.arange(len(length)), problem.edges[:, 0]):
        model.add(end >= start[task] + length[task])
    for capacity, rows in zip(problem.capacity, problem.rows_by_resource(), strict=True):
        rows = rows[problem.duration[problem.needs[rows, 0]] > 0]
        users = [intervals[task] for task in problem.needs[rows, 0]]
        if capacity == 1:
            model.add_no_overlap(users)
        else:
            model.add_cumulative(users, problem.amount[rows].astype(int).tolist(), int(capacity))
    model.minimize(end)
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = seconds
    solver.parameters.num_workers = workers
    if solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        found = np.array([solver.value(variable) for variable in start])
    verdict = scheduling.score(scheduling.Schedule(problem, found / scale))
    assert verdict.legal, verdict.faults
    return verdict.makespan
