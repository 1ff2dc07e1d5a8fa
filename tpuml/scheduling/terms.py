"""The optional parts of a problem as columns of numbers, and their way from and to what a user writes."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.values import several
from tpuml.scheduling.tasks import KINDS, Link, Task, by_resource_name, check_number

T = TypeVar("T", bound=tuple[np.ndarray, ...])
SetupTimes = Mapping[str, Mapping[str, Mapping[str, float]]]
BreakTimes = Mapping[str, Sequence[Sequence[float]]]
Rates = Mapping[str, Mapping[str, float]]
MAX_SETUP_PAIRS = 50_000_000


class Dates(NamedTuple):
    """A row a task. Where there is no fixed start or no due time, it is NaN."""

    release: np.ndarray
    fixed: np.ndarray
    due: np.ndarray
    weight: np.ndarray


class Lags(NamedTuple):
    """A row an edge."""

    from_start: np.ndarray
    to_end: np.ndarray
    """With `from_start`, the link's kind. It is end-start if both are false."""
    lag: np.ndarray
    data: np.ndarray


class Setups(NamedTuple):
    """A row for each listed pair of families on a resource."""

    resource: np.ndarray
    earlier: np.ndarray
    later: np.ndarray
    time: np.ndarray


class Breaks(NamedTuple):
    resource: np.ndarray
    begin: np.ndarray
    end: np.ndarray


class Bandwidth(NamedTuple):
    processor: np.ndarray
    """The resources that are processors."""
    rate: np.ndarray
    """From each processor to each. The diagonal is infinite."""


def _columns(kind: type[T], rows: Sequence[tuple[Any, ...]], *types: type) -> T:
    columns = zip(*rows, strict=True)
    return kind(*(np.array(column, own) for column, own in zip(columns, types, strict=True)))


def no_dates(count: int) -> Dates:
    never = np.full(count, np.nan)
    return Dates(release=np.zeros(count), fixed=never, due=never.copy(), weight=np.ones(count))


def no_lags(count: int) -> Lags:
    false = np.zeros(count, bool)
    return Lags(from_start=false, to_end=false, lag=np.zeros(count), data=np.zeros(count))


def dates(tasks: Sequence[Task]) -> Dates | None:
    if all(task.start is None and task.due is None and task.release == 0 and task.weight == 1 for task in tasks):
        return None
    return _columns(Dates, [(t.release, t.start, t.due, t.weight) for t in tasks], float, float, float, float)


def lags(links: Sequence[str | Link]) -> Lags | None:
    if not any(isinstance(link, Link) for link in links):
        return None
    plain = Link("")
    whole = (link if isinstance(link, Link) else plain for link in links)
    rows = [(link.kind.startswith("start"), link.kind.endswith("end"), link.lag, link.data) for link in whole]
    return _columns(Lags, rows, bool, bool, float, float)


def links(earlier: list[str], terms: Lags | None) -> Sequence[str | Link]:
    """As `lags` takes them."""
    if terms is None:
        return earlier
    kinds = (terms.from_start + 2 * terms.to_end).tolist()
    rows = zip(earlier, kinds, terms.lag.tolist(), terms.data.tolist(), strict=True)
    return [Link(task, KINDS[kind], lag, data) if kind or lag or data else task for task, kind, lag, data in rows]


def _by_resource(table: Any, what: str, column: Mapping[str, int]) -> dict[str, Any]:
    named = by_resource_name({} if table is None else table, f"the {what}")
    for name in named:
        if name not in column:
            raise InputError(f"the {what} name {name!r}, which has no capacity; list it as a resource")
    return named


def setups(
    times: SetupTimes | None, column: Mapping[str, int], capacity: np.ndarray, families: dict[str, int]
) -> Setups | None:
    """Families that no task has are added to `families`."""
    rows = []
    pairs = 0
    spelt = {family.strip().casefold(): family for family in families}
    of_tasks = set(families)
    for name, table in _by_resource(times, "set-ups", column).items():
        table = by_resource_name(table, f"the set-ups of {name!r}")
        if table and capacity[column[name]] != 1:
            raise InputError(
                f"{name!r} has set-ups and a capacity of {capacity[column[name]]:g}; "
                "make each of its units a resource of capacity 1, and give tasks a mode for each"
            )
        named = {*table}
        for first, row in table.items():
            for second, time in (by_resource_name(row, f"the set-ups of {name!r}") or {first: 0}).items():
                check_number(time, f"the set-up of {name!r} from {first!r} to {second!r}")
                named.add(second)
                pair = [families.setdefault(family, len(families)) for family in (first, second)]
                rows.append((column[name], *pair, time))
        for family in sorted(named - of_tasks):
            if (near := spelt.get(family.strip().casefold())) and near not in named:
                raise InputError(f"the set-ups of {name!r} name {family!r}, and tasks {near!r}; spell them alike")
        pairs += len(named) ** 2
    if pairs > MAX_SETUP_PAIRS:
        raise InputError(
            f"has {pairs:,} pairs of families to set up, past the limit of {MAX_SETUP_PAIRS:,}; merge some"
        )
    return _columns(Setups, rows, np.int32, np.int32, np.int32, float) if rows else None


def setup_times(terms: Setups, resources: Sequence[str], families: Sequence[str]) -> SetupTimes:
    times: dict[str, dict[str, dict[str, float]]] = {}
    for resource, first, second, time in zip(*(column.tolist() for column in terms), strict=True):
        times.setdefault(resources[resource], {}).setdefault(families[first], {})[families[second]] = time
    return times


def breaks(times: BreakTimes | None, column: Mapping[str, int]) -> Breaks | None:
    rows = []
    for name, spans in _by_resource(times, "breaks", column).items():
        for span in map(several, several(spans)):
            if len(span) != 2:
                raise InputError(f"a break of {name!r} is {span}; give a list of [begin, end] pairs")
            for time in span:
                check_number(time, f"a time in the breaks of {name!r}")
            if span[1] < span[0]:
                raise InputError(f"the break {span} of {name!r} ends before it begins; give [begin, end]")
            rows.append((column[name], *span))
    return _columns(Breaks, rows, np.int32, float, float) if rows else None


def break_times(terms: Breaks, resources: Sequence[str]) -> BreakTimes:
    times: dict[str, list[list[float]]] = {}
    for resource, *span in zip(*(column.tolist() for column in terms), strict=True):
        times.setdefault(resources[resource], []).append(span)
    return times


def bandwidth(rates: Rates | None, column: Mapping[str, int]) -> Bandwidth | None:
    table = _by_resource(rates, "bandwidths", column)
    table = {source: _by_resource(row, "bandwidths", column) for source, row in table.items()}
    names = sorted({*table, *(target for row in table.values() for target in row)}, key=column.__getitem__)
    found = {}
    for pair in combinations(names, 2):
        for source, target in (pair, pair[::-1]):
            rate = table.get(source, {}).get(target, table.get(target, {}).get(source))
            if rate is None:
                raise InputError(f"there is no bandwidth between {source!r} and {target!r}; give one for every pair")
            check_number(rate, f"the bandwidth from {source!r} to {target!r}", 1e-100)
            found[source, target] = rate
    matrix = np.array([[found.get((source, target), np.inf) for target in names] for source in names], float)
    return Bandwidth(np.array([column[name] for name in names], np.int32), matrix) if names else None


def rates(terms: Bandwidth, resources: Sequence[str]) -> Rates:
    names = [resources[processor] for processor in terms.processor]
    return {
        source: {target: rate for target, rate in zip(names, row, strict=True) if target != source}
        for source, row in zip(names, terms.rate.tolist(), strict=True)
    }
