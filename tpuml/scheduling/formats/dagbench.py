"""DAGBench's task graphs with their networks, which is also how SAGA saves them."""

from typing import Any

import msgspec

from tpuml.core.errors import InputError
from tpuml.scheduling.formats.taskgraph import Parsed, convert
from tpuml.scheduling.tasks import Link, Mode, Task, check_number


class _Task(msgspec.Struct, forbid_unknown_fields=True):
    name: str | int
    cost: float


class _Dependency(msgspec.Struct, forbid_unknown_fields=True):
    source: str | int
    target: str | int
    size: float = 0


class _Graph(msgspec.Struct, forbid_unknown_fields=True):
    tasks: list[_Task]
    dependencies: list[_Dependency] = []


class _Node(msgspec.Struct, forbid_unknown_fields=True):
    name: str | int
    speed: float


class _Edge(msgspec.Struct, forbid_unknown_fields=True):
    source: str | int
    target: str | int
    speed: float


class _Network(msgspec.Struct, forbid_unknown_fields=True):
    nodes: list[_Node]
    edges: list[_Edge] = []


class _Instance(msgspec.Struct, forbid_unknown_fields=True):
    task_graph: _Graph
    network: _Network
    name: str = ""


def parse(document: dict[str, Any]) -> Parsed:
    """A task has a mode for each node, of its cost over the node's speed. Within a node, data takes no time."""
    found = convert(document, _Instance, "check the file against DAGBench's schema")
    speeds = {str(node.name): node.speed for node in found.network.nodes}
    if not speeds or len(speeds) < len(found.network.nodes):
        raise InputError("its network should have nodes, each with a name of its own")
    for name, speed in speeds.items():
        check_number(speed, f"the speed of node {name!r}", 1e-100)
    rates: dict[str, dict[str, float]] = {name: {} for name in speeds}
    for edge in found.network.edges:
        row = rates.setdefault(str(edge.source), {})
        if edge.source != edge.target and row.setdefault(str(edge.target), edge.speed) != edge.speed:
            raise InputError(f"gives the edge from {edge.source!r} to {edge.target!r} two speeds; keep one")
    after: dict[str, list[Link]] = {str(task.name): [] for task in found.task_graph.tasks}
    for link in found.task_graph.dependencies:
        if str(link.target) not in after:
            raise InputError(f"a dependency leads to {link.target!r}, which is not a task; add it or fix the name")
        after[str(link.target)].append(Link(str(link.source), data=link.size))
    tasks = [
        Task(
            str(task.name),
            after=after[str(task.name)],
            modes=[Mode(task.cost / speed, {name: 1}) for name, speed in speeds.items()],
        )
        for task in found.task_graph.tasks
    ]
    return Parsed(tasks, dict.fromkeys(speeds, 1), {"bandwidth": rates})
