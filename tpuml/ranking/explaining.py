"""Which layout choices set the predicted best config apart."""

from dataclasses import dataclass, replace

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.io import files
from tpuml.core.store.model_file import Model
from tpuml.ranking import schema
from tpuml.ranking.predicting import predict
from tpuml.ranking.types import Ranking


@dataclass(frozen=True)
class Difference:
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


def explain(ranking: Ranking, *models: Model | files.PathLike, seed: int = 0) -> list[Difference]:
    """Where the first config departs from the graph's commonest choices, the most valuable first."""
    graph, packed = ranking.graph, ranking.graph.configs
    if graph.is_tile:
        raise InputError(f"{graph.name}: is a tile graph, which has no layout choices; drop --explain")
    best, usual = packed.choice[ranking.order[0]], np.array([np.bincount(own).argmax() for own in packed.choice.T])
    differing = np.flatnonzero(best != usual)
    variants = np.tile(best, (len(differing) + 1, 1))
    variants[np.arange(len(differing)), differing] = usual[differing]
    scores = predict(replace(graph, configs=packed._replace(choice=variants), runtime=None), *models, seed=seed).scores
    assert scores is not None
    found = []
    for index, score in zip(differing, scores, strict=False):
        node, first = int(graph.configurable[index]), packed.first[index]
        shape = [int(size) for size in graph.features[node, schema.DIMENSIONS] if size]
        layouts = (schema.layouts(packed.table[first + choice[index]]) for choice in (best, usual))
        found.append(Difference(node, schema.operation(graph.opcode[node]), shape, *layouts, float(score - scores[-1])))  # type: ignore[call-arg, arg-type]
    return sorted(found, key=lambda difference: -difference.effect)
