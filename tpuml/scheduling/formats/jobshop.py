"""Job shops as text: the standard layout of OR-Library and JSPLIB, Taillard's own, and those that look like them."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tpuml.core.errors import InputError, option
from tpuml.core.io.tables import number
from tpuml.scheduling.tasks import Mode, Task
from tpuml.scheduling.types import MAX_TASKS, Problem

_Route = Sequence[float] | np.ndarray
_Shop = tuple[list[Task], dict[str, float]]


class Row(NamedTuple):
    line: int
    words: list[str]

    def numbers(self) -> list[float]:
        return [number(word, f"an entry of line {self.line}") for word in self.words]

    def counts(self) -> list[int]:
        values = self.numbers()
        if not all(value.is_integer() and value >= 0 for value in values):
            raise InputError(f"line {self.line} should hold whole numbers from 0 up; check the file's format")
        return [int(value) for value in values]


class _Size(NamedTuple):
    header: Row
    jobs: int
    machines: int


def rows(text: str) -> list[Row]:
    """The words of each line, without comments, blank lines and any title above the first line of numbers."""
    lines = (line.partition("#")[0].replace(";", " ").split() for line in text.split("\n"))
    found = [Row(line, words) for line, words in enumerate(lines, 1) if words]
    first = next((i for i, row in enumerate(found) if _is_numeric(row)), None)
    if first is None:
        raise InputError("is not a scheduling problem: it has no line of numbers; check the path")
    return found[first:]


def _is_numeric(row: Row) -> bool:
    return all(re.fullmatch(r"[-+]?[\d.]+", word) for word in row.words)


def parse(text: str, layout: str | None = None) -> _Shop:
    """Without a layout, the whole text is checked against each, and must fit exactly one."""
    header, *body = rows(text)
    if len(header.words) not in (2, 3, 5, 6):
        raise InputError(f"is not a job shop: line {header.line} should give the numbers of jobs and machines")
    size = _Size(header, *Row(header.line, header.words[:2]).counts())
    if max(size.jobs, size.machines) > MAX_TASKS:
        raise InputError(f"line {header.line} gives a size past the limit of {MAX_TASKS:,}; check it")
    fitting = {}
    errors = {}
    # A table with zeros is far likelier pairs of machine and duration than durations alone.
    has_zeros = any("0" in row.words for row in body)
    for name in [layout] if layout else [name for name in _LAYOUTS if not (has_zeros and name in ("open", "flow"))]:
        try:
            fitting[name] = _LAYOUTS[name](size, body)
        except InputError as error:
            errors[name] = error
    if not body and fitting:  # no jobs are no jobs in any layout
        return _tasks([], [], size.machines)
    if not fitting:
        raise errors[layout or _likeliest(size, body)]
    if len(fitting) > 1:
        readings = " and as ".join(_DESCRIPTIONS[name] for name in fitting)
        raise InputError(f"reads both as {readings}; say which with {option('format')}")
    [shop] = fitting.values()
    return shop


def _likeliest(size: _Size, body: list[Row]) -> str:
    """The layout whose complaint will help most."""
    if len(size.header.words) == 3:
        return "flexible"
    two_tables = len(body) == 2 * size.jobs and all(len(row.words) == size.machines for row in body)
    return "taillard" if two_tables or any(row.words[0].lower() == "times" for row in body) else "jobshop"


def _job_rows(size: _Size, body: list[Row]) -> list[Row]:
    """A bound on a line of its own, then a solution with a number an operation, may follow the jobs."""
    jobs = body[: size.jobs]
    rest = body[size.jobs :]
    if len(jobs) < size.jobs or (rest and len(rest[0].words) > 1):
        line = size.header.line
        raise InputError(f"line {line} promises {size.jobs} jobs, but {len(body)} lines follow; correct one of them")
    is_numeric = all(_is_numeric(row) for row in rest)
    if not is_numeric or 2 * sum(len(row.words) for row in rest[1:]) > sum(len(row.words) for row in jobs):
        raise InputError(
            f"line {rest[0].line} starts a part after the jobs, such as set-up times, that tpuml does not model; "
            "remove it to go on"
        )
    return jobs


def _standard(size: _Size, body: list[Row]) -> _Shop:
    """A job a line, as pairs of machine and duration."""
    if len(size.header.words) == 3:
        raise InputError(f"line {size.header.line} should give only the numbers of jobs and machines")
    jobs = _job_rows(size, body)
    pairs = [row.numbers() for row in jobs]
    for row, values in zip(jobs, pairs, strict=True):
        if len(values) % 2:
            raise InputError(f"line {row.line} has an odd count of numbers; write pairs of machine and duration")
        while values[-2:] == [-1, -1]:
            del values[-2:]
    routes = [job[::2] for job in pairs]
    return _tasks(routes, [job[1::2] for job in pairs], size.machines, _base(routes, size.machines, jobs))


def _taillard(size: _Size, body: list[Row]) -> _Shop:
    """A table of durations, then one of machines."""
    labels = [row.words[0].lower() for row in body]
    jobs = size.jobs
    if labels.count("times") > 1:
        raise InputError(f"holds {labels.count('times')} instances; save each in a file of its own")
    body = [row for row, label in zip(body, labels, strict=True) if label not in ("times", "machines")]
    if len(size.header.words) == 3 or len(body) != 2 * jobs or any(len(row.words) != size.machines for row in body):
        raise InputError(f"Taillard's layout needs two tables of {jobs} rows and {size.machines} columns; check them")
    durations, routes = ([row.numbers() for row in half] for half in (body[:jobs], body[jobs:]))
    return _tasks(routes, durations, size.machines, _base(routes, size.machines, body[jobs:]))


def _flexible(size: _Size, body: list[Row]) -> _Shop:
    """A job a line, as `_operations` reads it."""
    jobs = _job_rows(size, body)
    operations = [_operations(row) for row in jobs]
    named = [[machine for pairs in job for machine in pairs[::2]] for job in operations]
    base = _base(named, size.machines, jobs, usual=1)
    tasks = [
        operation(job, step, [machine - base for machine in pairs[::2]], pairs[1::2])
        for job, own in enumerate(operations)
        for step, pairs in enumerate(own)
    ]
    return tasks, machines(size.machines)


def _operations(row: Row) -> list[list[float]]:
    count, *values = row.numbers()
    operations = []
    position = 0
    while position < len(values) and values[position] >= 1 and values[position].is_integer():
        stop = position + 1 + 2 * int(values[position])
        operations.append(values[position + 1 : stop])
        position = stop
    if position != len(values) or len(operations) != count:
        raise InputError(
            f"line {row.line} is not a job of a flexible shop; write the count of operations, then for each a count of "
            "machines, and that many pairs of machine and duration"
        )
    return operations


def _matrix(size: _Size, body: list[Row]) -> list[list[float]]:
    """Only durations, a job a line; or as Taillard wrote flow shops, a machine a line."""
    body = [row for row in body if not row.words[0].lower().startswith("processing")]
    shape = len(body), {len(row.words) for row in body}
    durations = [row.numbers() for row in body]
    if shape == (size.jobs, {size.machines}):
        return durations
    if shape == (size.machines, {size.jobs}):
        return np.transpose(durations).tolist()
    raise InputError(f"should hold a table of durations for {size.jobs} jobs and {size.machines} machines; check it")


def _flow(size: _Size, body: list[Row]) -> _Shop:
    durations = _matrix(size, body)
    return _tasks([range(size.machines)] * size.jobs, durations, size.machines)


def open_shop(durations: Sequence[Sequence[float]]) -> _Shop:
    """Each job is a resource too, so that its operations never overlap."""
    tasks = [
        Task(f"j{job}-o{machine}", duration, {f"m{machine}": 1, f"j{job}": 1})
        for job, row in enumerate(durations)
        for machine, duration in enumerate(row)
    ]
    return tasks, machines(len(durations[0])) | {f"j{job}": 1 for job in range(len(durations))}


_LAYOUTS: dict[str, Callable[[_Size, list[Row]], _Shop]] = {
    "jobshop": _standard,
    "taillard": _taillard,
    "flexible": _flexible,
    "open": lambda size, body: open_shop(_matrix(size, body)),
    "flow": _flow,
}
_DESCRIPTIONS = {
    "jobshop": "a plain job shop (`jobshop`)",
    "taillard": "a job shop in Taillard's layout (`taillard`)",
    "flexible": "a flexible job shop, with a choice of machines (`flexible`)",
    "open": "the durations of an open shop (`open`)",
    "flow": "those of a flow shop (`flow`)",
}


def from_routes(routes: Sequence[_Route], durations: Sequence[_Route], count: int, name: str = "problem") -> Problem:
    """A job shop of `count` machines."""
    return Problem.from_tasks(*_tasks(routes, durations, count), name)


def _base(routes: list[list[float]], count: int, body: list[Row], usual: int = 0) -> int:
    """The first machine's number. A machine 0 or a last number shows how they were counted."""
    used = {machine for route in routes for machine in route}
    base = 0 if 0 in used else 1 if count in used else usual
    for row, route in zip(body, routes, strict=False):
        for machine in route:
            if not (machine.is_integer() and base <= machine < count + base):
                raise InputError(f"line {row.line} names machine {machine:g}; use {base} to {count + base - 1}")
    return base


def _tasks(routes: Sequence[_Route], durations: Sequence[_Route], count: int, base: int = 0) -> _Shop:
    tasks = [
        operation(job, step, [machine - base], [duration])
        for job, (route, times) in enumerate(zip(routes, durations, strict=True))
        for step, (machine, duration) in enumerate(zip(route, times, strict=True))
    ]
    return tasks, machines(count)


def operation(job: int, step: int, choices: Sequence[float], durations: Sequence[float]) -> Task:
    """With a mode for each choice of machine, if there are several."""
    name = f"j{job}-o{step}"
    after = [f"j{job}-o{step - 1}"] if step else []
    if len(choices) == 1:
        return Task(name, float(durations[0]), {f"m{int(choices[0])}": 1}, after)
    modes = [Mode(float(time), {f"m{int(machine)}": 1}) for machine, time in zip(choices, durations, strict=True)]
    return Task(name, after=after, modes=modes)


def machines(count: int) -> dict[str, float]:
    return {f"m{machine}": 1 for machine in range(count)}
