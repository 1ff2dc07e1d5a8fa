"""A problem as a record of the shards. Its keys are the stored format, so a renamed field needs its old one."""

from typing import Any, get_args

import numpy as np

from tpuml.core.store.shards import Item, Record, Shards
from tpuml.scheduling import terms
from tpuml.scheduling.settings import ObjectiveName
from tpuml.scheduling.types import Problem

_ARRAYS = ("duration", "edges", "capacity", "needs", "amount", "first_mode", "family")
_TABLES: dict[str, Any] = {
    "dates": terms.Dates,
    "lags": terms.Lags,
    "setups": terms.Setups,
    "breaks": terms.Breaks,
    "bandwidth": terms.Bandwidth,
}
"""Each column is stored as `table.column`. What a problem lacks is left out, and so is the objective makespan."""


def of_problem(problem: Problem) -> Record:
    record = {name: array for name in _ARRAYS if (array := getattr(problem, name)) is not None}
    for name in _TABLES:
        if table := getattr(problem, name):
            record |= {f"{name}.{column}": array for column, array in table._asdict().items()}
    if objective := get_args(ObjectiveName).index(problem.objective):
        record["objective"] = np.array([objective])
    return record


def read_problem(shards: Shards, item: Item) -> Problem:
    """Its tasks, resources and families have no names."""
    record = shards.read(item)
    parts: dict[str, Any] = {name: record[name] for name in _ARRAYS if name in record}
    for name, kind in _TABLES.items():
        if f"{name}.{kind._fields[0]}" in record:
            parts[name] = kind(*(record[f"{name}.{column}"] for column in kind._fields))
    objective = get_args(ObjectiveName)[record["objective"][0] if "objective" in record else 0]
    return Problem(name=item.name, ids=(), resources=(), objective=objective, **parts)
