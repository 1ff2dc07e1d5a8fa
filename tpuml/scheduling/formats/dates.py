"""Dates as people and their programs write them."""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from dateutil import parser

from tpuml.core.errors import InputError, option
from tpuml.core.io import files
from tpuml.scheduling.calendars import Clock

_DAY_AND_MONTH = re.compile(r"(?<![\d./-])(\d\d?)([./-])(\d\d?)\2\d{2,4}(?!\d)")
_DATE = re.compile(r"\d([./-])\d\d?\1\d|(?i:(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))")
_DEFAULTS = datetime(2000, 1, 1, 0), datetime(2004, 3, 2, 1)
"""A part that a text lacks differs between its readings with these."""
_LONGEST = 60
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


class Moment(NamedTuple):
    when: datetime
    has_time: bool


def is_date(word: str) -> bool:
    return bool(_DATE.search(word[:_LONGEST]))


def shown_order(words: Iterable[str]) -> bool | None:
    """Whether the day comes first, if a number over 12 shows it."""
    found = {}
    for word in words:
        if (parts := _DAY_AND_MONTH.search(word[:_LONGEST])) and max(int(parts[1]), int(parts[3])) > 12:
            found[int(parts[1]) > 12] = word
    if len(found) > 1:
        raise InputError(f"has the day first in {found[True]!r}, and the month in {found[False]!r}; write them alike")
    return next(iter(found), None)


def parse(word: str, what: str, day_first: bool | None) -> Moment:
    readings = _readings(word, day_first) if len(word) <= _LONGEST else []
    if not readings:
        raise InputError(f"{what} is {word[:_LONGEST]!r}; write a whole date without a time zone, as 2027-01-31 08:00")
    if len(readings) > 1:
        days = " or ".join(f"{own.when:%d %B %Y}" for own in readings)
        raise InputError(f"{what} is {word!r}, which could be {days}; say which with {option('date_order')}")
    return readings[0]


@lru_cache(4096)
def _readings(word: str, day_first: bool | None) -> list[Moment]:
    parts = _DAY_AND_MONTH.search(word)
    orders = (
        [False] if not parts else [day_first] if day_first is not None else [True] if parts[2] == "." else [False, True]
    )
    weekday = word[:3].lower()
    readings = []
    for order in orders:
        try:
            first, second = (parser.parse(word, default=own, dayfirst=order, tzinfos=_no_zone) for own in _DEFAULTS)
        except (ValueError, ArithmeticError):
            continue
        obeys_order = not parts or first.day == int(parts[1 if order else 3])
        obeys_weekday = weekday not in _WEEKDAYS or weekday == _WEEKDAYS[first.weekday()]
        if first.date() == second.date() and obeys_order and obeys_weekday:
            readings.append(Moment(first, first == second))
    return list(dict.fromkeys(readings))


def _no_zone(name: str | None, offset: int | None) -> None:
    if name or offset is not None:
        raise ValueError


def time_of(word: str, what: str, clock: Clock | None, is_end: bool = False) -> float:
    """A date as a problem's time. A day without an hour stands for its start, or for its end."""
    if clock is None or clock.begin is None:
        raise InputError(
            f"{what} is the date {word[:_LONGEST]!r}; give a calendar, with {option('begin')} and {option('work')}"
        )
    when, has_time = parse(word, what, clock.day_first)
    return clock.time_of(when + timedelta(days=is_end and not has_time))


def start_of(word: str, what: str, clock: Clock | None) -> float:
    """The same for a task's start, which must be in working time."""
    start = time_of(word, what, clock)
    assert clock
    when, has_time = parse(word, what, clock.day_first)
    if not (clock.is_working(when) if has_time else time_of(word, what, clock, is_end=True) > start):
        raise InputError(f"{what} is {word!r}, when nobody works; correct it, {option('work')} or {option('holidays')}")
    return start


def moment_of(value: str | date, what: str, day_first: bool | None) -> datetime:
    """Of an option."""
    when = parse(str(value), what, day_first).when
    if not 1900 <= when.year <= 9000:
        raise InputError(f"{what} is in the year {when.year}; correct it")
    return when


def holidays(path: files.PathLike, day_first: bool | None) -> frozenset[date]:
    """A date or a range a line, which a name may follow. The first line may be a header."""
    lines = [(line, text.partition("#")[0].strip()) for line, text in enumerate(files.read_text(path).split("\n"), 1)]
    lines = [(line, text) for line, text in lines if text.strip(",;\t")]
    if lines and not re.search(r"\d[./-]\d", lines[0][1]) and not is_date(lines[0][1]):
        del lines[0]
    day_first = shown_order(text for _, text in lines) if day_first is None else day_first
    days: set[date] = set()
    for line, text in lines:
        what = f"line {line} of {path}"
        numeric = re.findall(r"\d+[./-]\d+[./-]\d+", text)
        words = numeric or [re.split(r"[;\t]|,(?!\s*\d{4})", text)[0].strip('" ')]
        if len(words) > 2 or (len(words) == 2 and not re.search(r"\d\s*(\.\.+|to|\s-\s|\N{EN DASH})\s*\d", text)):
            raise InputError(f"{what} has several dates; write one a line, or a range as 2027-12-24 to 2027-12-31")
        first, last = (moment_of(word, what, day_first).date() for word in (words[0], words[-1]))
        if not 0 <= (last - first).days <= 366:
            raise InputError(f"{what} should give the earlier date first, and span a year at most")
        days.update(first + timedelta(step) for step in range((last - first).days + 1))
    return frozenset(days)
