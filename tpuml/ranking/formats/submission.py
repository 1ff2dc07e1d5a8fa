"""Kaggle's CSV: `ID,TopConfigs`, with config indices joined by semicolons, fastest first."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tpuml.core.errors import InputError, located, option
from tpuml.core.io import files, outputs, tables
from tpuml.ranking.settings import TILE_PICKS
from tpuml.ranking.types import Graph, Ranking

_HEADER = ("ID", "TopConfigs")
KIND = outputs.Kind("a ranking", (".csv", ".tsv"), outputs.starting_with(r'(?i)"?ID"?[,;\t]"?TopConfigs"?(\r|\n|$)'))


def row(ranking: Ranking) -> tuple[str, str]:
    return ranking.id, ";".join(map(str, ranking.order[: TILE_PICKS if ranking.graph.is_tile else None].tolist()))


def write_rows(rows: Sequence[tuple[str, str]], path: files.PathLike) -> None:
    for name, count in Counter(name for name, _ in rows).items():
        if count > 1:
            raise InputError(f"{count} graphs have the id {name!r}; name each once")
    outputs.write(path, KIND, tables.to_csv([_HEADER, *rows], tables.separator_for(path)))


def read_rankings(graphs: Graph | Iterable[Graph], path: files.PathLike) -> Iterator[Ranking]:
    """Read anyone's ranking of each graph. It need not be legal: `score` judges it.

    Args:
        graphs: One or several.
        path: Kaggle's CSV, with a row for each.
    """
    with located(path):
        header, rows, *_ = tables.from_csv(files.read_text(path), [title.lower() for title in _HEADER])
    name_at, order_at = ([title.lower() for title in header].index(title.lower()) for title in _HEADER)
    by_ending = defaultdict(list)
    for line, cells in rows:
        by_ending[cells[name_at].rpartition(":")[2].lower()].append((line, cells))
    for graph in [graphs] if isinstance(graphs, Graph) else graphs:
        found = by_ending[graph.name.rpartition(":")[2].lower()]
        # A row of another collection ranks other configs.
        start = re.escape(f"{graph.collection}:") if graph.collection else ".*:"
        found = [row for row in found if re.fullmatch(f"(?i)({start})?{re.escape(graph.name)}", row[1][name_at])]
        found = [row for row in found if row[1][name_at].endswith(graph.name)] or found
        if len(found) != 1:
            wanted = f"{graph.collection or '...'}:{graph.name}"
            raise InputError(f"{path}: has {len(found)} rows for {wanted}; it needs one (see {option('collection')})")
        line, cells = found[0]
        words = re.findall(r"[^;,\s]+", cells[order_at])
        if not all(word.isdecimal() and len(word) < 18 for word in words):
            raise InputError(f"{path}: line {line} should list config indices joined by semicolons")
        yield Ranking(graph, np.array(list(map(int, words)), np.int64))
