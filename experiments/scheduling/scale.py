"""Whole commands on 50,000 tasks, with default flags."""

from experiments import measuring, tables
from experiments.data import OUT
from tpuml import scheduling

if __name__ == "__main__":
    tables.header("50,000 tasks", "seconds", "GiB", "makespan over the critical-path rule's", "over the lower bound")
    for shape, family in {"chain-like": "pipeline", "wide": "queries", "layered": "workflow"}.items():
        problem = next(scheduling.generate(family, 50_000, seed=7))
        path = OUT / "schedule-scale" / f"{family}.json"
        scheduling.write(problem, path)
        run = measuring.tpuml("schedule", "solve", path, "--out", path.with_suffix(".out.json"), "--json")
        rule = scheduling.solve(problem, policy="critical-path", refine=False).makespan
        found = run.result["makespan"]
        tables.row(shape, run.seconds, run.gibibytes, f"{found / rule:.4f}", f"{found / run.result['lower_bound']:.4f}")
