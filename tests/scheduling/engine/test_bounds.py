import csv

from tpuml import scheduling


def test_bounds_never_pass_a_known_schedule(data):
    for row in csv.DictReader((data / "scheduling/jobshop/bounds.csv").read_text().splitlines()):
        problem = scheduling.read(data / f"scheduling/jobshop/instances/{row['name']}.txt")
        assert (
            0 < scheduling.solve(problem, policy="critical-path", refine=False).lower_bound <= float(row["upper_bound"])
        )
