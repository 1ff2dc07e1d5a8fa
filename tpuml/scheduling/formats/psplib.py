"""PSPLIB's single-mode projects."""

import re

from tpuml.core.errors import InputError
from tpuml.scheduling.formats.jobshop import Row
from tpuml.scheduling.tasks import Task

_LINKS = "PRECEDENCERELATIONS"
_REQUESTS = "REQUESTS/DURATIONS"
_CAPACITIES = "RESOURCEAVAILABILITIES"


def parse(text: str) -> tuple[list[Task], dict[str, float]]:
    sections, names = _sections(text)
    resources = dict(zip(names, sections[_CAPACITIES][0].numbers(), strict=False))
    if not names or len(names) != len(sections[_CAPACITIES][0].words):
        raise InputError(f"line {sections[_CAPACITIES][0].line} should give one capacity under each resource's name")
    after: dict[int, list[str]] = {Row(row.line, row.words[:1]).counts()[0]: [] for row in sections[_LINKS]}
    for row in sections[_LINKS]:
        values = row.counts()
        if len(values) < 3 or values[2] != len(values) - 3 or not set(values[3:]) <= after.keys():
            raise InputError(
                f"line {row.line} should give a job, its modes, and a count and list of existing successors"
            )
        if values[1] != 1:
            raise InputError(f"line {row.line} gives job {values[0]} a choice of modes, which tpuml does not model")
        for successor in values[3:]:
            after[successor].append(str(values[0]))
    tasks = []
    for row in sections[_REQUESTS]:
        job, *numbers = row.numbers()
        if len(numbers) != 2 + len(names) or job not in after:
            raise InputError(f"line {row.line} should give a known job, its mode, its duration and {len(names)} needs")
        needs = dict(zip(names, numbers[2:], strict=True))
        if spent := [name for name in names if needs[name] and not name.startswith("R")]:
            raise InputError(f"line {row.line} uses the non-renewable resource {spent[0]}, which tpuml does not model")
        tasks.append(Task(str(int(job)), numbers[1], needs, after[int(job)]))
    if len(tasks) != len(after):
        raise InputError(f"has precedence rows for {len(after)} jobs and durations for {len(tasks)}; is it whole?")
    return tasks, resources


def _sections(text: str) -> tuple[dict[str, list[Row]], list[str]]:
    """The rows of numbers under each heading, and the resources' names."""
    sections: dict[str, list[Row]] = {_LINKS: [], _REQUESTS: [], _CAPACITIES: []}
    current = ""
    names = []
    for line, content in enumerate(text.upper().split("\n"), 1):
        words = content.partition("#")[0].split()
        if (heading := "".join(words).rstrip(":")) in sections or heading.startswith("*"):
            current = heading
        elif current in sections and words and words[0][0].isdigit():
            sections[current].append(Row(line, words))
        elif current == _CAPACITIES:
            names += re.findall(r"[RND]\d+", heading)
    for heading, found in sections.items():
        if not found:
            raise InputError(f"is not a whole PSPLIB project: its section {heading} is missing or empty")
    return sections, names
