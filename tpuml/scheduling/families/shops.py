"""Job shops."""

import numpy as np

from tpuml.core.errors import InputError, option
from tpuml.scheduling.formats import jobshop
from tpuml.scheduling.types import Problem

TAILLARD_SEEDS = (
    (840612802, 398197754),
    (1314640371, 386720536),
    (1227221349, 316176388),
    (342269428, 1806358582),
    (1603221416, 1501949241),
    (1357584978, 1734077082),
    (44531661, 1374316395),
    (302545136, 2092186050),
    (1153780144, 1393392374),
    (73896786, 1544979948),
)
"""Time and machine seeds of ta01 to ta10, from Taillard, "Benchmarks for basic scheduling problems" (1993)."""


def taillard(index: int) -> Problem:
    """One of Taillard's 15 x 15 job shops, exactly, from his generator."""
    if index >= len(TAILLARD_SEEDS):
        raise InputError(f"the family taillard has {len(TAILLARD_SEEDS)} members; lower {option('count')}")
    size = 15
    modulus = 2**31 - 1

    def draws(seed: int) -> np.ndarray:
        return np.array([seed := seed * 16807 % modulus for _ in range(size * size)]).reshape(size, size) / modulus

    times, swaps = map(draws, TAILLARD_SEEDS[index])
    routes = np.tile(np.arange(size), (size, 1))
    for route, row in zip(routes, swaps, strict=True):
        for step, draw in enumerate(row):
            other = step + int(draw * (size - step))
            route[[step, other]] = route[[other, step]]
    return jobshop.from_routes(list(routes), list(1 + (times * 99).astype(int)), size, f"ta{index + 1:02}")


def uniform(size: int, random: np.random.Generator) -> Problem:
    """Random routes and durations from 1 to 99, as in the paper."""
    jobs, machines = shape(size, random)
    return _shop(random.random((jobs, machines)).argsort(1), random.integers(1, 100, (jobs, machines)))


def staged(size: int, random: np.random.Generator) -> Problem:
    """Every job passes the same two or three stages, each in its own order."""
    jobs, machines = shape(size, random)
    stage = np.arange(machines) * random.choice([2, 2, 2, 3]) // machines
    routes = (stage + random.random((jobs, machines))).argsort(1)
    return _shop(routes, _durations(routes.shape, random))


def flow(size: int, random: np.random.Generator) -> Problem:
    """Routes that stray more or less from one common line."""
    jobs, machines = shape(size, random)
    routes = (np.linspace(0, 1, machines) + random.normal(0, random.uniform(0, 0.4), (jobs, machines))).argsort(1)
    return _shop(routes, _durations(routes.shape, random))


def bottleneck(size: int, random: np.random.Generator) -> Problem:
    """Some machines are slower than others, and some jobs longer."""
    jobs, machines = shape(size, random)
    routes = random.random((jobs, machines)).argsort(1)
    slowness = random.lognormal(0, 0.25, machines)[routes] * random.lognormal(0, random.uniform(0, 0.4), (jobs, 1))
    return _shop(routes, np.ceil(_durations(routes.shape, random) * slowness))


def reentrant(size: int, random: np.random.Generator) -> Problem:
    """Jobs of different lengths that skip some machines and revisit others."""
    jobs, machines = shape(size, random)
    popularity = random.dirichlet(np.full(machines, random.uniform(3, 40)))
    routes = [random.choice(machines, random.integers(1, 2 * machines), p=popularity) for _ in range(jobs)]
    durations = _durations((jobs, 2 * machines), random)
    return jobshop.from_routes(
        routes, [row[: len(route)] for row, route in zip(durations, routes, strict=True)], machines
    )


def shape(size: int, random: np.random.Generator) -> tuple[int, int]:
    machines = max(1, round(np.sqrt(size / np.exp(random.triangular(-0.3, 0.2, 1.9)))))
    return max(1, round(size / machines)), machines


def _durations(size: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    kind = random.random()
    if kind < 0.6:
        return random.integers(1, random.choice([100, 200]), size)
    if kind < 0.75:
        return random.integers(random.integers(5, 50), 100, size)
    return np.ceil(random.lognormal(3.5, random.uniform(0.4, 1.3), size))


def _shop(routes: np.ndarray, durations: np.ndarray) -> Problem:
    return jobshop.from_routes(list(routes), list(durations), routes.shape[1])
