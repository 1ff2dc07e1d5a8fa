"""OR-Tools CP-SAT on a tpuml problem, with the usual interval model."""

import math

import numpy as np
from ortools.sat.python import cp_model

from tpuml import scheduling
from tpuml.core.kernels import cores
from tpuml.scheduling.lanes import rows_by_resource


def makespan(problem: scheduling.Problem, seconds: float) -> float:
    """Infinite if no schedule is found. Fractional durations are rounded up to hundredths."""
    scale = 100 if np.any(problem.duration % 1) else 1
    length = np.ceil(problem.duration * scale).astype(int).tolist()
    model = cp_model.CpModel()
    end, start = model.new_int_var(0, sum(length), ""), [model.new_int_var(0, sum(length), "") for _ in length]
    intervals = [model.new_fixed_size_interval_var(*pair, "") for pair in zip(start, length, strict=True)]
    for earlier, later in problem.edges.tolist():
        model.add(start[later] >= start[earlier] + length[earlier])
    for task in np.setdiff1d(np.arange(len(length)), problem.edges[:, 0]):
        model.add(end >= start[task] + length[task])
    for capacity, rows in zip(problem.capacity, rows_by_resource(problem), strict=True):
        rows = rows[problem.duration[problem.needs[rows, 0]] > 0]
        users = [intervals[task] for task in problem.needs[rows, 0]]
        if capacity == 1:
            model.add_no_overlap(users)
        else:
            model.add_cumulative(users, problem.amount[rows].astype(int).tolist(), int(capacity))
    model.minimize(end)
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = seconds, cores()
    if solver.solve(model) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return math.inf
    verdict = scheduling.score(scheduling.Schedule(problem, np.array([solver.value(x) for x in start]) / scale))
    assert verdict.legal, verdict.faults
    return verdict.makespan
