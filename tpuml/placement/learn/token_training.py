"""Link prediction, which trains the circuit token."""

from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import optax
from scipy.stats import rankdata

from tpuml.core.runtime import padding
from tpuml.core.runtime.jit import Compiled
from tpuml.core.settings import Training
from tpuml.core.store.model_file import Model
from tpuml.core.store.shards import Item, Shards
from tpuml.core.train.objective import Batch, Evaluation, Metrics, Objective, Plan
from tpuml.core.values import Tree
from tpuml.placement.learn import records
from tpuml.placement.policy import autoencoder, features
from tpuml.placement.policy.autoencoder import GraphEncoder
from tpuml.placement.settings import FEATURES_VERSION, TASK, Network, Settings

_HELD_OUT = {"valid": (0.0, 0.05), "test": (0.05, 0.15)}
"""The stretch of each circuit's shuffled edges that training never sees."""
_JUDGED_CIRCUITS = 32


@Compiled
def _embed(weights: Tree, graph: jraph.GraphsTuple) -> Tree:
    return GraphEncoder().apply({"params": weights}, graph)[0]


@dataclass(frozen=True, kw_only=True)
class TokenSettings(Training):
    variational: bool
    circuits: int
    network: Network
    """The policy's, which sets the macros in the graph."""

    @classmethod
    def within(cls, settings: Settings) -> "TokenSettings":
        token = {**asdict(settings.token), "steps": min(settings.token.steps, settings.steps)}
        rhythm: dict[str, Any] = {
            "checkpoint_every": settings.checkpoint_every,
            "validate_every": 100,
            "seed": settings.seed,
            "precision": settings.precision,
        }
        return cls(**token, **rhythm, warmup=0, final_rate=1, clip=0, network=settings.network)


class _Circuit(NamedTuple):
    graph: jraph.GraphsTuple
    """With the training edges alone."""
    edges: np.ndarray
    """All its edges, shuffled."""


def link_scores(positive: np.ndarray, negative: np.ndarray) -> tuple[float, float]:
    """Area under the ROC curve, and average precision."""
    scores = np.concatenate([positive, negative])
    count = len(positive)
    area = (rankdata(scores)[:count].sum() - count * (count + 1) / 2) / (count * len(negative))
    return float(area), float(np.mean(rankdata(-positive, "max") / rankdata(-scores, "max")[:count]))


