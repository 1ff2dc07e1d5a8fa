"""The shipped weights beat their untrained selves, on inputs that neither training nor any choice saw."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from experiments.untrained import untrained
from tpuml import placement, ranking, scheduling
from tpuml.core.store.shards import Shards
from tpuml.placement.learn.training import objective_for
from tpuml.placement.policy import trained
from tpuml.ranking.learn.programs import ProgramObjective
from tpuml.scheduling.learn.training import SchedulingObjective

TIMED = Path(__file__).parent / "golden/inputs/timed.npz"
"""Two batched products around a sigmoid, and a third, timed on a CPU."""


def test_the_scheduler(tmp_path):
    problems = list(scheduling.generate("jobshop", 100, count=8, seed=77))
    scheduling.write(problems[0], tmp_path / "one.json")
    shards = Shards(scheduling.prepare(tmp_path / "one.json", tmp_path / "shards", encodings=False))
    shipped, blank = (
        np.mean([scheduling.solve(own, model=model, samples=1, refine=False).makespan for own in problems])
        for model in (None, untrained(SchedulingObjective(shards, scheduling.PRESETS["default"])))
    )
    assert shipped < 0.97 * blank


def test_the_placer(tmp_path):
    designs = [replace(own, macros_only=True) for own in placement.generate("memories", 100, count=20, seed=77)]
    shards = Shards(placement.prepare(designs[0], tmp_path / "shards", episodes=0))
    objective = objective_for(shards, placement.PRESETS["default"])
    objective.token_weights = trained.load()[0].weights["token"]
    shipped, blank = (
        np.mean([np.log(placement.solve(own, model=model, samples=1, refine=False).macro_hpwl) for own in designs])
        for model in (None, untrained(objective))
    )
    assert shipped < blank - 0.025


def test_the_ranker(tmp_path):
    shards = Shards(ranking.prepare(TIMED, tmp_path / "shards"))
    blank = untrained(ProgramObjective(shards, replace(ranking.PRESETS["default"], linear=False)))
    shipped, before = (ranking.predict(ranking.read(TIMED), model).kendall_tau for model in (None, blank))
    assert shipped > before + 0.05
