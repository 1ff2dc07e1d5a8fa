"""Search under a time limit: `sets` for the whole sets at 10 s, `peers` for a few of each family beside CP-SAT."""

import sys
from itertools import islice

import numpy as np

from experiments import tables
from experiments.scheduling import sets, tpch
from tpuml import scheduling


def whole_sets(names: list[str]) -> None:
    chosen = {"Taillard": sets.job_shops("ta"), "j30": sets.projects("j30"), "j120": sets.projects("j120")}
    chosen |= {name: sets.queries(name) for name in tpch.SETS}
    tables.header("10 s", "mean makespan", "mean gap to best known, %", "at best known", "proven optimal")
    for name in names or chosen:
        cases = list(chosen[name])
        found = [scheduling.solve(case.problem, time_limit=10) for case in cases]
        ratio = np.array(
            [schedule.makespan / (case.best or np.nan) for schedule, case in zip(found, cases, strict=True)]
        )
        known = (100 * (ratio.mean() - 1), f"{np.sum(ratio <= 1)} of {len(cases)}") if cases[0].best else ("", "")
        tables.row(name, np.mean([s.makespan for s in found]), *known, sum(s.optimal for s in found))


def peers() -> None:
    from experiments.scheduling import cp_sat

    families = {
        "ta21, ta41, ta61": islice(sets.job_shops("ta"), 20, 80, 20),
        "abz7": islice(sets.job_shops("abz7"), 1),
        "ft10, la21": (case for name in ("ft10", "la21") for case in sets.job_shops(name)),
        "bel00": sets.job_shops("bel00"),
        "first of 25x20": islice(sets.paper_shops("25x20"), 1),
        "second of TPC-H-50 and -150": (case for name in tpch.SETS[::2] for case in islice(sets.queries(name), 1, 2)),
        "second of j30 and j120": (case for size in ("j30", "j120") for case in islice(sets.projects(size), 1, 2)),
        "STG robot, 4 processors": sets.on_four_processors("stg/robot.stg"),
        "1000genome, 4 processors": sets.on_four_processors("wfcommons/1000genome-chameleon-2ch-100k-001.json"),
    }
    columns = [f"{who}, {limit} s" for limit in (1, 10) for who in ("tpuml", "from the rule", "CP-SAT")]
    tables.header("% above the best of these and the best known", *columns)
    for name, cases in families.items():
        gaps = []
        for problem, best in cases:
            found = []
            for limit in (1, 10):
                found += [
                    scheduling.solve(problem, policy=p, time_limit=limit).makespan for p in ("learned", "critical-path")
                ]
                found.append(cp_sat.makespan(problem, limit))
            gaps.append(100 * (np.array(found) / min(*found, best or np.inf) - 1))
        tables.row(name, *np.mean(gaps, axis=0))


if __name__ == "__main__":
    whole_sets(sys.argv[2:]) if sys.argv[1] == "sets" else peers()
