"""A problem's lags, set-ups, breaks and objective as the tables of `Extras`."""

import numpy as np

from tpuml.scheduling import terms
from tpuml.scheduling.engine.extras import BreakLists, Charges, LinkTerms, SetupTables
from tpuml.scheduling.engine.graphs import Links, delayed_paths, links
from tpuml.scheduling.types import Problem


def link_terms(problem: Problem) -> LinkTerms:
    lags = problem.lags or terms.no_lags(0)
    processor = np.zeros(len(problem.duration), np.uint32)
    rate = np.full((1, 1), np.inf)
    if problem.bandwidth:
        row = np.zeros(len(problem.capacity), np.uint32)
        row[problem.bandwidth.processor] = 1 + np.arange(len(problem.bandwidth.processor))
        mode, resource = problem.needs[row[problem.needs[:, 1]] > 0].T
        mode, first = np.unique(mode, return_index=True)
        processor[mode] = row[resource[first]]
        rate = np.pad(problem.bandwidth.rate, (1, 0), constant_values=np.inf)
    return LinkTerms(
        from_start=np.array(lags.from_start, bool),
        to_end=np.array(lags.to_end, bool),
        lag=np.array(lags.lag, float),
        data=np.array(lags.data, float),
        before=np.argsort(problem.edges[:, 1], kind="stable").astype(np.uint32),
        after=np.argsort(problem.edges[:, 0], kind="stable").astype(np.uint32),
        processor=processor,
        rate=rate,
    )


def setup_tables(problem: Problem, task: np.ndarray, resource: np.ndarray, resources: int) -> SetupTables:
    """`task` and `resource` are by need."""
    width = np.zeros(resources, np.int64)
    family = np.zeros(len(task), np.int32)
    tables = []
    if problem.setups and problem.family is not None:
        listed = links(problem.setups.resource, np.arange(len(problem.setups.time)), resources)
        users = links(resource, np.arange(len(task)), resources)
        for own in np.unique(problem.setups.resource):
            rows = listed.to[listed.first[own] : listed.first[own + 1]]
            needs = users.to[users.first[own] : users.first[own + 1]]
            pairs = np.array([problem.setups.earlier[rows], problem.setups.later[rows]])
            named = np.union1d(pairs, [-1])
            width[own] = len(named)
            table = np.zeros((len(named), len(named)))
            table[tuple(np.searchsorted(named, pairs))] = problem.setups.time[rows]
            tables.append(table.ravel())
            families = problem.family[task[needs]]
            family[needs] = np.searchsorted(named, families) * np.isin(families, named)
    return SetupTables(first=np.cumsum(width**2) - width**2, width=width, family=family, time=np.hstack([[], *tables]))


def break_lists(breaks: terms.Breaks | None, resources: int) -> BreakLists:
    merged: list[list[float]] = []
    for resource, begin, end in sorted(zip(*(column.tolist() for column in breaks or ()), strict=True)):
        if merged and merged[-1][0] == resource and begin <= merged[-1][2]:
            merged[-1][2] = max(merged[-1][2], end)
        else:
            merged.append([resource, begin, end])
    owner, begins, ends = np.array(merged, float).reshape(-1, 3).T.copy()
    return BreakLists(first=np.searchsorted(owner, np.arange(resources + 1)), begin=begins, end=ends)


def charges(problem: Problem, backward: np.ndarray, after: Links, duration: np.ndarray, gap: np.ndarray) -> Charges:
    """`backward` is a reversed topological order, `duration` is by task, and `gap` by link."""
    due, weight = problem.charges()
    deadline = -delayed_paths(backward, after, duration, gap, np.where(weight > 0, -due, -np.inf))
    stake = delayed_paths(backward, after, np.zeros(len(due)), np.zeros(len(gap)), weight)
    return Charges(
        summed=problem.objective != "makespan",
        due=due,
        weight=weight,
        deadline=deadline,
        stake=stake / (stake.mean() or 1),
    )
