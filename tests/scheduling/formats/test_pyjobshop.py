import pyjobshop
import pytest

from tests.scheduling.problems import shop
from tpuml import InputError, scheduling


def workshop(**objective):
    """Three jobs of two tasks, with a choice of machines, a crew, a break and set-ups."""
    model = pyjobshop.Model()
    machines = [model.add_machine(breaks=[(4, 6)]), model.add_machine()]
    crew = model.add_renewable(3)
    tasks = []
    for index in range(3):
        job = model.add_job(weight=index + 1, release_date=index, due_date=6)
        tasks += [model.add_task(job), model.add_task(job)]
        for step, task in enumerate(tasks[-2:]):
            model.add_mode(task, [machines[0], crew], 2 + index + step, [0, 2])
            model.add_mode(task, [machines[1], crew], 5 - index, [0, 1 + step])
        (model.add_start_before_start if index == 1 else model.add_end_before_start)(*tasks[-2:], delay=1)
    for earlier in tasks[::2]:
        for later in tasks[1::2]:
            model.add_setup_time(machines[1], earlier, later, 2)
    model.set_objective(**objective)
    return model


@pytest.mark.parametrize("weight", ["weight_makespan", "weight_total_tardiness", "weight_total_flow_time"])
def test_a_model_is_solved_as_cp_sat_solves_it(weight):
    model = workshop(**{weight: 1})
    theirs = model.solve(display=False, num_workers=1)
    ours = scheduling.solve(scheduling.from_pyjobshop(model))
    back = scheduling.from_pyjobshop(model, theirs.best)
    assert (back.legal, back.cost) == (True, ours.cost)
    solution = scheduling.to_pyjobshop(ours, model)
    assert solution.objective == theirs.objective
    tasks = [
        pyjobshop.Task(task.job, own.start, own.start) for task, own in zip(model.tasks, solution.tasks, strict=True)
    ]
    pinned = model.data().replace(tasks=tasks, modes=[model.modes[own.mode] for own in solution.tasks])
    assert pyjobshop.solve(pinned).objective == theirs.objective
    assert model.solve(display=False, initial_solution=solution).objective == theirs.objective


def test_a_problem_and_its_schedule_go_there_and_back():
    for seed in range(30):
        schedule = scheduling.solve(shop(seed, transfers=False), policy="critical-path", refine=False)
        model = scheduling.to_pyjobshop(schedule.problem)
        back = scheduling.from_pyjobshop(model, scheduling.to_pyjobshop(schedule, model))
        assert (back.legal, back.cost) == (True, schedule.cost)


def test_what_either_side_lacks_is_refused_by_name():
    model = workshop(weight_makespan=1)
    model.add_consecutive(*model.tasks[:2])
    with pytest.raises(InputError, match="has consecutive"):
        scheduling.from_pyjobshop(model)
    assert scheduling.from_pyjobshop(model, ignore="consecutive").size == 6
    with pytest.raises(InputError, match="moves data"):
        scheduling.to_pyjobshop(next(scheduling.generate("unlike", 20)))
    halves = scheduling.Problem.from_tasks([scheduling.Task("a", 1.5)], {})
    with pytest.raises(InputError, match="scale"):
        scheduling.to_pyjobshop(halves)
    assert scheduling.to_pyjobshop(halves, scale=2).modes[0].duration == 3
