"""Markdown tables on standard output, a row as soon as it is known."""

import numpy as np
from numpy.typing import ArrayLike


def header(*titles: str) -> None:
    print()
    row(*titles)
    print("|" + "---|" * len(titles))


def row(*cells: object, digits: int = 2) -> None:
    print(
        "| " + " | ".join(f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )


def spreads(by_seed: ArrayLike, digits: int) -> list[str]:
    """Each column's mean over the rows, and its deviation if there are several."""
    figures = np.array(by_seed)
    if len(figures) == 1:
        return [f"{value:.{digits}f}" for value in figures[0]]
    return [f"{column.mean():.{digits}f} ± {column.std():.{digits}f}" for column in figures.T]


def geometric_mean(values: list[float]) -> float:
    return float(np.exp(np.mean(np.log(values))))
