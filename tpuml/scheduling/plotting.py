"""Gantt charts: a panel of machines, one of jobs or tasks, and a load profile for each pool."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from tpuml.core.io import figures, files
from tpuml.scheduling import lanes, terms
from tpuml.scheduling.engine.graphs import components
from tpuml.scheduling.types import Problem, Schedule

_WIDTH = 11
_MOST_BANDS = 60
_MOST_TASK_ROWS = 500
_MOST_JOB_ROWS = 2500
_MOST_POOLS = 12
_MOST_UNITS = 4
"""Beside rows of jobs or tasks, a larger pool shows only its load."""
_MOST_LABELS = 2000
_MOST_OUTLINED = 3000
_LETTER = 0.0062
"""The share of the time axis that a letter of a bar's label takes."""
_TAB20 = colormaps["tab20"](np.arange(20))
_SHADES = np.concatenate([_TAB20[[0, 2, 4, 8, 10, 12, 16, 18]], _TAB20[[1, 3, 5, 9, 11, 13, 17, 19]]])
"""Red is for what is late, and grey for set-ups."""
_AREAS: dict[str, dict[str, Any]] = {
    "set-up": {"facecolor": "0.25", "linewidth": 0},
    "break": {"facecolor": "none", "edgecolor": "0.6", "hatch": "////", "linewidth": 0},
    "late": {"facecolor": "none", "edgecolor": "red", "linewidth": 1.2},
}
_MARKS: dict[str, dict[str, Any]] = {
    "due": {"marker": "v", "color": "black", "markersize": 4, "linestyle": "none", "clip_on": False},
    "milestone": {"marker": "D", "color": "black", "markersize": 5, "linestyle": "none", "clip_on": False},
}


class _Groups(NamedTuple):
    """Jobs, or other rows of tasks."""

    names: list[str]
    of_task: np.ndarray


class _Band(NamedTuple):
    name: str
    tasks: np.ndarray
    lane: np.ndarray


def plot(schedule: Schedule, path: files.PathLike | None = None) -> Figure:
    """A Gantt chart: a band for each resource, a row for each job or for each task of a project, and each pool's load.

    A job has one colour, and its name on its row and on the bars that have room for it.

    Args:
        schedule: From `solve` or `read_schedule`.
        path: Also save it as this `.png`, `.svg`, `.pdf` or `.jpg` file.
    """
    problem = schedule.chosen
    jobs = _jobs(problem)
    rows = _rows(problem, jobs)
    pools = [own for own in np.unique(problem.needs[:, 1]).tolist() if problem.capacity[own] > 1][:_MOST_POOLS]
    is_bulk = (problem.capacity > _MOST_UNITS) | np.isin(
        range(len(problem.capacity)), problem.needs[problem.amount != 1, 1]
    )
    only_loads = {lanes.NO_RESOURCE, *(problem.resources[own] for own in pools if is_bulk[own])}
    bands = [_Band(*own) for own in lanes.by_resource(schedule) if not (rows and own[0] in only_loads)]
    heights = np.sqrt([band.lane.max() + 1 for band in bands])
    inches = [float(np.clip(0.3 * heights.sum(), 0.6, 9))] * bool(bands or not rows)
    inches += [0.2 + len(rows.names) * (0.2 if len(rows.names) < 40 else 0.11)] if rows else []
    inches += [0.7] * len(pools)
    with figures.drawing(path, _WIDTH, 1.2 + sum(inches) + 0.15 * len(inches)) as figure:
        panels = list(figure.subplots(len(inches), sharex=True, height_ratios=inches, squeeze=False)[:, 0])
        chart = _Chart(schedule, jobs)
        _finish(schedule, panels)
        if bands:
            chart.machines(panels[0], bands, heights)
        if rows:
            chart.rows(panels[bool(bands)], rows)
        for axes, pool in zip(panels[len(panels) - len(pools) :], pools, strict=True):
            chart.load(axes, pool)
        if chart.legend:
            figure.legend(chart.legend.values(), chart.legend, loc="outside lower center", ncols=5, frameon=False)
    return figure


def _jobs(problem: Problem) -> _Groups:
    """By their labels; or else the parts that no link joins, under what their ids begin with."""
    if "job" in problem.labels:
        labels = [job or _name(problem, task) for task, job in enumerate(problem.labels["job"])]
        index = {label: place for place, label in enumerate(dict.fromkeys(labels))}
        return _Groups(list(index), np.array([index[label] for label in labels]))
    part = components(problem.edges[:, 0], problem.edges[:, 1], problem.size)
    members: dict[int, list[int]] = {}
    for task, own in enumerate(part.tolist()):
        members.setdefault(own, []).append(task)
    names = []
    for _, tasks in sorted(members.items()):
        stems = {problem.ids[task].rpartition("-")[0] for task in tasks}
        shared = stems.pop() if len(stems) == 1 < len(tasks) else ""
        names.append(shared or _name(problem, tasks[0]))
    return _Groups(names, part)


