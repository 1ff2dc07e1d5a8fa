"""Random small problems, and their optimum by brute force."""

import itertools
import math

import numpy as np
from hypothesis import strategies as st

from tpuml.scheduling import Problem, Task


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
