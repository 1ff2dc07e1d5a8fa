"""NetworkX graphs."""

from collections.abc import Mapping
from typing import Any

from tpuml.core.errors import InputError
from tpuml.scheduling.types import PROCESSOR, Problem, Task


def from_networkx(
    graph: Any,
    resources: Mapping[str, float] | None = None,
    *,
    processors: int | None = None,
    duration: str = "duration",
    needs: str = "needs",
) -> Problem:
    """The problem in a directed graph whose edges run from earlier to later tasks.

    `duration` and `needs` name node attributes. Resources default to the graph's attribute `resources`. A task's id is
    its node as text.
    """
    if not graph.is_directed():
        raise InputError("the graph is undirected; pass a DiGraph whose edges run from earlier to later tasks")
    resources = dict(graph.graph.get("resources", {}) if resources is None else resources)
    pool = {}
    if processors is not None:
        pool, resources[PROCESSOR] = {PROCESSOR: 1}, processors
    tasks = []
    for node, values in graph.nodes(data=True):
        if duration not in values:
            raise InputError(f"node {node!r} has no attribute {duration!r}; set it, or name another with duration=")
        after = [str(before) for before in graph.predecessors(node)]
        tasks.append(Task(str(node), values[duration], {**pool, **values.get(needs, {})}, after))
    return Problem.from_tasks(tasks, resources, graph.name or "problem")