def _rows(problem: Problem, jobs: _Groups) -> _Groups | None:
    """A row a job in a shop, where jobs are chains and all tasks need machines; and a row a task in a project."""
    is_shop = np.isin(np.flatnonzero(problem.duration), problem.needs[:, 0]).all() and len(jobs.names) > 1
    is_shop &= np.bincount(problem.edges[:, 0], minlength=1).max() <= 1
    if 0 < problem.size <= _MOST_TASK_ROWS and not is_shop:
        return _Groups([_name(problem, task) for task in range(problem.size)], np.arange(problem.size))
    return jobs if 1 < len(jobs.names) <= _MOST_JOB_ROWS else None


def _name(problem: Problem, task: int) -> str:
    return problem.labels.get("name", problem.ids)[task] or problem.ids[task]


def _figure(value: float) -> str:
    return f"{value:.{7 if value < 1e6 else 15}g}"


def _finish(schedule: Schedule, panels: list[Axes]) -> None:
    """The title, and the axis of time."""
    problem = schedule.problem
    clock = problem.clock
    title = f"{problem.name}: makespan {_figure(schedule.makespan)}" + (f" {clock.unit}" if clock else "")
    if schedule.objective != "makespan":
        title += f", {schedule.objective} {_figure(schedule.cost)}"
    if schedule.lower_bound is not None:
        title += " (optimal)" if schedule.optimal else f", lower bound {_figure(schedule.lower_bound)}"
    if schedule.lower_bound is not None and schedule.objective == "makespan" and not schedule.optimal:
        panels[0].axvline(schedule.lower_bound, color="black", linestyle="--", linewidth=0.8)
        title += " (dashed)"
    latest_due = np.nanmax(problem.dates.due, initial=0) if problem.dates else 0
    stop = 1.01 * np.clip(latest_due, schedule.makespan, 1.3 * schedule.makespan) or 1
    panels[0].set(xlim=(0, stop), title=title)
    panels[-1].set_xlabel(f"working {clock.unit}" if clock else "time")
    if clock and clock.begin:
        ticks = clock.day_starts(stop)
        ticks = ticks[:: -(-len(ticks) // 12) or 1]
        is_short = len(ticks) < 3
        ticks = np.array([own for own in panels[-1].get_xticks() if 0 <= own <= stop]) if is_short else ticks
        form = "%a %d %b\n%H:%M" if is_short else "%a %d %b\n%Y"
        panels[-1].set_xticks(ticks, [f"{own:{form}}" for own in clock.dates_of(ticks, False)])
        panels[-1].set_xlabel("working time")
    for axes in panels:
        axes.grid(axis="x", color="0.9")
        axes.set_axisbelow(True)
    if panels[0].get_figure().get_figheight() > _WIDTH:  # type: ignore[union-attr]
        panels[0].tick_params(labelbottom=True)


class _Chart:
    def __init__(self, schedule: Schedule, jobs: _Groups) -> None:
        self.schedule = schedule
        self.problem = schedule.chosen
        self.jobs = jobs
        self.legend: dict[str, Any] = {}
        self._shade = _SHADES[(jobs.of_task if len(jobs.names) > 1 else np.arange(self.problem.size)) % len(_SHADES)]
        self._breaks = terms.break_times(self.problem.breaks, self.problem.resources) if self.problem.breaks else {}

    def machines(self, axes: Axes, bands: list[_Band], heights: np.ndarray) -> None:
        problem = self.problem
        tops = np.cumsum(heights) - heights
        setups = terms.setup_times(problem.setups, problem.resources, problem.families) if problem.setups else {}
        uppers = []
        pitches = []
        for band, top, height in zip(bands, tops, heights - 0.15, strict=True):
            pitches.append(np.full(len(band.tasks), height / (band.lane.max() + 1)))
            uppers.append(top + band.lane * pitches[-1])
            self._areas(axes, "break", self._breaks.get(band.name, []), top, height)
            if band.name in setups:
                self._areas(axes, "set-up", self._set_ups(band.tasks, setups[band.name]), top + height / 3, height / 3)
        tasks = np.concatenate([band.tasks for band in bands])
        is_by_job = 1 < len(self.jobs.names) < problem.size
        labels = [
            self.jobs.names[self.jobs.of_task[own]] if is_by_job else _name(problem, own) for own in tasks.tolist()
        ]
        self._bars(
            axes, tasks, np.concatenate(uppers), np.concatenate(pitches), labels if len(bands) <= _MOST_BANDS else []
        )
        every = -(-len(bands) // _MOST_BANDS)
        axes.set_yticks((tops + (heights - 0.15) / 2)[::every], [band.name[:30] for band in bands][::every])
        axes.set_ylim(heights.sum(), -0.15)

    def rows(self, axes: Axes, rows: _Groups) -> None:
        problem = self.problem
        count = len(rows.names)
        tasks = np.flatnonzero(~np.isnan(self.schedule.start))
        held = dict(problem.needs[np.argsort(problem.capacity[problem.needs[:, 1]], kind="stable")][::-1].tolist())
        labels = [problem.resources[held[task]] if task in held else "" for task in tasks.tolist()] * (count < 40)
        self._bars(axes, tasks, rows.of_task[tasks] - 0.4, np.full(len(tasks), 0.8), labels)
        if problem.dates:
            due = np.flatnonzero(problem.dates.due <= axes.get_xlim()[1])
            self._marks(axes, "due", np.maximum(0, problem.dates.due[due]), rows.of_task[due] - 0.25)
        axes.set_yticks(range(count), [name[:30] for name in rows.names], fontsize=9 if count < 40 else 6)
        axes.set_ylim(count - 0.3, -0.7)
        axes.grid(axis="y", color="0.9", linewidth=0.5)

    def load(self, axes: Axes, pool: int) -> None:
        problem = self.problem
        rows = (problem.needs[:, 1] == pool) & ~np.isnan(self.schedule.start[problem.needs[:, 0]])
        tasks = problem.needs[rows, 0]
        times, event = np.unique([*self.schedule.start[tasks], *self.schedule.end[tasks]], return_inverse=True)
        used = np.cumsum(np.bincount(event, [*problem.amount[rows], *-problem.amount[rows]]))
        capacity = problem.capacity[pool]
        axes.fill_between(times, used, step="post", linewidth=0, color="0.55", rasterized=len(times) > _MOST_OUTLINED)
        axes.axhline(capacity, color="black", linewidth=0.8)
        self._areas(axes, "break", self._breaks.get(problem.resources[pool], []), 0, capacity)
        axes.set(ylim=(0, 1.15 * capacity), yticks=[0, capacity])
        axes.set_ylabel(f"{problem.resources[pool][:30]}\nin use", rotation=0, ha="right", va="center")

    def _set_ups(self, tasks: np.ndarray, times: Any) -> list[tuple[float, float]]:
        """Each is drawn just before the task that it is for."""
        problem = self.problem
        tasks = tasks[problem.duration[tasks] > 0]
        tasks = tasks[np.argsort(self.schedule.start[tasks])]
        families = [*problem.families, None]
        names = [] if problem.family is None else [families[own] for own in problem.family[tasks]]
        pairs = zip(names, names[1:], self.schedule.start[tasks[1:]], strict=False)
        return [(start - time, start) for first, second, start in pairs if (time := times.get(first, {}).get(second))]

    def _bars(self, axes: Axes, tasks: np.ndarray, upper: np.ndarray, height: np.ndarray, labels: list[str]) -> None:
        start = self.schedule.start[tasks]
        end = self.schedule.end[tasks]
        lower = upper + height
        corners = np.array([[start, upper], [end, upper], [end, lower], [start, lower]]).transpose(2, 0, 1)
        few = len(tasks) <= _MOST_OUTLINED
        style: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.3 * few, "rasterized": not few}
        axes.add_collection(PolyCollection(list(corners), facecolors=self._shade[tasks], **style))
        if (late := self.schedule.lateness[tasks] > 0).any():
            axes.add_collection(PolyCollection(list(corners[late]), **_AREAS["late"]))
            self.legend["late"] = Patch(**_AREAS["late"])
        self._marks(axes, "milestone", start[start == end], (upper + height / 2)[start == end])
        room = (end - start) / (_LETTER * axes.get_xlim()[1])
        fitting = [bar for bar, label in enumerate(labels) if 0 < len(label) <= room[bar] and height[bar] > 0.3]
        for bar in fitting[:_MOST_LABELS]:
            x, y = corners[bar].mean(axis=0)
            ink = "black" if self._shade[tasks[bar], :3] @ [0.3, 0.6, 0.1] > 0.5 else "white"
            axes.text(
                x,
                y,
                labels[bar],
                ha="center",
                va="center",
                fontsize=7,
                color=ink,
                in_layout=False,
            )

    def _areas(self, axes: Axes, kind: str, spans: Sequence[Sequence[float]], top: float, height: float) -> None:
        if spans:
            axes.broken_barh([(begin, end - begin) for begin, end in spans], (top, height), **_AREAS[kind])
            self.legend[kind] = Patch(**_AREAS[kind])

    def _marks(self, axes: Axes, kind: str, x: np.ndarray, y: np.ndarray) -> None:
        if len(x):
            axes.plot(x, y, **_MARKS[kind])
            self.legend[kind] = Line2D([], [], **_MARKS[kind])
