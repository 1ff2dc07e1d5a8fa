"""The policy's schedules, then search."""

from datetime import date
from functools import partial

import numpy as np

from tpuml.core import settings
from tpuml.core.errors import located
from tpuml.core.io import files
from tpuml.core.runtime.clock import Stopwatch, start_up
from tpuml.core.runtime.supervisor import Supervisor
from tpuml.core.store.model_file import ModelLike
from tpuml.scheduling import replanning
from tpuml.scheduling.checking import check_resolution
from tpuml.scheduling.engine import bounds, rules
from tpuml.scheduling.engine.instance import Instance, Plan, build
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
    start_from: Schedule | files.PathLike | None = None,
    now: float | str | date | None = None,
    watch: Stopwatch | None = None,
) -> Schedule:
    """A good, legal schedule, with a lower bound. Ctrl-C returns the best so far, marked `interrupted`.

    Args:
        problem: From `read`, `Problem.from_tasks`, `from_networkx` or `from_jax`.
        model: A run, a model file or a trained model. By default, the shipped weights.
        policy: The learned policy, or a classical rule.
        samples: Schedules drawn from the policy; 1 is the most likely one. By default, fewer for larger problems.
        refine: Search on from the policy's best schedules.
        time_limit: Wall-clock seconds, compilation aside. Without it, a fixed, repeatable amount of work. If the
            policy has no schedule by then, the critical-path rule's is taken, and the result's `policy` says so.
        seed: Seed of sampling and search.
        start_from: An earlier schedule or its file, matched by id. If it is legal, the result is never worse.
        now: Tasks that start before this time or date in `start_from` stay as they are, and no other starts earlier.
        watch: Count the time from when this was made, not from the call.
    """
    search = settings.checked(Solving(policy=policy, samples=samples, refine=refine, time_limit=time_limit, seed=seed))
    with Supervisor(watch, search.time_limit) as supervisor:
        left = replanning.remainder(problem, start_from, now)
        instance = replanning.checked_instance(left.problem)
        bound = bounds.lower_bound(instance if left.loose is left.problem else build(left.loose))
        check_resolution(problem, bounds.makespan_bound(instance) if instance.summed else bound)
        with supervisor.share(keeping=_finishing_seconds(problem)):
            starts, used, drawn = _starts(left, instance, model, search, bound, supervisor)
            if search.refine and instance.groups:
                starts = [population.refine(instance, starts, bound, search.seed, supervisor)]
        mode = starts[0].mode - left.problem.mode_offset
        verdict = score(Schedule(left.problem, starts[0].start, bound, mode=mode))
    if not verdict.legal:
        raise RuntimeError(f"tpuml made an illegal schedule for {problem.name}, which is a bug: {verdict.faults}")
    schedule = Schedule(
        problem,
        starts[0].start,
        lower_bound=verdict.lower_bound,
        policy=used,
        samples=drawn,
        interrupted=supervisor.interrupted,
        mode=mode + left.dropped,
    )
    return schedule.timed(supervisor.watch)


def _finishing_seconds(problem: Problem) -> float:
    """About what it takes to stop the search, and to check and write its schedule."""
    by_task = 3e-6 * len(problem.duration) + 5e-7 * len(problem.amount) + 5e-8 * len(problem.edges)
    return by_task + 4e-5 * len(problem.resources)


def _starts(
    left: replanning.Remainder,
    instance: Instance,
    model: ModelLike | None,
    search: Solving,
    bound: float,
    supervisor: Supervisor,
) -> tuple[list[Plan], str, int]:
    """Schedules, best first; the policy that made them, and how many it drew."""
    is_learned = search.policy == "learned" and left.problem.duration.any()
    # The rule goes first, so that there is an answer whenever the time ends. Search is never worse than it.
    by_rule = rules.schedule(instance, _RULE if is_learned else search.policy)
    others = replanning.plans(left.earlier, instance, by_rule) if left.earlier else []
    if search.refine and instance.extras and len(instance.duration) > len(instance.order):
        others.append(supervisor.attempt(partial(rules.heft, instance, instance.extras)))
    if not is_learned:
        return _best([*others, by_rule], instance), search.policy, 1
    starts, drawn = _sample(left.problem, instance, model, search, bounds.goal(instance, bound), supervisor)
    if not starts:
        return _best([*others, by_rule], instance), _RULE, 1
    return _best([*others, *starts, *[by_rule] * search.refine], instance), search.policy, drawn


def _sample(
    problem: Problem,
    instance: Instance,
    source: ModelLike | None,
    search: settings.Search,
    goal: float,
    supervisor: Supervisor,
) -> tuple[list[Plan], int]:
    """The best of the policy's schedules, if there is time for any, and how many were drawn, the likeliest first."""
    with start_up():
        from tpuml.scheduling.policy import trained

        model, policy = trained.load(source)
    if supervisor.stopped or policy.seconds(instance) > supervisor.spare:
        return [], 0
    with located(problem.name):
        outputs = policy.outputs(model.weights, problem, instance)
    tasks = problem.size
    wanted = search.samples or max(2, min(_DEFAULT_SAMPLES, _DEFAULT_SAMPLED_TASKS // len(problem.duration)))
    allowed = _SAMPLING_SHARE if search.refine and not search.samples else 1
    starts: list[Plan] = []
    drawn = 0
    while drawn < wanted and not supervisor.stopped and (not starts or supervisor.watch.used < allowed):
        index = np.arange(drawn, min(wanted, drawn + max(2, _TASKS_AT_ONCE // tasks)))
        batch = policy.sample(instance, outputs, index > 0, (search.seed, drawn), supervisor)
        finished = [batch.plan(sample) for sample in np.flatnonzero(np.isfinite(batch.cost)).tolist()]
        starts = _best([*starts, *finished], instance)
        drawn = drawn + len(finished)
        if not search.samples and batch.cost.min() <= goal:
            break
    return starts, drawn


def _best(starts: list[Plan], instance: Instance) -> list[Plan]:
    finished = [plan for plan in starts if np.isfinite(plan.start).all()]
    return sorted(finished, key=instance.cost)[: population.LARGEST]
