"""TpuGraphs' evaluation indices: for each validation graph of a layout collection, the configs that it is scored on."""

from functools import lru_cache
from pathlib import Path

import msgspec
import numpy as np

from tpuml.core.errors import InputError, option
from tpuml.core.io import files
from tpuml.ranking.types import Graph


def file_name(collection: str) -> str:
    return "_".join(collection.split(":")[1:]) + ".json"


def read(source: files.PathLike, graph: Graph) -> np.ndarray:
    """The graph's rows, from a collection's JSON file or a folder of them. A tile graph is scored on all its rows."""
    path = Path(source)
    count = len(graph.configs.choice)
    if graph.is_tile:
        return np.arange(count)
    if path.is_dir():
        if not graph.collection:
            raise InputError(
                f"{path}: has a file for each collection, and {graph.name} names none; add {option('collection')}"
            )
        path /= file_name(graph.collection)
    rows = _parsed(files.existing(path), path.stat().st_mtime_ns).get(graph.name)
    if not rows:
        raise InputError(f"{path}: has no indices for {graph.name}; is it a validation graph of that collection?")
    if not 0 <= min(rows) <= max(rows) < count:
        raise InputError(
            f"{path}: lists configs that {graph.name}, with {count}, does not have; is it of this collection?"
        )
    return np.array(rows)


@lru_cache(4)
def _parsed(path: Path, _changed: int) -> dict[str, list[int]]:
    try:
        return msgspec.json.decode(files.read_text(path), type=dict[str, list[int]])
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: should map graph names to lists of config indices ({error})") from None
