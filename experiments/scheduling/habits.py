"""The shipped scheduler's last stage: `MODEL OUT FOLDER...`, where each folder's folders hold a family of graphs each.

Gradients keep the leanings near where they began. So each family also gets a wide search for one set of leanings. Where
that beats the model's own on other graphs of the family, the head is fitted to it; elsewhere, to what it gives now.
"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from experiments import tables
from tpuml import configure_process, scheduling
from tpuml.core.runtime import kernels
from tpuml.core.store import model_file
from tpuml.scheduling.engine import packing, simulator
from tpuml.scheduling.engine.instance import Instance, build
from tpuml.scheduling.engine.signals import PLAIN_SIGNALS, SIGNALS
from tpuml.scheduling.policy import trained
from tpuml.scheduling.policy.base import by_task
from tpuml.scheduling.policy.local import features, leanings

SEARCHED_GRAPHS = 25
ROUNDS = 8
WIDE = 1.5
NARROW = 0.7
"""The first deviations of the two searches."""
CANDIDATES = 24
DISTRUST = np.array([-4.0 * name.startswith("trust") + 5 * name.startswith("long") for name in leanings.NAMES])
"""A start that is nearly a plain rule."""
HEAD = ("overview", "leanings")
FITTING_STEPS = 20_000


class Graph(NamedTuple):
    instance: Instance
    coefficients: np.ndarray
    leanings: np.ndarray
    overview: np.ndarray
    """What the head is given."""


def read_family(model: model_file.Model, folder: Path) -> list[Graph]:
    policy = trained.load(model)[1]
    graphs = []
    for path in sorted(folder.iterdir()):
        instance = packing.settled(build(problem := scheduling.read(path)))
        graph = policy.graph(problem, instance, features.bucket(len(instance.order), len(problem.edges)))
        encoded, overview = encode(policy.module, model.weights, graph)
        outputs = by_task(graph, np.asarray(encoded))
        graphs.append(Graph(instance, outputs[:, :PLAIN_SIGNALS], outputs[0, SIGNALS:], np.asarray(overview)))
    return graphs


@jax.jit(static_argnums=0)
def encode(module: nn.Module, weights: Any, graph: Any) -> tuple[jax.Array, jax.Array]:
    seen = []

    def note(call: Any, arguments: Any, keywords: Any, context: Any) -> Any:
        seen.extend(arguments * (context.module.name == HEAD[0] and context.method_name == "__call__"))
        return call(*arguments, **keywords)

    with nn.intercept_methods(note):
        return module.apply({"params": weights}, graph)[0], seen[0]


def ratios(graphs: list[Graph], candidates: np.ndarray) -> np.ndarray:
    """For each row of leanings, the mean makespan over that of each graph's own."""

    def of_graph(graph: Graph) -> np.ndarray:
        rows = np.vstack([graph.leanings, candidates])
        tilted = leanings.tilted(graph.instance, graph.coefficients, rows)
        own, *costs = simulator.draw(graph.instance, tilted, kernels.streams(len(rows), 0), np.zeros(len(rows))).cost
        return np.divide(costs, own)

    return np.mean([*map(of_graph, graphs)], axis=0)


def searched(graphs: list[Graph], mean: np.ndarray, spread: float) -> np.ndarray:
    """By the cross-entropy method, on other graphs in each round."""
    random = np.random.default_rng(0)
    deviation = np.full(leanings.COUNT, spread)
    for _ in range(ROUNDS):
        candidates = random.normal(mean, deviation, (CANDIDATES, leanings.COUNT))
        some = [graphs[index] for index in random.choice(len(graphs), len(graphs) // 3, replace=False)]
        best = candidates[np.argsort(ratios(some, candidates))[: CANDIDATES // 4]]
        deviation = 0.6 * deviation + 0.4 * best.std(axis=0)
        mean = best.mean(axis=0)
    return mean


def targets(name: str, graphs: list[Graph], found: np.ndarray) -> np.ndarray:
    """The search goes on from the best of what it has found for any family."""
    own = np.array([graph.leanings for graph in graphs])
    if not is_plain(graphs):
        return own
    start = found[ratios(graphs[:SEARCHED_GRAPHS], found).argmin()]
    best = searched(graphs[:SEARCHED_GRAPHS], start, NARROW)
    [ratio] = ratios(graphs[SEARCHED_GRAPHS:], best[None])
    tables.row(name, ratio, digits=4)
    return np.broadcast_to(best, own.shape) if ratio < 1 else own


def is_plain(graphs: list[Graph]) -> bool:
    return not any(graph.instance.extras for graph in graphs)


def fitted(head: Any, overviews: np.ndarray, wanted: np.ndarray) -> Any:
    optimiser = optax.adam(optax.cosine_decay_schedule(2e-3, FITTING_STEPS))

    def loss(head: Any, rows: jax.Array) -> jax.Array:
        first, last = (head[name] for name in HEAD)
        given = jnp.tanh(jnp.asarray(overviews)[rows] @ first["kernel"] + first["bias"]) @ last["kernel"] + last["bias"]
        return optax.huber_loss(given, jnp.asarray(wanted)[rows]).mean()

    def step(carried: Any, rows: jax.Array) -> tuple[Any, None]:
        head, moments = carried
        updates, moments = optimiser.update(jax.grad(loss)(head, rows), moments)
        return (optax.apply_updates(head, updates), moments), None

    batches = np.random.default_rng(0).integers(len(wanted), size=(FITTING_STEPS, 128))
    return jax.device_get(jax.lax.scan(step, (head, optimiser.init(head)), batches)[0][0])


def main(source: str, out: str, *folders: str) -> None:
    model = trained.load(source)[0]
    families = {own.name: read_family(model, own) for folder in folders for own in sorted(Path(folder).iterdir())}
    found = [
        searched(graphs[:SEARCHED_GRAPHS], start, WIDE)
        for graphs in filter(is_plain, families.values())
        for start in (graphs[0].leanings, DISTRUST)
    ]
    tables.header("family", "makespan over the model's")
    wanted = np.concatenate([targets(name, graphs, np.array(found)) for name, graphs in families.items()])
    overviews = np.array([graph.overview for graphs in families.values() for graph in graphs])
    head = fitted({name: model.weights[name] for name in HEAD}, overviews, wanted)
    model_file.save(replace(model, weights={**model.weights, **head}), out)


if __name__ == "__main__":
    configure_process()
    main(*sys.argv[1:])
