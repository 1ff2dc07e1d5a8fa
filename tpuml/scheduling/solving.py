"""The policy's schedules, then search."""

from functools import cache
from pathlib import Path

import numpy as np

from tpuml.core import settings
from tpuml.core.errors import located
from tpuml.core.io import files
from tpuml.core.runtime.clock import Stopwatch, start_up
from tpuml.core.runtime.supervisor import Supervisor
from tpuml.core.store import model_file
from tpuml.core.store.model_file import Model
from tpuml.scheduling.engine import bounds, rules
from tpuml.scheduling.engine.instance import Instance, build
from tpuml.scheduling.scoring import check_resolution, score
from tpuml.scheduling.search import population
from tpuml.scheduling.settings import TASK, Solving
from tpuml.scheduling.types import Problem, Schedule

SHIPPED = Path(__file__).parent / "weights" / "scheduler.safetensors"
_RULE = "critical-path"
_DEFAULT_SAMPLES = 128
_DEFAULT_SAMPLED_TASKS = 400_000
_SAMPLING_SHARE = 0.1
"""Of a time limit, when the number of samples is not given and search follows."""
_TASKS_AT_ONCE = 30_000


def solve(
    problem: Problem, *, model: Model | files.PathLike | None = None, watch: Stopwatch | None = None, **options: object
) -> Schedule:
    """A short, legal schedule, with a lower bound. The options are the fields of `settings.Solving`, such as `seed=1`.

    Ctrl-C returns the best so far, marked `interrupted`. A time limit counts from `watch`. If the policy has no
    schedule by then, the critical-path rule's is taken, and `policy` says so.
    """
    search = settings.override(Solving(), options)
    with Supervisor(watch, search.time_limit) as supervisor:
        instance = build(problem)
        bound = bounds.lower_bound(instance)
        check_resolution(problem, bound)
        with supervisor.share(keeping=_finishing_seconds(problem)):
            starts, policy, drawn = _starts(problem, instance, model, search, bound, supervisor)
            if search.refine and instance.groups:
                starts = [population.refine(instance, starts, bound, search.seed, supervisor)]
        verdict = score(Schedule(problem, starts[0], bound))
    if not verdict.legal:
        raise RuntimeError(f"tpuml made an illegal schedule for {problem.name}, which is a bug: {verdict.faults}")
    return Schedule(problem, starts[0], verdict.lower_bound, policy, drawn, supervisor.interrupted)


def _finishing_seconds(problem: Problem) -> float:
    """About what it takes to stop the search, and to check and write its schedule."""
    by_task = 3e-6 * len(problem.duration) + 5e-7 * len(problem.amount) + 5e-8 * len(problem.edges)
    return by_task + 4e-5 * len(problem.resources)


def _starts(
    problem: Problem,
    instance: Instance,
    model: Model | files.PathLike | None,
    search: Solving,
    bound: float,
    supervisor: Supervisor,
) -> tuple[list[np.ndarray], str, int]:
    """Schedules, best first; the policy that made them, and how many it drew."""
    if search.policy != "learned" or not problem.duration.any():
        return [rules.schedule(instance, search.policy)], search.policy, 1
    # The rule goes first, so that there is an answer whenever the time ends. Search is never worse than it.
    by_rule = rules.schedule(instance, _RULE)
    starts, drawn = _sample(problem, instance, model, search, bounds.goal(instance, bound), supervisor)
    if not starts:
        return [by_rule], _RULE, 1
    return _best([*starts, by_rule], instance) if search.refine else starts, search.policy, drawn


@cache
def _shipped() -> Model:
    return model_file.load(SHIPPED, TASK)


def _sample(
    problem: Problem,
    instance: Instance,
    source: Model | files.PathLike | None,
    search: settings.Search,
    goal: float,
    supervisor: Supervisor,
) -> tuple[list[np.ndarray], int]:
    """The best of the policy's schedules, if there is time for any, and how many were drawn, the likeliest first."""
    with start_up():
        from tpuml.scheduling.policy import base as policies

        model = _shipped() if source is None else model_file.load(source, TASK)
        policy = policies.of_model(model)
    if supervisor.stopped or policy.seconds(instance) > supervisor.spare:
        return [], 0
    with located(problem.name):
        outputs = policy.outputs(model.weights, problem, instance)
    tasks = len(problem.duration)
    wanted = search.samples or max(2, min(_DEFAULT_SAMPLES, _DEFAULT_SAMPLED_TASKS // tasks))
    allowed = _SAMPLING_SHARE if search.refine and not search.samples else 1
    starts: list[np.ndarray] = []
    drawn = 0
    while drawn < wanted and not supervisor.stopped and (not starts or supervisor.watch.used < allowed):
        index = np.arange(drawn, min(wanted, drawn + max(2, _TASKS_AT_ONCE // tasks)))
        batch = policy.sample(instance, outputs, index > 0, (search.seed, drawn), supervisor)
        finished = batch.start[np.isfinite(batch.makespan)]
        starts, drawn = _best([*starts, *finished], instance), drawn + len(finished)
        if not search.samples and batch.makespan.min() <= goal:
            break
    return starts, drawn


def _best(starts: list[np.ndarray], instance: Instance) -> list[np.ndarray]:
    return sorted(starts, key=lambda start: (start + instance.duration).max(initial=0))[: population.LARGEST]
