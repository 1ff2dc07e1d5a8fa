import json

import pytest

from tpuml import InputError, scheduling
from tpuml.scheduling import Link, Mode, Task


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("from-one.fjs", "2 2 1.5\n2 2 1 3 2 5 1 2 4\n1 1 1 6\n"),
        ("from-zero.fjs", "2 2\n2 2 0 3 1 5 1 1 4\n1 1 0 6\n"),
        ("from-zero.txt", "Two jobs\r\n2\t2\r\n\r\n2 2 0 3 1 5 1 1 4\r\n1 1 0 6 # last\r\n"),
    ],
)
def test_flexible_shops(write, name, text):
    assert scheduling.read(write(name, text)).tasks() == [
        Task("j0-o0", modes=[Mode(3, {"m0": 1}), Mode(5, {"m1": 1})], after=[]),
        Task("j0-o1", 4, {"m1": 1}, ["j0-o0"]),
        Task("j1-o0", 6, {"m0": 1}, []),
    ]


def test_a_matrix_is_an_open_or_a_flow_shop_as_told(write):
    path = write("matrix.txt", "2 3\n1 2 3\n3 2 1\n")
    with pytest.raises(InputError, match=r"`open`.*`flow`.*format"):
        scheduling.read(path)
    assert [scheduling.solve(scheduling.read(path, format=own)).makespan for own in ("open", "flow")] == [6, 7]
    by_machine = scheduling.read(write("taillard.txt", "2 3\n1 3\n2 2\n3 1\n"), format="flow")
    assert by_machine.tasks() == scheduling.read(path, format="flow").tasks()


def test_patterson(write):
    text = "3 1\n4\n0 0 2 2\n3\n2 3 0\n4 2 0\n"
    assert scheduling.read(write("p.rcp", text)).tasks() == [
        Task("1", 0, {}, []),
        Task("2", 2, {"R1": 3}, ["1"]),
        Task("3", 4, {"R1": 2}, ["1"]),
    ]
    for wrong, message in (
        (text[:-3], "activity 3"),
        (text + "7\n", "line 7"),
        (text.replace("\n3\n", "\n9\n"), "line 4"),
    ):
        with pytest.raises(InputError, match=message):
            scheduling.read(write("p.rcp", wrong))


def test_dagbench(write):
    graph = {
        "tasks": [{"name": "a", "cost": 4}, {"name": "b", "cost": 8}],
        "dependencies": [{"source": "a", "target": "b", "size": 6}],
    }
    network = {
        "nodes": [{"name": "slow", "speed": 1}, {"name": "fast", "speed": 4}],
        "edges": [{"source": "slow", "target": "fast", "speed": 3}, {"source": "slow", "target": "slow", "speed": 1e9}],
    }
    problem = scheduling.read(write("graph.json", json.dumps({"task_graph": graph, "network": network})))
    assert problem.tasks()[1] == Task(
        "b", after=[Link("a", data=6)], modes=[Mode(8, {"slow": 1}), Mode(2, {"fast": 1})]
    )
    assert problem.keywords() == {"bandwidth": {"slow": {"fast": 3}, "fast": {"slow": 3}}}


def test_a_workflow_runs_on_its_own_machines_and_moves_its_files(write):
    specification = {
        "tasks": [
            {"id": "a", "children": ["b"], "outputFiles": ["read", "unread"]},
            {"id": "b", "inputFiles": ["read"]},
        ],
        "files": [{"id": "read", "sizeInBytes": 50}, {"id": "unread", "sizeInBytes": 7}],
    }
    execution = {
        "tasks": [
            {"id": "a", "runtimeInSeconds": 4, "coreCount": 4, "machines": ["big"]},
            {"id": "b", "runtimeInSeconds": 6, "machines": ["big"]},
        ],
        "machines": [
            {"nodeName": "big", "cpu": {"coreCount": 8, "speedInMHz": 1000}},
            {"nodeName": "quick", "cpu": {"coreCount": 2, "speedInMHz": 3000}},
        ],
    }
    path = write("flow.json", json.dumps({"workflow": {"specification": specification, "execution": execution}}))
    ways = {}, {"bandwidth": 25}, {"bandwidth": 1}, {"processors": 4}
    assert [scheduling.solve(scheduling.read(path, **way)).makespan for way in ways] == [6, 8, 10, 10]
