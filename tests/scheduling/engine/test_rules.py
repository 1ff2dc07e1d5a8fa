import csv

import pytest

from tpuml import scheduling
from tpuml.scheduling.formats import jobshop


def test_an_operation_of_length_zero_does_not_wait_for_its_machine():
    problem = jobshop.from_routes([[0], [1, 0, 1]], [[10], [2, 0, 4]], 2)
    assert scheduling.solve(problem, policy="critical-path", refine=False).start.tolist() == [0, 0, 2, 2]


def test_the_rules_reproduce_the_tpch_baselines(data):
    for row in csv.DictReader((data / "scheduling/tpch/baselines.csv").read_text().splitlines()):
        paths = sorted(
            (data / "scheduling/tpch/test" / row["set"]).iterdir(), key=lambda path: (len(path.name), path.name)
        )
        problem = scheduling.read(paths[int(row["index"])])
        for rule, column in (
            ("critical-path", "critical_path"),
            ("shortest-first", "shortest_first"),
            ("most-operations", "mopnr"),
        ):
            assert scheduling.solve(problem, policy=rule, refine=False).makespan == pytest.approx(
                float(row[column]), abs=1e-3
            )
