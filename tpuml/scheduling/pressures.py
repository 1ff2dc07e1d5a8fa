"""What limits a plan: its busiest resources, and its latest orders."""

import numpy as np

from tpuml.scheduling.types import Schedule

_MOST = 3


def busiest(schedule: Schedule) -> dict[str, float]:
    """The share of the makespan in which each resource's capacity is held, for the largest few."""
    problem = schedule.chosen
    work = np.bincount(
        problem.needs[:, 1], problem.amount * problem.duration[problem.needs[:, 0]], len(problem.capacity)
    )
    room = problem.capacity * schedule.makespan
    share = np.divide(work, room, out=np.zeros(len(room)), where=room > 0)
    return {
        problem.resources[own]: float(share[own]) for own in np.argsort(-share, kind="stable")[:_MOST] if share[own]
    }


def latest(schedule: Schedule) -> dict[str, float]:
    """The lateness of the latest few jobs, or of tasks that are in none."""
    problem = schedule.problem
    lateness = np.nan_to_num(schedule.lateness)
    found: dict[str, float] = {}
    for task in np.argsort(-lateness, kind="stable")[: np.count_nonzero(lateness)].tolist():
        labels = (problem.labels[key][task] for key in ("job", "name") if key in problem.labels)
        found.setdefault(next(filter(None, labels), problem.ids[task]), float(lateness[task]))
        if len(found) == _MOST:
            break
    return found
