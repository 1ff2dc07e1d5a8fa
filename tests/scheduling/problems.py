"""Random small problems, and their optimum by brute force or by CP-SAT."""

import itertools
import math
from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from tpuml import scheduling
from tpuml.scheduling import Link, Mode, Problem, Task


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


def shop(seed, most=9, transfers=True, unit=1):
    """Each of the optional parts is there with a chance of a half. Fixed starts come from a legal schedule."""
    random = np.random.default_rng(seed)
    parts = ["modes", "releases", "fixed", "links", "setups", "breaks", "crew", *["transfers"] * transfers]
    has = {part for part in parts if random.random() < 0.5}

    def time(low, high):
        return unit * int(random.integers(low, high + 1))

    def mode():
        needs = {str(name): 1 for name in random.choice(list("abc"), random.choice([0, 1, 1, 1, 1, 2]), replace=False)}
        return Mode(time(0, 7), needs | {"crew": int(random.integers(3)) * ("crew" in has)})

    def link(task):
        kind = str(random.choice(["end-start", "start-start", "end-end", "start-end"]))
        terms = {"kind": kind, "lag": time(-3, 4)} if "links" in has else {}
        return Link(str(task), data=2 * time(0, 3) * ("transfers" in has), **terms)

    tasks = [
        Task(
            str(index),
            after=[link(task) for task in random.permutation(index)[: random.integers(3)]],
            modes=[mode() for _ in range(random.integers(1, 4) if "modes" in has else 1)],
            release=time(0, 9) * ("releases" in has),
            due=time(0, 15),
            weight=int(random.integers(4)),
            family=str(random.choice(list("xyz"))),
        )
        for index in range(random.integers(1, most + 1))
    ]
    resources = {"a": 1, "b": 1, "c": 1, "crew": 3}
    keywords = {"objective": str(random.choice(["makespan", "tardiness", "completion"]))}
    if "setups" in has:
        keywords["setups"] = {name: {x: {y: time(0, 4) for y in "xyz"} for x in "xyz"} for name in "ab"}
    if "breaks" in has:
        keywords["breaks"] = {name: [[begin := time(0, 9), begin + time(1, 4)]] for name in ("b", "crew")}
    if "transfers" in has:
        keywords["bandwidth"] = {"a": {"b": 1, "c": 2}, "b": {"c": 2}, "c": {"b": 1}}
    if "fixed" in has:
        first = Problem.from_tasks(tasks[: len(tasks) // 3 + 1], resources, **keywords)
        plan = scheduling.solve(first, policy="shortest-first", refine=False)
        for index, (start, own) in enumerate(zip(plan.start, plan.mode, strict=True)):
            tasks[index] = replace(tasks[index], start=start, modes=[tasks[index].modes[own]])
    return Problem.from_tasks(tasks, resources, f"shop-{seed}", **keywords)


def by_cp_sat(problem):
    """An optimal schedule."""
    model = scheduling.to_pyjobshop(problem)
    result = model.solve(display=False, num_workers=1)
    assert result.status.value == "Optimal"
    tasks = result.best.tasks
    mode = np.array([task.mode for task in tasks]) - problem.mode_offset
    return scheduling.Schedule(problem, np.array([task.start for task in tasks], float), mode=mode)