class TokenObjective(Objective):
    task = TASK
    features_version = FEATURES_VERSION
    settings: TokenSettings

    def __init__(self, shards: Shards, settings: TokenSettings) -> None:
        self.shards = shards
        self.settings = settings
        self.data = shards.manifest["sha256"]
        nodes, pairs = (max(item.sizes[name] for item in shards.train) for name in ("macros", "pairs"))
        nodes = min(settings.network.context, nodes)
        self._bucket = padding.bucket(nodes + 1, 8, 64), autoencoder.edge_bucket(min(pairs, nodes * (nodes - 1) // 2))
        self._circuit = lru_cache(1024)(self._read)

    def _read(self, index: int) -> _Circuit:
        item: Item = self.shards.train[index]
        macros = records.read_macros(self.shards, item)
        network = self.settings.network
        graph = features.circuit_graph(macros, features.placing_order(macros, network)[: network.context])
        edges = np.random.default_rng(index).permutation(np.column_stack([graph.senders, graph.receivers]))
        return _Circuit(padding.single(graph.nodes, *edges[int(_HELD_OUT["test"][1] * len(edges)) :].T), edges)

    def _padded(self, chosen: list[_Circuit]) -> list[jraph.GraphsTuple]:
        return [padding.pad(circuit.graph, *self._bucket) for circuit in chosen]

    def init(self, key: jax.Array) -> Tree:
        return GraphEncoder().init(key, self._padded([self._circuit(0)])[0])["params"]

    def plan(self, step: int) -> Plan:
        count = len(self.shards.train)
        return Plan(step, self._bucket, self.random(step).permutation(count)[: self.settings.circuits].tolist())

    def load(self, plan: Plan) -> Batch:
        return Batch(padding.stack(plan.filled(self._padded([self._circuit(index) for index in plan.needed]))))

    def loss(self, weights: Tree, batch: Batch, key: jax.Array) -> tuple[jax.Array, Metrics]:
        """The circuits are joined block-diagonally: pairs across circuits are negatives."""
        encoded: Tree = jax.vmap(lambda graph: GraphEncoder().apply({"params": weights}, graph))(batch.slots)
        mean, log_deviation = encoded
        real = jax.vmap(padding.node_mask)(batch.slots) * batch.weight[:, None]
        code = mean + self.settings.variational * jax.random.normal(key, mean.shape) * jnp.exp(log_deviation)

        def linked(graph: jraph.GraphsTuple, own: jax.Array) -> jax.Array:  # the logit of each training edge
            return jnp.sum(own[graph.senders] * own[graph.receivers], axis=1)

        edge = (jnp.arange(batch.slots.senders.shape[1]) < batch.slots.n_edge[:, :1]) * batch.weight[:, None]
        nodes = real.sum()
        links = jnp.maximum(2 * edge.sum(), 1)
        favour = (nodes**2 - links) / links

        def as_positive(logit: jax.Array) -> jax.Array:  # every pair is first counted as a negative
            return favour * jax.nn.softplus(-logit) - jax.nn.softplus(logit)

        flat = code.reshape(-1, code.shape[-1])
        counted = real.ravel()
        total = counted @ optax.sigmoid_binary_cross_entropy(flat @ flat.T, 0.0) @ counted
        total += 2 * jnp.sum(edge * as_positive(jax.vmap(linked)(batch.slots, code)))
        total += jnp.sum(real * as_positive(jnp.sum(code**2, axis=-1)))
        divergence = jnp.sum(real[..., None] * (mean**2 + jnp.exp(2 * log_deviation) - 1 - 2 * log_deviation)) / 2
        return total / (2 * (nodes**2 - links)) + self.settings.variational * divergence / nodes**2, {}

    def evaluate(self, weights: Tree, state: Tree) -> Evaluation | None:
        """Held-out edges against as many other pairs: of the joined circuits, as in the paper, and within each."""
        circuits = [self._circuit(index) for index in range(min(len(self.shards.train), _JUDGED_CIRCUITS))]
        sizes = np.array([len(circuit.graph.nodes) for circuit in circuits])
        code = np.concatenate(
            [np.asarray(_embed(weights, g))[:n] for g, n in zip(self._padded(circuits), sizes, strict=True)]
        )
        first = np.cumsum(sizes) - sizes
        random = np.random.default_rng(0)
        metrics = {}
        known = np.concatenate([circuit.edges + start for circuit, start in zip(circuits, first, strict=True)])
        for split, (low, high) in _HELD_OUT.items():
            held = [c.edges[int(low * len(c.edges)) : int(high * len(c.edges))] for c in circuits]
            home = np.repeat(np.arange(len(circuits)), [len(edges) for edges in held])
            positive = np.concatenate(held) + first[home, None]
            twice = np.tile(home, 4)[:, None]
            drawn = {
                "": random.integers(len(code), size=(len(twice), 2)),
                "_within": first[twice] + random.integers(sizes[twice], size=(len(twice), 2)),
            }
            for scope, pairs in drawn.items():
                pairs = np.sort(random.permutation(pairs), axis=1)
                negative = pairs[(pairs[:, 0] < pairs[:, 1]) & ~np.isin(pairs @ [len(code), 1], known @ [len(code), 1])]
                if not len(negative):
                    return None
                scores = (code[edges].prod(axis=1).sum(axis=1) for edges in (positive, negative[: len(positive)]))
                metrics[f"{split}_auc{scope}"], metrics[f"{split}_precision{scope}"] = link_scores(*scores)
        return Evaluation(-metrics["valid_auc"], metrics)

    def export(self, weights: Tree) -> Model:
        return Model(TASK, {"token": asdict(self.settings)}, {"token": weights})

    def adopt(self, model: Model) -> Tree:
        return model.weights["token"]
