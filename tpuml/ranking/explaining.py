"""Which layout choices set the predicted best config apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.store.model_file import ModelLike
from tpuml.ranking import schema
from tpuml.ranking.predicting import predict
from tpuml.ranking.types import Ranking


@dataclass(frozen=True)
class Difference:
    """A node at which the best config departs from the commonest choice."""

    node: int
    operation: str
    shape: list[int]
    layouts: dict[str, list[int]]
    """Minor to major, of the output and the operands that the best config sets."""
    usual: dict[str, list[int]]
    """The same for the node's commonest choice."""
    effect: float
    """How much the best config's score rises if this node alone takes its usual choice."""

    def __str__(self) -> str:
        new, old = (
            ", ".join(f"{k} {v}" for k, v in own.items()) or "the compiler's choice"
            for own in (self.layouts, self.usual)
        )
        return f"{self.effect:+.3f} node {self.node}, {self.operation} {self.shape}: {new}; usually {old}"


def explain(
    ranking: Ranking, model: ModelLike | Sequence[ModelLike] | None = None, *others: ModelLike, seed: int = 0
) -> list[Difference]:
    """Where the first config departs from the graph's commonest choices, the most valuable first.

    Args:
        ranking: Of a layout graph.
        model: As for `predict`.
        others: As for `predict`.
        seed: As for `predict`.
    """
    graph = ranking.graph
    packed = ranking.graph.configs
    if graph.is_tile:
        raise InputError(
            f"{graph.name}: is a tile graph, which has no layout choices; only layout graphs can be explained"
        )
    best = packed.choice[ranking.order[0]]
    usual = np.array([np.bincount(own).argmax() for own in packed.choice.T])
    differing = np.flatnonzero(best != usual)
    variants = np.tile(best, (len(differing) + 1, 1))
    variants[np.arange(len(differing)), differing] = usual[differing]
    scores = predict(
        replace(graph, configs=packed._replace(choice=variants), runtime=None), model, *others, seed=seed
    ).scores
    assert scores is not None
    found = []
    for index, score in zip(differing, scores, strict=False):
        node = int(graph.configurable[index])
        first = packed.first[index]
        shape = [int(size) for size in graph.features[node, schema.DIMENSIONS] if size]
        layouts = (schema.layouts(packed.table[first + choice[index]]) for choice in (best, usual))
        found.append(Difference(node, schema.operation(graph.opcode[node]), shape, *layouts, float(score - scores[-1])))  # type: ignore[call-arg, arg-type]
    return sorted(found, key=lambda difference: -difference.effect)
