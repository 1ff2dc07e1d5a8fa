"""Computation graphs, query plans, workflows and projects."""

import math
from itertools import pairwise

import numpy as np

from tpuml.core.errors import InputError, option
from tpuml.scheduling.types import PROCESSOR, Problem

MAX_DENSE_TASKS = 10_000


def layered(size: int, random: np.random.Generator) -> Problem:
    """The paper's layered computation graph."""
    return _computation(size, _layered_edges(size, random.uniform(0.25, 0.5), 0.2, random), random)


def erdos_renyi(size: int, random: np.random.Generator) -> Problem:
    """The paper's random computation graph: each pair is joined with probability 0.05."""
    return _computation(size, _random_edges(np.zeros(size), 0.05, 0, random), random)


def block_model(size: int, random: np.random.Generator) -> Problem:
    """The paper's computation graph of four communities."""
    return _computation(size, _random_edges(random.permutation(size) % 4, 0.3, 0.001, random), random)


def queries(size: int, random: np.random.Generator) -> Problem:
    """Many small trees of stages that share one large pool. The graph is wide."""
    root = np.flatnonzero((random.random(size) < 1 / random.uniform(4, 12)) | (np.arange(size) == 0))
    first = root[np.searchsorted(root, np.arange(size), side="right") - 1]
    stage = np.flatnonzero(first < np.arange(size))
    parent = np.maximum(first[stage], stage - random.geometric(0.6, len(stage)))
    need = np.where(random.random(size) < random.random(), 100, random.integers(1, 250, size))
    duration = random.lognormal(5, random.uniform(0.7, 1.5), size).round(2) + 1
    capacity = max(250, round(min(size, 2000) * random.uniform(1, 8)))
    return _problem(duration, np.column_stack([stage, parent]), {"slots": capacity}, need[:, None])


def workflow(size: int, random: np.random.Generator) -> Problem:
    """Sparse layers on identical processors."""
    edges = _layered_edges(size, random.uniform(0.2, 0.8), min(random.uniform(0, 0.15), 30 / size), random)
    duration = np.ceil(random.lognormal(3, random.uniform(0.3, 1.3), size))
    processors = max(2, round(math.sqrt(size) * random.uniform(0.15, 0.7)))
    return _problem(duration, edges, {PROCESSOR: processors}, np.ones((size, 1)))


def pipeline(size: int, random: np.random.Generator) -> Problem:
    """Each task follows one or two of the last few. The graph is deep and chain-like."""
    later = np.repeat(np.arange(1, size), 2)
    earlier = later - random.integers(1, random.integers(8, 40), len(later))
    return _computation(size, np.column_stack([earlier, later])[earlier >= 0], random)


def project(size: int, random: np.random.Generator) -> Problem:
    """Activities that each hold several of four scarce resources."""
    later = random.integers(size, size=round(size * random.uniform(1.4, 2.1)))
    earlier = later - 1 - random.integers(max(1, min(size // 3, 60)), size=len(later))
    used = random.random((size, 4)) < random.choice([0, 0.33, 0.67, 1])
    used[np.arange(size), random.integers(4, size=size)] = True
    capacity = np.ceil(10 + random.uniform(0.3, 4.5) * used.mean() * random.uniform(7, 13, 4))
    need = used * random.integers(1, 11, (size, 4))
    resources = {f"r{i}": c for i, c in enumerate(capacity)}
    return _problem(random.integers(1, 11, size), np.column_stack([earlier, later])[earlier >= 0], resources, need)


def _computation(size: int, edges: np.ndarray, random: np.random.Generator) -> Problem:
    component = random.choice(4, size, p=[0.3, 0.3, 0.3, 0.1])
    memory = random.normal(np.array([0.5, 1, 3, 5])[component], np.array([0.5, 1, 1, 1])[component]).clip(0)
    need = np.eye(3)[random.choice(3, size, p=[1 / 6, 1 / 6, 2 / 3])]
    return _problem(np.round(100 * memory) + 1, edges, {"type0": 1, "type1": 1, "type2": 4}, need)


def _random_edges(community: np.ndarray, inside: float, across: float, random: np.random.Generator) -> np.ndarray:
    if len(community) > MAX_DENSE_TASKS:
        raise InputError(
            f"this family's edges grow with the square of its size; keep {option('size')} to {MAX_DENSE_TASKS:,}"
        )
    chance = np.where(community[:, None] == community, np.float32(inside), np.float32(across))
    return np.argwhere(np.triu(random.random(chance.shape, np.float32) < chance, 1))


def _layered_edges(size: int, width: float, density: float, random: np.random.Generator) -> np.ndarray:
    mean = size / math.ceil(math.sqrt(size * (1 / width - 1)))
    ends = np.cumsum(random.integers(math.ceil(0.25 * mean), max(1, math.floor(1.75 * mean)) + 1, size))
    first = np.concatenate([[0], ends[ends < size], [size]])
    edges = [np.zeros((0, 2), int)]
    for upper, lower in pairwise(np.arange(*span) for span in pairwise(first)):
        large, small = sorted((upper, lower), key=len, reverse=True)
        total = round(density * len(large) * len(small) + (1 - density) * len(large))
        degree = total // len(large) + (random.permutation(len(large)) < total % len(large))
        centre = np.linspace(0, len(small) - 1, len(large)).round().astype(int)
        low = np.clip(centre - (degree - 1) // 2, 0, len(small) - degree)
        run = np.arange(total) + np.repeat(low - np.cumsum(degree) + degree, degree)
        edges.append(np.sort(np.column_stack([np.repeat(large, degree), small[run]]), axis=1))
    layers = len(first) - 1
    count = math.ceil(sum(map(len, edges)) * 0.14 / 0.86)
    if layers > 2:
        source = random.integers(layers - 2, size=count)
        target = random.integers(source + 2, layers)
        at = random.random(count)
        spots = (source, at), (target, np.minimum(at + random.uniform(0, 0.2, count), 0.999))
        edges.append(np.column_stack([first[layer] + (x * np.diff(first)[layer]).astype(int) for layer, x in spots]))
    return np.concatenate(edges)


def _problem(duration: np.ndarray, edges: np.ndarray, resources: dict[str, float], need: np.ndarray) -> Problem:
    size = len(duration)
    return Problem(
        name="problem",
        ids=[f"t{task}" for task in range(size)],
        duration=duration.astype(float),
        edges=np.column_stack(np.divmod(np.unique(edges[:, 0] * size + edges[:, 1]), size)).astype(np.int32),
        resources=list(resources),
        capacity=np.array(list(resources.values()), float),
        needs=np.argwhere(need).astype(np.int32),
        amount=need[need > 0].astype(float),
    )
