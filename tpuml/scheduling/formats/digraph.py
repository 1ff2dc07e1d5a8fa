"""NetworkX graphs."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from tpuml.core.errors import InputError
from tpuml.core.values import several
from tpuml.scheduling.tasks import Link, Task, by_resource_name, needs_of, with_text_ids
from tpuml.scheduling.types import PROCESSOR, Problem

_LABELS = {"name", "label", "title", "description", "notes", "job", "color", "colour", "pos", "shape", "style"}
"""Attributes that only name or draw something."""
_OF_GRAPH = {"objective", "setups", "breaks", "bandwidth"}
_OF_NODE = {"release", "start", "due", "weight", "family", "job", "name"}
_OF_EDGE = {"kind", "lag", "data"}


def from_networkx(
    graph: Any,
    resources: Mapping[str, float] | None = None,
    *,
    processors: int | None = None,
    duration: str = "duration",
    needs: str = "needs",
    ignore: str | Collection[str] = (),
) -> Problem:
    """The problem in a NetworkX graph.

    Args:
        graph: A `DiGraph` whose edges run from earlier to later tasks. A task's id is its node as text. Nodes,
            edges and the graph may have the further fields of `Task`, `Link` and `Problem.from_tasks` as attributes.
        resources: Each resource's capacity. By default, the graph's attribute `resources`.
        processors: Identical processors, of which every task takes one.
        duration: The node attribute that holds a task's duration.
        needs: The node attribute that maps resources to amounts.
        ignore: Attributes that are no constraints. Others are refused, but for labels such as `name` and `color`.
    """
    if not graph.is_directed():
        raise InputError("the graph is undirected; pass a DiGraph whose edges run from earlier to later tasks")
    ignored = set(several(ignore))
    harmless = {*_LABELS, *ignored}

    def fields(values: Mapping[str, Any], names: set[str]) -> dict[str, Any]:
        return {name: values[name] for name in names - ignored - {duration, needs} if name in values}

    _refuse_others("the graph", graph.graph, {*harmless, *_OF_GRAPH, "resources"})
    for earlier, later, values in graph.edges(data=True):
        _refuse_others(f"the edge from {earlier!r} to {later!r}", values, harmless | _OF_EDGE)
    resources = by_resource_name(graph.graph.get("resources", {}) if resources is None else resources, "the resources")
    pool = {}
    if processors is not None:
        pool = {PROCESSOR: 1}
        resources[PROCESSOR] = processors
    tasks = []
    known = {*harmless, *_OF_NODE, "modes", duration, needs}
    for node, values in graph.nodes(data=True):
        if duration not in values and not fields(values, {"modes"}):
            raise InputError(f"node {node!r} has no attribute {duration!r}; set it, or name another with duration=")
        _refuse_others(f"node {node!r}", values, known)
        after = [Link(before, **fields(edge, _OF_EDGE)) for before, _, edge in graph.in_edges(node, data=True)]
        further = fields(values, {*_OF_NODE, "modes"})
        task = with_text_ids(Task(node, values.get(duration), needs_of(node, values.get(needs)), after, **further))
        tasks.append(task.also_needing(pool))
    return Problem.from_tasks(tasks, resources, graph.name or "problem", **fields(graph.graph, _OF_GRAPH))


def _refuse_others(owner: str, attributes: Iterable[Any], known: set[str]) -> None:
    for name in attributes:
        if name not in known:
            raise InputError(
                f"{owner} has the attribute {name!r}, which tpuml does not model; "
                f"if it is no constraint, pass ignore=[{name!r}]"
            )
