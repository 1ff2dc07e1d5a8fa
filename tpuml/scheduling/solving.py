"""The policy's schedules, then search."""

from functools import cache
from pathlib import Path

import numpy as np

from tpuml.core import files, kernels, model_file, settings
from tpuml.core.clock import Stopwatch, start_up
from tpuml.core.errors import located
from tpuml.core.model_file import Model
from tpuml.scheduling import baselines, bounds
from tpuml.scheduling.instance import Instance, build
from tpuml.scheduling.scoring import score
from tpuml.scheduling.search import population
from tpuml.scheduling.settings import TASK, Settings, Solving
from tpuml.scheduling.types import Problem, Schedule

SHIPPED = Path(__file__).parent / "weights" / "scheduler.safetensors"
_DEFAULT_SAMPLES = 128
_DEFAULT_SAMPLED_TASKS = 400_000
_SAMPLING_SHARE = 0.1
"""Of a time limit, when the number of samples is not given and search follows."""
_TASKS_AT_ONCE = 30_000


def solve(
    problem: Problem, *, model: Model | files.PathLike | None = None, watch: Stopwatch | None = None, **options: object
) -> Schedule:
    """A short, legal schedule, with a lower bound. The options are the fields of `settings.Solving`, such as `seed=1`.

    Ctrl-C during the search returns the best so far, marked `interrupted`. A time limit counts from `watch`.
    """
    search = settings.override(Solving(), options)
    policy, refine = search.policy, search.refine
    with kernels.Supervisor(watch, search.time_limit) as supervisor:
        instance = build(problem)
        bound = bounds.lower_bound(instance)
        if policy == "learned" and problem.duration.any():
            starts, drawn = _sample(problem, instance, model, search, bound, supervisor)
        else:
            starts, drawn = [baselines.schedule(instance, "critical-path" if policy == "learned" else policy)], 1
        if refine and policy == "learned":  # so that the answer is never worse than the classical rule's
            starts = _best([*starts, baselines.schedule(instance, "critical-path")], instance)
        start = (
            population.refine(instance, starts, bound, search.seed, supervisor)
            if refine and instance.groups
            else starts[0]
        )
    verdict = score(Schedule(problem, start, bound))
    if not verdict.legal:
        raise RuntimeError(f"tpuml made an illegal schedule for {problem.name}, which is a bug: {verdict.faults}")
    return Schedule(problem, start, verdict.lower_bound, policy, drawn, supervisor.interrupted)


@cache
def _shipped() -> Model:
    return model_file.load(SHIPPED, TASK)


def _sample(
    problem: Problem,
    instance: Instance,
    source: Model | files.PathLike | None,
    search: settings.Search,
    bound: float,
    supervisor: kernels.Supervisor,
) -> tuple[list[np.ndarray], int]:
    """The best of the policy's schedules, and how many were drawn. The first drawn is the likeliest."""
    with start_up():
        from tpuml.scheduling import policy as policies

        model = _shipped() if source is None else model_file.load(source, TASK)
        policy = policies.make(settings.parse(Settings, model.settings), model.statistics)
    with located(problem.name):
        outputs = policy.outputs(model.weights, problem, instance)
    tasks = len(problem.duration)
    wanted = search.samples or max(2, min(_DEFAULT_SAMPLES, _DEFAULT_SAMPLED_TASKS // tasks))
    allowed = _SAMPLING_SHARE if search.refine and not search.samples else 1
    starts: list[np.ndarray] = []
    drawn = 0
    while not starts or (drawn < wanted and supervisor.watch.used < allowed and not supervisor.stopped):
        index = np.arange(drawn, min(wanted, drawn + max(2, _TASKS_AT_ONCE // tasks)))
        batch = policy.sample(instance, outputs, index > 0, (search.seed, drawn))
        starts, drawn = _best([*starts, *batch.start], instance), drawn + len(index)
        if not search.samples and bounds.beside(bound, batch.makespan.min()) == batch.makespan.min():
            break
    return starts, drawn


def _best(starts: list[np.ndarray], instance: Instance) -> list[np.ndarray]:
    return sorted(starts, key=lambda start: (start + instance.duration).max(initial=0))[: population.LARGEST]
