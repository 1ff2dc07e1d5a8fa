import csv
import json

import networkx
import pytest

from tpuml import InputError, scheduling
from tpuml.scheduling import Task

SHOP = [
    Task("j0-o0", 3, {"m0": 1}, []),
    Task("j0-o1", 2, {"m1": 1}, ["j0-o0"]),
    Task("j1-o0", 4, {"m1": 1}, []),
    Task("j1-o1", 1, {"m0": 1}, ["j1-o0"]),
]
PSPLIB = """***
PRECEDENCE RELATIONS:
jobnr. #modes #successors successors
1 1 1 2
2 1 0
***
REQUESTS/DURATIONS:
jobnr. mode duration R 1 R 2
---
1 1 3 2 1
2 1 4 0 5
***
RESOURCEAVAILABILITIES:
R 1 R 2
4 5
"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("standard.txt", "2 2\n0 3 1 2\n1 4 0 1\n"),
        (
            "typed.txt",
            "\ufeffMy shop\r\n# jobs machines\r\n2\t2\r\n\r\n0 3 1 2 -1 -1 # first\r\n1 4 0 1\r\n7\r\n0 1\r\n",
        ),
        ("from-one.txt", "2 2\n1 3 2 2\n2 4 1 1"),
        ("taillard.txt", "Nb of jobs, Nb of Machines\n2 2 5 6 7 7\nTimes\n3 2\n4 1\nMachines\n1 2\n2 1"),
        ("bare-taillard.txt", "2 2\n3 2\n4 1\n1 2\n2 1"),
        (
            "table.csv",
            "Plan\n\nID;Duration;Machine;After\nj0-o0;3,0;m0;\nj0-o1;2;m1;j0-o0\n;;;\nj1-o0;4;M1;\nj1-o1;1;m0;j1-o0\n"
            "Total;10;;",
        ),
    ],
)
def test_one_shop_in_many_spellings(write, name, text):
    assert scheduling.read(write(name, text)).tasks() == SHOP


def test_a_table_with_resources_and_notes(write):
    path = write("t.tsv", "id\tduration\tafter\tCPU\tnotes\na\t1.5\t\t2\thello\nb\t0\t\t\t\nc\t2\ta; b\t1\t")
    assert scheduling.read(path, capacity={"cpu": 3}).tasks() == [
        Task("a", 1.5, {"cpu": 2}, []),
        Task("b", 0, {}, []),
        Task("c", 2, {"cpu": 1}, ["a", "b"]),
    ]


def test_psplib_stg_wfformat_and_networkx(write):
    assert scheduling.read(write("p.sm", PSPLIB)).tasks() == [
        Task("1", 3, {"R1": 2, "R2": 1}, []),
        Task("2", 4, {"R2": 5}, ["1"]),
    ]
    expected = [Task("0", 0, {"processor": 1}, []), Task("1", 5, {"processor": 1}, ["0"])]
    assert scheduling.read(write("g.stg", "1 4\n1 5 1 0\n# end"), processors=2).tasks() == expected
    described = [{"id": "0", "name": "same", "children": ["1"]}, {"id": "1", "name": "same"}]
    runs = [{"id": "1", "runtimeInSeconds": 5}, {"id": "0", "runtimeInSeconds": 0}]
    workflow = {"workflow": {"specification": {"tasks": described}, "execution": {"tasks": runs}}}
    assert scheduling.read(write("w.json", json.dumps(workflow)), processors=2).tasks() == expected
    graph = networkx.DiGraph([(0, 1)])
    networkx.set_node_attributes(graph, {0: 0, 1: 5}, "duration")
    assert scheduling.from_networkx(graph, processors=2).tasks() == expected


def graph(*tasks, **resources):
    return json.dumps({"resources": resources, "tasks": [{"duration": 1, **task} for task in tasks]})


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (
            "a.json",
            graph({"id": "x", "after": ["y"]}, {"id": "y", "after": ["x"]}, {"id": "z"}),
            "'x', 'y' wait .* cycle",
        ),
        ("a.json", graph({"id": "x", "after": ["q"]}), "'q', which is not a task"),
        ("a.json", graph({"id": "x"}, {"id": "x"}), "'x' is repeated"),
        ("a.json", graph({"id": "x", "duration": -1}), "duration of task 'x'"),
        ("a.json", graph({"id": "x", "duration": float("nan")}), "duration of task 'x'"),
        ("a.json", graph({"id": "x", "needs": {"cpu": 3}}, cpu=2), "capacity is 2"),
        ("a.json", graph({"id": "x", "afetr": []}), "afetr"),
        ("a.json", graph({"id": "x", "deadline": 4}), "deadline"),
        ("a.json", "{" + '"a":[' * 100_000, "not JSON"),
        ("a.csv", "id;duration\nx;1,234", "decimals or thousands"),
        ("a.csv", "id;duration\nx;1,5\ny;1.200", "line 3 .* decimals or thousands"),
        ("a.csv", "id,duration,after\nx,1,y,z", "line 2 has more cells"),
        ("a.txt", "2 2\n0 3 1 2\n", "promises 2 jobs"),
        ("a.txt", "1 2\n0 3 7 2\n", "line 2 names machine 7"),
        ("a.txt", "1000000000 2\n", "limit"),
        ("a.stg", "1\n0 0 0\n1 5 1 0\n2 0 1 1", "`processors`"),
        ("a.sm", PSPLIB.replace("1 1 1 2", "1 3 1 2"), "choice of modes"),
    ],
    ids=lambda value: value[:20],
)
def test_faults_are_named(write, name, text, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        scheduling.read(write(name, text))


@pytest.mark.parametrize("family", ["mixed", "project", "queries"])
def test_problems_round_trip(tmp_path, family):
    problem = next(scheduling.generate(family, 30))
    scheduling.write(problem, tmp_path / "p.json")
    assert scheduling.read(tmp_path / "p.json").tasks() == problem.tasks()


def test_schedules_are_written_with_units(tmp_path):
    tasks = [
        Task("=a", 2, {"cpu": 1}),
        Task("b", 1, {"cpu": 1}),
        Task("c", 0.5, {"cpu": 1}, ["b"]),
        Task("d", 1, {"cpu": 2}),
    ]
    schedule = scheduling.solve(scheduling.Problem.from_tasks(tasks, {"cpu": 2}), policy="critical-path", refine=False)
    for name in ("s.json", "s.csv", "s.trace.json"):
        scheduling.write(schedule, tmp_path / name)
    assert [task.get("units") for task in json.loads((tmp_path / "s.json").read_text())["tasks"]] == [
        {"cpu": 0},
        {"cpu": 1},
        {"cpu": 1},
        None,
    ]
    for name in ("s.json", "s.csv"):
        assert scheduling.read_schedule(schedule.problem, tmp_path / name).start.tolist() == [0, 0, 1, 2]
    slices = [e for e in json.loads((tmp_path / "s.trace.json").read_text())["traceEvents"] if e["ph"] == "X"]
    assert (slices[2]["name"], slices[2]["ts"], slices[2]["dur"], slices[2]["tid"]) == ("c", 1e6, 5e5, 2)


def test_real_files(data):
    root = data / "scheduling"
    for generated in scheduling.generate("taillard", count=10):
        assert generated.tasks() == scheduling.read(root / f"jobshop/instances/{generated.name}.txt").tasks()
    assert (
        scheduling.read(root / "jobshop/taillard_original/ta01.txt").tasks()
        == next(scheduling.generate("taillard")).tasks()
    )
    for table, pattern in (
        ("wfcommons/summary.csv", "wfcommons/{}.json"),
        ("psplib/bounds.csv", "psplib/*/{}.sm"),
        ("stg/bounds.csv", "stg/{}.stg"),
    ):
        for row in csv.DictReader((root / table).read_text().splitlines()):
            tasks = scheduling.read(next(root.glob(pattern.format(row["name"]))), processors=4).tasks()
            free = scheduling.Problem.from_tasks([Task(t.id, t.duration, {}, t.after) for t in tasks], {})
            assert scheduling.solve(free, policy="critical-path").makespan == pytest.approx(
                float(row["critical_path"]), abs=1e-3
            )


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("flexible.txt", "2 9\n1 2 0 3 1 4\n1 2 0 2 1 5\n", "say which with `format`"),
        ("open.txt", "2 4\n1 7 2 5\n3 6 4 2\n", "open shop.*say which"),
        ("setups.txt", "2 2\n0 3 1 2\n1 4 0 1\nSSD\nM0\n0 5\n5 0\n", "line 4 starts a part after the jobs"),
    ],
)
def test_what_only_looks_like_a_job_shop_is_not_solved_as_one(write, name, text, cause):
    with pytest.raises(InputError, match=cause):
        scheduling.read(write(name, text))


def test_format_settles_what_a_file_is(tpuml, write):
    path = write("both.txt", "2 9\n1 2 0 3 1 4\n1 2 0 2 1 5\n")
    assert tpuml("schedule", "solve", path, "--format", "jobshop", "--json")[0]["makespan"] == 13
    assert tpuml("schedule", "solve", path, "--format", "flexible", "--json")[0]["makespan"] == 4
    assert scheduling.read(write("no-choice.txt", "2 2 1\n2 1 1 3 1 2 2\n2 1 2 4 1 1 1\n")).tasks() == SHOP
    assert len(scheduling.read(write("project.txt", PSPLIB), format="psplib").ids) == 2


def test_no_public_flexible_shop_is_read_as_a_plain_one(data, write):
    for path in (data / "scheduling/flexible").glob("*.fjs"):
        header, *jobs = (line.split() for line in path.read_text().splitlines() if line.strip())
        bare = write("shop.txt", "\n".join(map(" ".join, [header[:2], *jobs])))
        try:
            assert scheduling.read(bare).tasks() == scheduling.read(path).tasks()
        except InputError as error:
            assert "(`flexible`); say which" in str(error)


@pytest.mark.parametrize("owner", ["node", "edge", "graph"])
def test_networkx_attributes_are_labels_or_are_refused(owner):
    graph = networkx.DiGraph([(1, 2)])
    networkx.set_node_attributes(graph, 3, "duration")
    {"node": graph.nodes[2], "edge": graph.edges[1, 2], "graph": graph.graph}[owner].update(label="first", deadline=5)
    with pytest.raises(InputError, match=f"{owner}.*'deadline'"):
        scheduling.from_networkx(graph)
    assert scheduling.from_networkx(graph, ignore="deadline").tasks() == [Task("1", 3, {}, []), Task("2", 3, {}, ["1"])]
