"""Job shops as text: the standard layout of OR-Library and JSPLIB, and Taillard's own."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tpuml.core.errors import InputError
from tpuml.core.tables import number
from tpuml.scheduling.types import MAX_TASKS, Problem, Task

_Route = Sequence[float] | np.ndarray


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


def rows(text: str) -> list[Row]:
    """The words of each line, without comments, blank lines and any title above the first line of numbers."""
    lines = (line.partition("#")[0].replace(";", " ").split() for line in text.split("\n"))
    found = [Row(line, words) for line, words in enumerate(lines, 1) if words]
    first = next((i for i, row in enumerate(found) if all(re.fullmatch(r"[-+]?[\d.]+", w) for w in row.words)), None)
    if first is None:
        raise InputError("is not a scheduling problem: it has no line of numbers; check the path")
    return found[first:]


def parse(text: str) -> tuple[list[Task], dict[str, float]]:
    header, *body = rows(text)
    labels = [row.words[0].lower() for row in body]
    if len(header.words) not in (2, 6):
        raise InputError(f"is not a job shop: line {header.line} should give the numbers of jobs and machines")
    jobs, machines = header.counts()[:2]
    if max(jobs, machines) > MAX_TASKS:
        raise InputError(f"line {header.line} gives a size past the limit of {MAX_TASKS:,}; check it")
    if labels.count("times") > 1:
        raise InputError(f"holds {labels.count('times')} instances; save each in a file of its own")
    if "times" in labels or (len(body) == 2 * jobs > 0 and all(len(row.words) == machines for row in body)):
        body = [row for row, label in zip(body, labels, strict=True) if label not in ("times", "machines")]
        if len(body) != 2 * jobs or any(len(row.words) != machines for row in body):
            raise InputError(f"Taillard's layout needs two tables of {jobs} rows and {machines} columns; check them")
        durations, routes = ([row.numbers() for row in half] for half in (body[:jobs], body[jobs:]))
        return _tasks(_from_zero(routes, machines, body[jobs:]), durations, machines)
    # A bound on a line of its own, then a solution, may follow the jobs.
    if len(body) < jobs or (len(body) > jobs and len(body[jobs].words) > 1):
        raise InputError(f"line {header.line} promises {jobs} jobs, but {len(body)} lines follow; correct one of them")
    pairs = [row.numbers() for row in body[:jobs]]
    for row, values in zip(body, pairs, strict=False):
        if len(values) % 2:
            raise InputError(f"line {row.line} has an odd count of numbers; write pairs of machine and duration")
        while values[-2:] == [-1, -1]:
            del values[-2:]
    return _tasks(_from_zero([job[::2] for job in pairs], machines, body), [job[1::2] for job in pairs], machines)


def from_routes(routes: Sequence[_Route], durations: Sequence[_Route], machines: int, name: str = "problem") -> Problem:
    return Problem.from_tasks(*_tasks(routes, durations, machines), name)


def _from_zero(routes: list[list[float]], machines: int, body: list[Row]) -> list[list[float]]:
    """Routes with machines counted from 0. They were counted from 1 if there is no 0 and the last number occurs."""
    used = {machine for route in routes for machine in route}
    base = int(0 not in used and machines in used)
    for row, route in zip(body, routes, strict=False):
        for machine in route:
            if not (machine.is_integer() and base <= machine < machines + base):
                raise InputError(f"line {row.line} names machine {machine:g}; use {base} to {machines + base - 1}")
    return [[machine - base for machine in route] for route in routes]


def _tasks(routes: Sequence[_Route], durations: Sequence[_Route], machines: int) -> tuple[list[Task], dict[str, float]]:
    tasks = [
        Task(f"j{job}-o{step}", float(duration), {f"m{int(machine)}": 1}, [f"j{job}-o{step - 1}"] if step else [])
        for job, (route, times) in enumerate(zip(routes, durations, strict=True))
        for step, (machine, duration) in enumerate(zip(route, times, strict=True))
    ]
    return tasks, {f"m{machine}": 1 for machine in range(machines)}
