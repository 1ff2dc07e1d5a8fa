"""The lengths and points of time in a table's cells, in the problem's one unit."""

import re
from collections.abc import Iterable
from functools import lru_cache

from tpuml.core.errors import InputError, option
from tpuml.core.io import tables
from tpuml.scheduling.calendars import HOUR, Clock, Week
from tpuml.scheduling.formats import dates

_UNITS = {
    "seconds": r"s|secs?|seconds?",
    "minutes": r"m|mins?|minutes?",
    "hours": r"h|hrs?|hours?",
    "days": r"d|dys?|days?",
    "weeks": r"w|wks?|weeks?",
}
_PART = r"(\d[\d.,]*|[.,]\d+)\s*([a-z]+)\.?\s*"
_GROUPED = r"(?<![\d.,])[1-9]\d{0,2}\.\d{3}(?![\d.])"
Amount = tuple[tuple[str, str], ...]
"""Numbers as they were typed, each with its unit or with none."""


def unit_named(word: str) -> str:
    return next((unit for unit, pattern in _UNITS.items() if re.fullmatch(pattern, word)), "")


@lru_cache(4096)
def amount_of(word: str) -> Amount:
    """`90`, `1h 30m`, `1:30`, `3 days?` and `PT90M` alike. Anything else is left for the number's reader to refuse."""
    text = re.sub(r"^pt?(?=\d)|(?<=d)t(?=\d)", "", word.lower().rstrip("? "))
    if found := re.fullmatch(r"(\d+):([0-5]\d)(?::([0-5]\d))?", text):
        return (found[1], "hours"), (found[2], "minutes"), (found[3] or "0", "seconds")
    is_months = re.fullmatch(r"P[^T]*M.*", word)
    if len(text) < 100 and not is_months and re.fullmatch(f"(?:{_PART})+", text):
        parts = tuple((number, unit_named(unit)) for number, unit in re.findall(_PART, text))
        if all(unit for _, unit in parts):
            return parts
    return ((word, ""),)


def units_in(words: Iterable[str]) -> set[str]:
    """Of the amounts that are not 0; the empty unit for a bare number."""
    return {unit for word in set(words) for number, unit in amount_of(word) if number.strip("0.,")}


def refuse_unclear_points(cells: list[tuple[int, str]], separator: str) -> None:
    """Where the comma is free to mark decimals, a point before three digits may mark thousands."""
    has_commas = any(re.search(r"\d,\d", word) for _, word in cells)
    has_points = any(re.search(r"\d\.\d", re.sub(_GROUPED, "", word)) for _, word in cells)
    if has_commas or (separator != "," and not has_points):
        for line, word in cells:
            if re.search(_GROUPED, word):
                raise InputError(
                    f"line {line} has {word!r}, where the point could mark decimals or thousands; "
                    "drop it, or add a 0 at the end"
                )


class Times:
    """`bare` is the unit of a number that has none, if that is known."""

    def __init__(self, clock: Clock | None, bare: str) -> None:
        self.clock = clock
        self.bare = bare
        self._seconds = _seconds_in(clock.week) if clock else {}
        self._known: dict[tuple[str, str], float] = {}

    def length(self, word: str, what: str, bare: str = "") -> float:
        if (word, bare) not in self._known:
            self._known[word, bare] = self._length(word, what, bare)
        return self._known[word, bare]

    def _length(self, word: str, what: str, bare: str) -> float:
        total = 0.0
        for number, unit in amount_of(word):
            if re.search(r"\d\s*[a-df-zA-DF-Z]", number):
                raise InputError(f"{what} is {word[:40]!r}; write a number of {', '.join(_UNITS)} of working time")
            value = tables.typed_number(number, what)
            unit = unit or bare or self.bare
            if value and bool(unit) != bool(self.clock):
                lacking = "no unit, and other times have" if self.clock else "a unit, and the durations have none"
                raise InputError(f"{what} is {word!r}, with {lacking}; say what bare numbers are with {option('unit')}")
            total += value * self._seconds.get(unit, 1)
        return total / self.clock.unit_seconds if self.clock else total

    def point(self, word: str, what: str, bare: str = "", is_end: bool = False) -> float:
        """A date, or the time since the plan's begin."""
        if dates.is_date(word):
            return dates.time_of(word, what, self.clock, is_end)
        if self.clock and self.clock.begin and re.fullmatch(r"[3-6]\d{4}([.,]\d+)?", word):
            raise InputError(
                f"{what} is {word}, which could be a spreadsheet's day number; write a date, or add a unit"
            )
        if ":" in word:
            raise InputError(
                f"{what} is {word[:40]!r}, which could be a time of day; add its date, or write hours as 8h"
            )
        return self.length(word, what, bare)


def _seconds_in(week: Week) -> dict[str, int]:
    return {"seconds": 1, "minutes": 60, "hours": HOUR, "days": week.day_seconds, "weeks": week.seconds}
