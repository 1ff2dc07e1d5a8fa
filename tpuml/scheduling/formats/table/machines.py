"""Cells of machines: `/`, `|` or ` or ` between names is a choice, and a comma, a semicolon or ` + ` means all."""

import itertools
import math
import re
from collections.abc import Iterable

from tpuml.core.errors import InputError
from tpuml.core.io import tables
from tpuml.scheduling.formats.table.columns import folded, is_blank

_MOST_WAYS = 1000
Needs = dict[str, float]


class Machines:
    """Names that differ only in letter case, spaces, a final point or Unicode form are one, spelt as it first was."""

    def __init__(self, pools: Iterable[str]) -> None:
        self._pools = {folded(name): name for name in pools}
        self.names: dict[str, str] = {}
        self._known: dict[tuple[str, ...], list[Needs]] = {}

    def ways(self, cells: list[str], alternatives: list[str], line: int) -> list[Needs]:
        """What each way to run a task needs. The alternatives may stand in for its first machine."""
        if (key := (*cells, *alternatives)) not in self._known:
            self._known[key] = self._ways(cells, alternatives, line)
        return self._known[key]

    def _ways(self, cells: list[str], alternatives: list[str], line: int) -> list[Needs]:
        groups = [group for cell in cells for group in self._groups(cell, line)]
        if others := [needs for cell in alternatives for group in self._groups(cell, line) for needs in group]:
            groups[:1] = [[*itertools.chain(*groups[:1]), *others]]
        if math.prod(map(len, groups)) > _MOST_WAYS:
            raise InputError(f"line {line} gives more than {_MOST_WAYS:,} ways to run one task; give it fewer")
        ways = []
        for chosen in itertools.product(*groups):
            needs = {name: amount for own in chosen for name, amount in own.items()}
            if len(needs) == len(chosen) and needs not in ways:
                ways.append(needs)
        if not ways:
            raise InputError(f"line {line} needs one resource twice; name it once, with its amount as in Crew[200%]")
        return ways

    def _groups(self, cell: str, line: int) -> list[list[Needs]]:
        parts = [cell] if folded(cell) in self._pools else re.split(r"[;\n]| \+ |,(?!\d+%)", cell)
        return [choice for part in map(str.strip, parts) if not is_blank(part) and (choice := self._choice(part, line))]

    def _choice(self, part: str, line: int) -> list[Needs]:
        choice = []
        for word in [part] if folded(part) in self._pools else re.split(r"(?i)[/|]| or ", part):
            name, amount = word.strip(), 1.0
            if found := re.fullmatch(r"(.*?)\s*\[([^\]]*?)(%?)\]", name):
                name = found[1]
                amount = tables.typed_number(found[2], f"the amount of {name!r} on line {line}") / (
                    100 if found[3] else 1
                )
            if not is_blank(name):
                key = folded(name)
                choice.append({self.names.setdefault(key, self._pools.get(key, " ".join(name.split()))): amount})
        return choice
