"""Markdown tables on standard output, a row as soon as it is known."""

import numpy as np


def header(*titles: str) -> None:
    print()
    row(*titles)
    print("|" + "---|" * len(titles))


def row(*cells: object, digits: int = 2) -> None:
    print(
        "| " + " | ".join(f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )


def geometric_mean(values: list[float]) -> float:
    return float(np.exp(np.mean(np.log(values))))
