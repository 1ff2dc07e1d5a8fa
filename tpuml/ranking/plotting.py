"""Pictures of rankings and of timings."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tpuml.core.io import figures, files
from tpuml.ranking.scoring import runtimes, score
from tpuml.ranking.types import Ranking

MOST_PANELS = 9


def plot(rankings: Ranking | Sequence[Ranking], path: files.PathLike | None = None) -> Figure:
    """Predicted against measured order. An unlabelled graph shows its predicted scores instead.

    Args:
        rankings: One, or several, of which the first nine get a panel each.
        path: Also save it as this `.png`, `.svg`, `.pdf` or `.jpg` file.
    """
    shown = [rankings] if isinstance(rankings, Ranking) else rankings[:MOST_PANELS]
    columns = min(3, len(shown))
    rows = -(-len(shown) // columns)
    with figures.drawing(path, 5 * columns, 4.6 * rows) as figure:
        for panel, ranking in enumerate(shown, 1):
            _draw(figure.add_subplot(rows, columns, panel), ranking)
    return figure


def plot_timings(ratios: Sequence[float], best: float, title: str, unit: str = "default") -> Figure:
    """Configs' times over the unit's, in the order of measuring, and a line at the best. Failures are left out."""
    with figures.drawing(None, 6, 3.6) as figure:
        axes = figure.subplots()
        axes.axhline(1, color="#999999", linewidth=0.8, label=unit)
        if best < 1:
            axes.axhline(best, color="#c4472d", linewidth=0.8, label="result")
        axes.plot(ratios, "o", markersize=4)
        axes.set(xlabel="config, in the order of measuring", ylabel=f"time over the {unit}'s", title=title)
        axes.set(xlim=(-1, max(1, len(ratios))), ylim=(0, None))
        axes.locator_params(axis="x", integer=True)
        axes.legend()
    return figure


def _draw(axes: Axes, ranking: Ranking) -> None:
    graph = ranking.graph
    order = ranking.order[ranking.order < len(graph.configs.choice)]
    axes.set_xlabel("predicted place (0 is fastest)")
    if graph.runtime is None:
        axes.plot([] if ranking.scores is None else ranking.scores[order])
        axes.set(ylabel="predicted score", title=f"{graph.name[:50]}\nno measured runtimes")
        return
    measured = np.searchsorted(np.sort(runtimes(graph)), runtimes(graph)[order])
    axes.plot([0, len(order)], [0, len(order)], color="#999999", linewidth=0.8)
    axes.plot(
        measured,
        ".",
        markersize=3 if len(order) > 200 else 8,
        alpha=min(0.7, 25 / np.sqrt(len(order) + 1)),
        rasterized=True,
    )
    verdict = score(ranking)
    figure = f"tile score {verdict.tile_score:.3f}" if graph.is_tile else f"Kendall's tau {verdict.kendall_tau:.3f}"
    summary = f"{figure}; first pick takes {verdict.slowdown:.3f} of the best time"
    axes.set(ylabel="measured place", title=f"{graph.name[:50]}\n{summary}")
