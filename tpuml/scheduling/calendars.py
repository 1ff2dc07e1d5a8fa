"""Working time. A problem counts only that, so a task pauses whenever the whole plant does."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property
from typing import Literal

import numpy as np

from tpuml.core.errors import InputError, option

HOUR = 3600
DAY = 24 * HOUR
USUAL_WEEK = "Mon-Fri 08:00-16:00"
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAYS_BEFORE = 7 * 1050
_DAYS_AFTER = 7 * 5250
"""A calendar reaches 20 years back, for orders that are overdue, and 100 years on."""
_HOURS = r"(\d\d?)(?::([0-5]\d))?\s*-\s*(\d\d?)(?::([0-5]\d))?"


@dataclass(frozen=True)
class Week:
    shifts: tuple[tuple[int, int], ...]
    """When each begins and ends, in seconds from Monday's start."""

    @classmethod
    def parse(cls, text: str) -> "Week":
        """Days, then their hours, any number of times. A shift that ends before it begins runs into the next day."""
        plain = text.lower().replace("\N{EN DASH}", "-")
        parts = re.findall(r"([a-z][a-z\s,-]*)([\d:\s,;-]+)", plain)
        if not parts or "".join(map("".join, parts)).strip() != plain.strip():
            raise _not_a_week(text)
        shifts = []
        for days, hours in parts:
            if not re.fullmatch(rf"(?:{_HOURS}(?:[\s,;]+|$))+", hours):
                raise _not_a_week(text)
            for numbers in re.findall(_HOURS, hours):
                begin, end = (HOUR * int(numbers[at]) + 60 * int(numbers[at + 1] or 0) for at in (0, 2))
                if begin >= DAY or end > DAY:
                    raise _not_a_week(text)
                shifts += [(DAY * day + begin, DAY * (day + (end <= begin)) + end) for day in _weekdays(days, text)]
        shifts.sort()
        if np.any(np.diff([*np.ravel(shifts), shifts[0][0] + 7 * DAY]) < 0):
            raise InputError(f"{option('work', text)} has shifts that overlap; give each hour once")
        return cls(tuple(shifts))

    @property
    def seconds(self) -> int:
        return sum(end - begin for begin, end in self.shifts)

    @property
    def day_seconds(self) -> int:
        """Of the most usual working day."""
        by_day: Counter[int] = Counter()
        for begin, end in self.shifts:
            by_day[begin // DAY] += end - begin
        return Counter(by_day.values()).most_common(1)[0][0]


def _weekdays(days: str, text: str) -> list[int]:
    found = []
    for span in re.findall(r"[a-z]+(?:\s*-\s*[a-z]+)?|-", days):
        ends = [[day for day, name in enumerate(_DAYS) if name.startswith(word.strip())] for word in span.split("-")]
        if any(len(own) != 1 for own in ends):
            raise _not_a_week(text)
        [first], [last] = ends[0], ends[-1]
        found += [(first + step) % 7 for step in range((last - first) % 7 + 1)]
    return found


def _not_a_week(text: str) -> InputError:
    return InputError(f"{option('work', text)} is no working week; write it like 'Mon-Fri 08:00-12:00, 13:00-17:00'")


@dataclass(frozen=True)
class Clock:
    """What a problem's times mean."""

    unit: Literal["hours", "days"]
    week: Week
    begin: datetime | None = None
    """The date of time 0. Without it, times have no dates."""
    holidays: Collection[date] = ()
    """A shift that begins on one is not worked."""
    day_first: bool | None = None
    """How dates such as 1/4/27 are read, if that is known."""

    @property
    def unit_seconds(self) -> int:
        return HOUR if self.unit == "hours" else self.week.day_seconds

    @cached_property
    def _origin(self) -> datetime:
        """A Monday's start."""
        assert self.begin
        return datetime.combine(self.begin.date(), time()) - timedelta(self.begin.weekday() + _DAYS_BEFORE)

    @cached_property
    def _shifts(self) -> tuple[np.ndarray, np.ndarray]:
        """By shift, at its begin and end: the seconds since the origin, and the seconds of work since time 0."""
        assert self.begin
        weeks = np.arange(0, _DAYS_BEFORE + _DAYS_AFTER, 7) * DAY
        wall = (weeks[:, None, None] + np.array(self.week.shifts)).reshape(-1, 2)
        wall = wall[~np.isin(wall[:, 0] // DAY, [(day - self._origin.date()).days for day in self.holidays])]
        length = wall[:, 1] - wall[:, 0]
        worked = np.cumsum(length)[:, None] - length[:, None] * [1, 0]
        return wall, worked - np.interp((self.begin - self._origin).total_seconds(), wall.ravel(), worked.ravel())

    def time_of(self, moment: datetime) -> float:
        """The work since the begin, which is negative before it."""
        wall, worked = self._shifts
        seconds = (moment - self._origin).total_seconds()
        if not 0 <= seconds <= wall[-1, 1]:
            raise InputError(f"{moment:%Y-%m-%d} is over 20 years before {option('begin')} or 100 after it; correct it")
        shift = np.searchsorted(wall[:, 1], seconds)
        return float(worked[shift, 0] + max(0, seconds - wall[shift, 0])) / self.unit_seconds

    def is_working(self, moment: datetime) -> bool:
        """At a shift's very begin or end too."""
        wall, _ = self._shifts
        seconds = (moment - self._origin).total_seconds()
        return bool(wall[np.searchsorted(wall[:-1, 1], seconds), 0] <= seconds)

    def day_starts(self, stop: float) -> np.ndarray:
        """The times at which each day's work begins, from 0 up to `stop`."""
        wall, worked = self._shifts
        times = worked[np.unique(wall[:, 0] // DAY, return_index=True)[1], 0] / self.unit_seconds
        return times[(times >= 0) & (times <= stop)]

    def dates_of(self, times: np.ndarray, is_end: np.ndarray | bool, step: float = 1) -> list[datetime]:
        """Between two shifts, an end is at the first and a start at the second. They are rounded to `step` seconds."""
        wall, worked = self._shifts
        seconds = np.round(times * self.unit_seconds / step) * step
        if np.any(seconds >= worked[-1, 1]):
            raise InputError(f"the plan lasts over 100 years from {option('begin')}; check the units of its durations")
        shift = np.searchsorted(worked[:, 1], seconds + np.where(is_end & (seconds > 0), -1e-5, 1e-5))
        microseconds = np.round(1e6 * (seconds - worked[shift, 0])).astype(np.int64) + 10**6 * wall[shift, 0]
        return (np.datetime64(self._origin, "us") + microseconds).tolist()
