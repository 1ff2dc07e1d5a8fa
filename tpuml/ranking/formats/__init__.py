"""TpuGraphs' `.npz` files, and Kaggle's CSV of rankings."""

from collections.abc import Sequence

from tpuml.core.io import files
from tpuml.core.values import several
from tpuml.ranking.formats import submission, tpugraphs
from tpuml.ranking.formats.submission import read_rankings
from tpuml.ranking.formats.tpugraphs import read
from tpuml.ranking.types import Graph, Ranking

__all__ = ["SUFFIXES", "read", "read_rankings", "write"]
SUFFIXES = (".npz",)


def write(content: Graph | Ranking | Sequence[Ranking], path: files.PathLike) -> None:
    """Write rankings or a graph. The file appears whole or not at all.

    Args:
        content: One ranking, several, or a graph.
        path: `.csv` or `.tsv` for rankings, and `.npz` for a graph.
    """
    if isinstance(content, Graph):
        tpugraphs.write(content, path)
    else:
        submission.write_rows([submission.row(ranking) for ranking in several(content)], path)
