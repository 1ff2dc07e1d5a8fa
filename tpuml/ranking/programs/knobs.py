"""All that can be chosen for a program, as one space; what to try first; and the ranker's guess at each layout."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tpuml.core.errors import InputError, option
from tpuml.core.runtime.clock import start_up
from tpuml.core.store.model_file import Model
from tpuml.ranking.model import trained
from tpuml.ranking.programs import encoding, forms, options, rewriting
from tpuml.ranking.programs.tracing import Traced
from tpuml.ranking.programs.variants import KINDS, Variant
from tpuml.ranking.search.space import Space
from tpuml.ranking.settings import TILE

_CHANGE_HINT = -0.15
"""Most changes do nothing, so each must earn its place."""
_MOST_SITES = 48
"""Of inputs and products, only so many of the largest have a choice of layout."""
_MOST_AT_ONCE = 8
_LEAST_SHARE = 0.25
"""The ranker's favourite has so many layouts at most, each with this share of the best one's gain."""
_MOST_TRIED = 4
"""Values of one of the user's choices that are tried before the model has a say."""


def defaults_of(choices: Mapping[str, Sequence[Any]], function: Callable[..., Any]) -> dict[str, Any]:
    """The function's own default for each choice, or else the first value."""
    parameters = inspect.signature(function).parameters if choices else {}
    takes_any = any(own.kind is own.VAR_KEYWORD for own in parameters.values())
    found = {}
    for name, values in choices.items():
        if name not in parameters and not takes_any:
            raise InputError(f"the function has no keyword {name!r}; check the names in {option('choices')}")
        own = parameters[name].default if name in parameters else inspect.Parameter.empty
        found[name] = values[0] if own is inspect.Parameter.empty else own
    return found


def _largest(traced: Traced, products: dict[str, Any]) -> dict[str, list[Any]]:
    sizes = {f"input {index}": aval.size for index, aval in enumerate(traced.call.jaxpr.in_avals)}
    sizes |= {site: sum(own.aval.size for own in equation.invars) for site, equation in products.items()}
    kept = set(sorted(traced.offers, key=lambda site: -sizes[site])[:_MOST_SITES])
    return {site: own for site, own in traced.offers.items() if site in kept}


class Knobs:
    """The row of zeros is the plain function."""

    def __init__(self, traced: Traced, choices: Mapping[str, Sequence[Any]]) -> None:
        self._traced = traced
        products = rewriting.products(traced.call.jaxpr)
        opcodes = {own.opcode for own in encoding.instructions(traced.module)}
        with start_up():
            offered = options.offered(opcodes)
        defaults = traced.call.defaults
        found = {
            "choices": {name: [defaults[name], *own] for name, own in choices.items()},
            "forms": {site: [None, *forms.offered(equation)] for site, equation in products.items()},
            "options": {name: [None, *values] for name, values in offered.items()},
            "layouts": _largest(traced, products),
        }
        whole = Space.of({(kind, name): own for kind in KINDS for name, own in found[kind].items()})  # type: ignore[arg-type]
        kept = [index for index, own in enumerate(whole.values) if len(own) > 1]
        self._keys: list[Any] = [whole.names[index] for index in kept]
        names = [name if kind in ("choices", "options") else f"{kind}, {name}" for kind, name in self._keys]
        self.space = Space(names, [whole.values[index] for index in kept])
        self.default = np.zeros(len(kept), np.int32)
        self._gains = {index: np.zeros(len(self.space.values[index])) for index in self._of_kind("layouts")}

    def variant(self, row: np.ndarray) -> Variant:
        found: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
        for index in np.flatnonzero(row):
            kind, name = self._keys[index]
            found[kind][name] = self.space.values[index][row[index]]
        return Variant(**found)

    def learn_from(self, model: Model) -> None:
        """What the ranker expects of each layout alone, as a share of the largest effect."""
        if model.statistics["collection"] == TILE:
            raise InputError(f"the model ranks tiles, not layouts; name another with {option('model')}")
        if not self._gains:
            return
        with start_up():
            from tpuml.ranking.model import inference, pruning
        if message := trained.device_mismatch(model, self._traced.device):
            warnings.warn(message, stacklevel=3)
        counts = list(map(len, self._gains.values()))
        sites = list(self._traced.offers)
        singles = np.zeros((sum(counts), len(sites)), np.uint8)
        columns = np.repeat([sites.index(self._keys[index][1]) for index in self._gains], counts)
        singles[np.arange(len(singles)), columns] = np.concatenate([*map(range, counts)])
        scores = inference.config_scores(model, pruning.prune(self._traced.graph), singles)
        gains = (scores[0] - scores) / (abs(scores[0] - scores).max() or 1)
        self._gains = dict(zip(self._gains, np.split(gains, np.cumsum(counts)[:-1]), strict=True))

    def hints(self, rows: np.ndarray) -> np.ndarray:
        changes = np.count_nonzero(np.delete(rows, self._of_kind("choices"), axis=1), axis=1)
        return sum((own[rows[:, index]] for index, own in self._gains.items()), _CHANGE_HINT * changes)

    def first_trials(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """A config for each kind of gain: those that are always tried, and those that follow if there is time."""
        own = [
            {index: int(value)}
            for index in self._of_kind("choices")
            for value in np.unique(np.linspace(1, len(self.space.values[index]) - 1, _MOST_TRIED).round())
        ]
        by_form: dict[str, dict[int, int]] = {}
        for index in self._of_kind("forms"):
            for value, name in enumerate(self.space.values[index][1:], 1):
                by_form.setdefault(name, {})[index] = value
        multiplied = by_form.pop(forms.MULTIPLIED, {})
        flags = self._of_kind("options")
        always = [*own, *by_form.values(), dict.fromkeys(flags[:2], 1), self._favourite()]
        then = [*({index: 1} for index in flags), multiplied]
        return [self._with(changes) for changes in always if changes], list(map(self._with, then))

    def drawn(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Each leaves the default at a rate of its own, so that they range from near it to far from it."""
        rows = random.integers(1, list(map(len, self.space.values)), (count, len(self.default)))
        return (rows * (random.random(rows.shape) < random.random((count, 1)))).astype(np.int32)

    def _favourite(self) -> dict[int, int]:
        tops = sorted(self._gains, key=lambda index: -self._gains[index].max())[:_MOST_AT_ONCE]
        least = _LEAST_SHARE * max((self._gains[index].max() for index in tops), default=0)
        return {index: int(self._gains[index].argmax()) for index in tops if self._gains[index].max() > least}

    def _of_kind(self, kind: str) -> list[int]:
        return [index for index, own in enumerate(self._keys) if own[0] == kind]

    def _with(self, changes: Mapping[int, int]) -> np.ndarray:
        row = self.default.copy()
        row[list(changes)] = list(changes.values())
        return row
