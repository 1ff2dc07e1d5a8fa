"""Synthetic problems by family name."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.settings import check_naturals
from tpuml.scheduling.families import dags, shops, variants
from tpuml.scheduling.types import MAX_TASKS, Problem


class Family(NamedTuple):
    make: Callable[[int, np.random.Generator], Problem]
    sizes: tuple[int, int]
    """The range of task counts when none is given."""
    share: int
    """Its weight in the family `mixed`."""


FAMILIES = {
    "jobshop": Family(shops.uniform, (150, 900), 50),
    "staged": Family(shops.staged, (100, 750), 12),
    "flow": Family(shops.flow, (80, 500), 4),
    "bottleneck": Family(shops.bottleneck, (80, 500), 4),
    "reentrant": Family(shops.reentrant, (80, 500), 4),
    "layered": Family(dags.layered, (150, 750), 8),
    "erdos-renyi": Family(dags.erdos_renyi, (250, 750), 5),
    "block-model": Family(dags.block_model, (150, 750), 6),
    "queries": Family(dags.queries, (100, 500), 3),
    "workflow": Family(dags.workflow, (40, 500), 4),
    "pipeline": Family(dags.pipeline, (100, 500), 2),
    "project": Family(dags.project, (30, 190), 8),
    "flexible": Family(variants.flexible, (50, 320), 42),
    "hybrid": Family(variants.hybrid, (100, 500), 4),
    "open": Family(variants.open_shop, (16, 150), 2),
    "unlike": Family(variants.unlike, (30, 250), 7),
    "plant": Family(variants.plant, (50, 370), 20),
}


def generate(family: str = "jobshop", size: int | None = None, count: int = 1, seed: int = 0) -> Iterator[Problem]:
    """Synthetic problems.

    Args:
        family: jobshop, staged, flow, bottleneck, reentrant, layered, erdos-renyi, block-model, queries, workflow,
            pipeline, project, flexible, hybrid, open, unlike, plant; mixed for all of these; or taillard for his
            ta01 to ta10.
        size: About how many tasks. By default it varies.
        count: How many problems.
        seed: Seed of the generator.
    """
    check_naturals(count=count, seed=seed)
    if family not in (*FAMILIES, "mixed", "taillard"):
        raise InputError(f"there is no family {family!r}; choose from {', '.join(FAMILIES)}, mixed, taillard")
    if size is not None and not 1 <= size <= MAX_TASKS:
        raise InputError(f"a size of {size:,} tasks is not between 1 and {MAX_TASKS:,}; change it")
    if family == "taillard":
        return iter([shops.taillard(index) for index in range(count)])
    return (_one(family, size, index, seed) for index in range(count))


def _one(family: str, size: int | None, index: int, seed: int) -> Problem:
    random = np.random.default_rng([seed, index, zlib.crc32(family.encode())])
    if family == "mixed":
        shares = np.array([entry.share for entry in FAMILIES.values()])
        family = str(random.choice(list(FAMILIES), p=shares / shares.sum()))
    make, sizes, _ = FAMILIES[family]
    size = size or round(np.exp(random.uniform(*np.log(sizes))))
    return replace(make(size, random), name=f"{family}-{index:05}")
