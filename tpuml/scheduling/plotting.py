"""Gantt charts."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from tpuml.core.io import figures, files
from tpuml.scheduling import lanes, terms
from tpuml.scheduling.engine.graphs import components
from tpuml.scheduling.types import Schedule

_MOST_NAMED = 60
_MOST_OUTLINED = 3000
_BREAK_STYLE: dict[str, Any] = {"facecolor": "none", "edgecolor": "0.6", "hatch": "////", "linewidth": 0}


def plot(schedule: Schedule, path: files.PathLike | None = None) -> Figure:
    """A Gantt chart: a band for each resource, a lane for each task that runs at once, and a colour for each job.

    Breaks are hatched.

    Args:
        schedule: From `solve` or `read_schedule`.
        path: Also save it as this `.png`, `.svg`, `.pdf` or `.jpg` file.
    """
    problem = schedule.chosen
    makespan = schedule.makespan
    job = components(problem.edges[:, 0], problem.edges[:, 1], len(problem.ids))
    if "job" in problem.labels:
        job = np.unique(np.array(problem.labels["job"], str), return_inverse=True)[1]
    shade = colormaps["tab20"]((job if job.any() else np.arange(len(job))) % 20)
    bands = list(lanes.by_resource(schedule))
    breaks = terms.break_times(problem.breaks, problem.resources) if problem.breaks else {}
    heights = np.array([np.sqrt(lane.max() + 1) for _, _, lane in bands])
    tops = np.cumsum(heights) - heights
    with figures.drawing(path, 10, float(np.clip(1.4 + 0.28 * heights.sum(), 2.5, 9))) as figure:
        axes = figure.subplots()
        boxes = [np.zeros((0, 4, 2))]
        members = [np.zeros(0, int)]
        for (_, tasks, lane), top, height in zip(bands, tops, heights, strict=True):
            pitch = (height - 0.15) / (lane.max() + 1)
            start = schedule.start[tasks]
            end = schedule.end[tasks]
            upper = top + lane * pitch
            boxes.append(
                np.array([[start, upper], [end, upper], [end, upper + pitch], [start, upper + pitch]]).transpose(
                    2, 0, 1
                )
            )
            members.append(tasks)
        corners = np.concatenate(boxes)
        tasks = np.concatenate(members)
        few = len(tasks) <= _MOST_OUTLINED
        bars = PolyCollection(
            list(corners), facecolors=shade[tasks], edgecolors="white", linewidths=0.3 * few, rasterized=not few
        )
        axes.add_collection(bars)
        if len(tasks) <= _MOST_NAMED:
            for task, centre in zip(tasks, corners.mean(axis=1), strict=True):
                label = problem.labels.get("name", problem.ids)[task] or problem.ids[task]
                if problem.duration[task] > 0.007 * makespan * len(label):
                    axes.text(centre[0], centre[1], label, ha="center", va="center", fontsize=7)
        for (name, _, _), top, height in zip(bands, tops, heights, strict=True):
            if spans := breaks.get(name):
                axes.broken_barh([(begin, end - begin) for begin, end in spans], (top, height - 0.15), **_BREAK_STYLE)
        every = -(-len(bands) // _MOST_NAMED) or 1
        axes.set_yticks((tops + (heights - 0.15) / 2)[::every], [name[:30] for name, _, _ in bands][::every])
        title = f"{problem.name}: makespan {makespan:.15g}"
        if schedule.objective != "makespan":
            title += f", {schedule.objective} {schedule.cost:.15g}"
        if schedule.lower_bound is not None:
            title += " (optimal)" if schedule.optimal else f", lower bound {schedule.lower_bound:.15g}"
        if schedule.lower_bound is not None and schedule.objective == "makespan":
            axes.axvline(schedule.lower_bound, color="black", linestyle="--", linewidth=0.8)
            title += " (dashed)" * (not schedule.optimal)
        axes.set(xlim=(0, 1.01 * makespan or 1), ylim=(heights.sum() or 1, -0.15), xlabel="time", title=title)
    return figure
