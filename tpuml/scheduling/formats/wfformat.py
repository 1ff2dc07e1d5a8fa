"""WfCommons workflows: WfFormat 1.5, and the earlier versions that list tasks directly."""

from dataclasses import replace
from typing import Any

import msgspec

from tpuml.core.errors import InputError, option
from tpuml.scheduling.formats.taskgraph import Parsed, convert
from tpuml.scheduling.tasks import Link, Mode, Task, earlier
from tpuml.scheduling.types import PROCESSOR


class _Task(msgspec.Struct, rename="camel"):
    id: str | None = None
    name: str = ""
    parents: list[str] = []
    children: list[str] = []
    runtime_in_seconds: float | None = None
    runtime: float | None = None
    core_count: float | None = None
    cores: float | None = None
    machine: str | None = None
    machines: list[str] = []
    input_files: list[str] = []
    output_files: list[str] = []
    files: list["_File"] = []


class _File(msgspec.Struct, rename="camel"):
    id: str | None = None
    name: str = ""
    link: str = ""
    """Before 1.5: whether it is its task's input or output."""
    size_in_bytes: float | None = None
    size: float = 0


class _Processor(msgspec.Struct, rename="camel"):
    core_count: float | None = None
    count: float | None = None
    speed_in_mhz: float | None = msgspec.field(default=None, name="speedInMHz")
    speed: float | None = None


class _Machine(msgspec.Struct, rename="camel"):
    node_name: str = ""
    cpu: _Processor = msgspec.field(default_factory=_Processor)


class _Part(msgspec.Struct):
    tasks: list[_Task]
    files: list[_File] = []
    machines: list[_Machine] = []


class _Workflow(msgspec.Struct):
    specification: _Part | None = None
    execution: _Part | None = None
    tasks: list[_Task] | None = None
    jobs: list[_Task] | None = None
    machines: list[_Machine] = []


def parse(document: dict[str, Any], on_machines: bool, bandwidth: float | None) -> Parsed:
    """On the file's machines if it lists any and they are wanted, and otherwise on one pool of processors."""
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
    machines = workflow.execution.machines if workflow.execution else workflow.machines
    if not (machines and on_machines):
        if bandwidth is not None:
            raise InputError(f"runs on one pool of processors, in which no file moves; leave out {option('bandwidth')}")
        return Parsed(tasks, {})
    cores = _cores(machines)
    speeds = {machine.node_name: machine.cpu.speed_in_mhz or machine.cpu.speed for machine in machines}
    tasks = [_on_machines(task, runs[task.id], cores, speeds) for task in tasks]
    if bandwidth is None:
        return Parsed(tasks, cores)
    rates = {source: {target: bandwidth for target in cores if target != source} for source in cores}
    files = workflow.specification.files if workflow.specification else []
    return Parsed(_with_data(tasks, dict(described), files), cores, {"bandwidth": rates})


def _cores(machines: list[_Machine]) -> dict[str, float]:
    cores = {machine.node_name: machine.cpu.core_count or machine.cpu.count or 0 for machine in machines}
    if len(cores) < len(machines) or not all(cores.values()):
        raise InputError(
            f"each machine needs its own nodeName and a coreCount; add them, or give {option('processors')}"
        )
    return cores


def _on_machines(task: Task, run: _Task, cores: dict[str, float], speeds: dict[str, Any]) -> Task:
    """A mode on each machine with enough cores. Its time scales with the clock, if all clocks and its own are known."""
    need = task.needs[PROCESSOR]
    own = speeds.get(run.machines[0] if run.machines else run.machine or "") if all(speeds.values()) else None
    modes = [
        Mode((task.duration or 0) * (own / speeds[name] if own else 1), {name: need})
        for name, count in cores.items()
        if need <= count
    ]
    if not modes:
        raise InputError(
            f"task {task.id!r} needs {need:g} cores, more than any machine has; give {option('processors')}"
        )
    return Task(task.id, after=task.after, modes=modes)


def _with_data(tasks: list[Task], described: dict[str, _Task], files: list[_File]) -> list[Task]:
    """Each link carries the bytes that its earlier task writes and its later one reads."""
    files = [*files, *(file for task in described.values() for file in task.files)]
    size = {file.id or file.name: file.size_in_bytes or file.size for file in files}

    def names(task: _Task, link: str) -> set[str]:
        listed = task.input_files if link == "input" else task.output_files
        return {*listed, *(file.id or file.name for file in task.files if file.link == link)}

    written = {name: names(task, "output") for name, task in described.items()}
    linked = []
    for task in tasks:
        read = names(described[task.id], "input")
        shared = {parent: sorted(read & written.get(parent, set())) for parent in map(earlier, task.after)}
        if unknown := [name for own in shared.values() for name in own if name not in size]:
            raise InputError(f"task {task.id!r} reads {unknown[0]!r}, which has no size; list it under `files`")
        after = [Link(parent, data=sum(size[name] for name in own)) for parent, own in shared.items()]
        linked.append(replace(task, after=after))
    return linked
