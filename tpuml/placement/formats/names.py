"""Finding nodes by name."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from tpuml.core.errors import InputError, listed


class Names:
    """A name in another letter case is found too, if only one node could be meant."""

    def __init__(self, names: Sequence[str]) -> None:
        self.all = names
        self._exact = {name: node for node, name in enumerate(names)}
        if len(self._exact) < len(names):
            repeated = [name for name, count in Counter(names).items() if count > 1]
            raise InputError(f"the name {listed(repeated)} is repeated; give each node its own")

    @cached_property
    def _folded(self) -> dict[str, int | None]:
        folded: dict[str, int | None] = {}
        for node, name in enumerate(self.all):
            folded[name.lower()] = None if name.lower() in folded else node
        return folded

    def find(self, name: str) -> int | None:
        node = self._exact.get(name)
        return self._folded.get(name.lower()) if node is None else node
