"""The policy's schedules, then search."""

import numpy as np

from tpuml.core import settings
from tpuml.core.errors import located
from tpuml.core.runtime.clock import Stopwatch, start_up
from tpuml.core.runtime.supervisor import Supervisor
from tpuml.core.store.model_file import ModelLike
from tpuml.scheduling.checking import check_resolution
from tpuml.scheduling.engine import bounds, rules
from tpuml.scheduling.engine.instance import Instance, build
from tpuml.scheduling.scoring import score
from tpuml.scheduling.search import population
from tpuml.scheduling.settings import PolicyName, Solving
from tpuml.scheduling.types import Problem, Schedule

_RULE = "critical-path"
_DEFAULT_SAMPLES = 128
_DEFAULT_SAMPLED_TASKS = 400_000
_SAMPLING_SHARE = 0.1
"""Of a time limit, when the number of samples is not given and search follows."""
_TASKS_AT_ONCE = 30_000


def solve(
    problem: Problem,
    *,
    model: ModelLike | None = None,
    policy: PolicyName = "learned",
    samples: int | None = None,
    refine: bool = True,
    time_limit: float | None = None,
    seed: int = 0,
    watch: Stopwatch | None = None,
) -> Schedule:
    """A short, legal schedule, with a lower bound. Ctrl-C returns the best so far, marked `interrupted`.

    Args:
        problem: From `read`, `Problem.from_tasks`, `from_networkx` or `from_jax`.
        model: A run, a model file or a trained model. By default, the shipped weights.
        policy: The learned policy, or a classical rule.
        samples: Schedules drawn from the policy; 1 is the most likely one. By default, fewer for larger problems.
        refine: Search on from the policy's best schedules.
        time_limit: Wall-clock seconds, compilation aside. Without it, a fixed, repeatable amount of work. If the
            policy has no schedule by then, the critical-path rule's is taken, and the result's `policy` says so.
        seed: Seed of sampling and search.
        watch: Count the time from when this was made, not from the call.
    """
    search = settings.checked(Solving(policy=policy, samples=samples, refine=refine, time_limit=time_limit, seed=seed))
    with Supervisor(watch, search.time_limit) as supervisor:
        instance = build(problem)
        bound = bounds.lower_bound(instance)
        check_resolution(problem, bound)
        with supervisor.share(keeping=_finishing_seconds(problem)):
            starts, used, drawn = _starts(problem, instance, model, search, bound, supervisor)
            if search.refine and instance.groups:
                starts = [population.refine(instance, starts, bound, search.seed, supervisor)]
        verdict = score(Schedule(problem, starts[0], bound))
    if not verdict.legal:
        raise RuntimeError(f"tpuml made an illegal schedule for {problem.name}, which is a bug: {verdict.faults}")
    schedule = Schedule(
        problem,
        starts[0],
        lower_bound=verdict.lower_bound,
        policy=used,
        samples=drawn,
        interrupted=supervisor.interrupted,
    )
    return schedule.timed(supervisor.watch)


def _finishing_seconds(problem: Problem) -> float:
    """About what it takes to stop the search, and to check and write its schedule."""
    by_task = 3e-6 * len(problem.duration) + 5e-7 * len(problem.amount) + 5e-8 * len(problem.edges)
    return by_task + 4e-5 * len(problem.resources)


def _starts(
    problem: Problem,
    instance: Instance,
    model: ModelLike | None,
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


def _sample(
    problem: Problem,
    instance: Instance,
    source: ModelLike | None,
    search: settings.Search,
    goal: float,
    supervisor: Supervisor,
) -> tuple[list[np.ndarray], int]:
    """The best of the policy's schedules, if there is time for any, and how many were drawn, the likeliest first."""
    with start_up():
        from tpuml.scheduling.policy import trained

        model, policy = trained.load(source)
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
        starts = _best([*starts, *finished], instance)
        drawn = drawn + len(finished)
        if not search.samples and batch.makespan.min() <= goal:
            break
    return starts, drawn


def _best(starts: list[np.ndarray], instance: Instance) -> list[np.ndarray]:
    return sorted(starts, key=lambda start: (start + instance.duration).max(initial=0))[: population.LARGEST]
