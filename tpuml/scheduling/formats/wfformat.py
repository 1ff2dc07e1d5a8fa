"""WfCommons workflows: WfFormat 1.5, and the earlier versions that list tasks directly."""

from typing import Any

import msgspec

from tpuml.core.errors import InputError
from tpuml.scheduling.formats.taskgraph import convert
from tpuml.scheduling.types import PROCESSOR, Task


class _Task(msgspec.Struct, rename="camel"):
    id: str | None = None
    name: str = ""
    parents: list[str] = []
    children: list[str] = []
    runtime_in_seconds: float | None = None
    runtime: float | None = None
    core_count: float | None = None
    cores: float | None = None


class _Part(msgspec.Struct):
    tasks: list[_Task]


class _Workflow(msgspec.Struct):
    specification: _Part | None = None
    execution: _Part | None = None
    tasks: list[_Task] | None = None
    jobs: list[_Task] | None = None


def parse(document: dict[str, Any]) -> tuple[list[Task], dict[str, float]]:
    workflow = convert(document["workflow"], _Workflow, "check the file against the WfFormat schema")
    if workflow.specification:
        described = [(task.id or task.name, task) for task in workflow.specification.tasks]
        runs = {task.id or task.name: task for task in (workflow.execution.tasks if workflow.execution else [])}
    elif listed := workflow.tasks or workflow.jobs:
        described = [(task.name, task) for task in listed]  # before 1.5, links go by name
        runs = dict(described)
    else:
        raise InputError(f"has no tasks where WfFormat {document.get('schemaVersion')} keeps them; use version 1.5")
    after = {name: list(task.parents) for name, task in described}
    for name, task in described:
        for child in task.children:
            if child not in after:
                raise InputError(f"task {name!r} has the child {child!r}, which is not a task; add it or fix the id")
            after[child].append(name)
    tasks = []
    for name, _ in described:
        run = runs.get(name, _Task())
        duration = run.runtime if run.runtime_in_seconds is None else run.runtime_in_seconds
        if duration is None:
            raise InputError(f"task {name!r} has no runtimeInSeconds; add it under workflow.execution")
        tasks.append(Task(name, duration, {PROCESSOR: run.core_count or run.cores or 1}, after[name]))
    return tasks, {}
