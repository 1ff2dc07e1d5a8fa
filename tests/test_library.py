"""tpuml as a guest in somebody else's program."""

import json
import pwd
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tpuml import InputError, placement, ranking, scheduling
from tpuml.scheduling import Problem, Task

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests/stored/version-1"


def python(code):
    """What a program prints last, as JSON."""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT, timeout=400)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_a_forked_child_searches_and_names_spawn_where_it_cannot_go_on(tmp_path):
    code = f"""
import json, multiprocessing
from tpuml import placement, ranking, scheduling
shop, chip = next(scheduling.generate("jobshop", 100)), next(placement.generate("floorplan", 9))
calls = [
    lambda: scheduling.solve(shop, policy="critical-path").makespan,
    lambda: scheduling.solve(shop).makespan,
    lambda: placement.solve(chip).samples,
    lambda: ranking.predict(next(ranking.generate(size=12))).id,
    lambda: len(ranking.convert("examples/programs.py:mixer", configs=2)),
    lambda: str(scheduling.prepare("examples/pipeline.json", "{tmp_path}/shards")),
]
def attempt(index):
    try:
        return calls[index]()
    except RuntimeError as error:
        return "spawn" in str(error) and "spawn"
def in_a_child(indices):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.map_async(attempt, indices).get(60)
by_rule, _ = attempt(0), attempt(5)
print(json.dumps([by_rule, in_a_child([1]), attempt(1), in_a_child(range(6))]))
"""
    by_rule, before_jax, learned, after_jax = python(code)
    assert (before_jax, after_jax) == ([learned], [by_rule, *["spawn"] * 5])


WATCHED = """
import csv, ctypes, dataclasses, json, logging, signal, jax, numba.core.event, tpuml
malloc, real = [], ctypes.CDLL
class Library(real):
    def mallopt(self, *arguments):
        malloc.append(arguments)
ctypes.CDLL = Library
def state():
    handlers = [str(signal.getsignal(number)) for number in (signal.SIGINT, signal.SIGTERM)]
    listeners = sum(map(len, numba.core.event._registered.values()))
    settings = {name: str(jax.config.values[name]) for name in names}
    settings["logging"] = len(logging.root.handlers)
    return {"malloc": bool(malloc), "csv": csv.field_size_limit(), "signals": handlers, "numba": listeners, **settings}
names = list(jax.config.values)
before, changes = state(), []
def note():
    changes.append(sorted(name for name, value in state().items() if value != before[name]))
"""
CONFIGURED = ["jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs", "malloc"]


def test_calls_change_nothing_in_the_process_unless_asked(write, tmp_path):
    table = write("t.csv", "id,duration\na,1\n")
    code = f"""
from tpuml import placement, ranking, scheduling
scheduling.solve(scheduling.read("{table}"))
placement.solve(next(placement.generate("floorplan", 9)), policy="greedy", refine=False)
ranking.collect(lambda x: x.sum(0), jax.numpy.ones((4, 5)), configs=2)
ranking.train("{STORED}/rank/shards", "{tmp_path}/run", dataclasses.replace(ranking.PRESETS["default"], steps=1))
note()
tpuml.configure_process()
note()
print(json.dumps(changes))
"""
    assert python(WATCHED + code) == [[], CONFIGURED]


def test_the_command_configures_its_process_unless_it_times_a_program():
    code = """
from tpuml.cli.main import main
for command in ("rank tune examples/programs.py:column_gather --budget 0", "schedule solve examples/pipeline.json"):
    assert main(command.split()) == 0
    note()
print(json.dumps(changes))
"""
    assert python(WATCHED + code) == [[], CONFIGURED]


def test_jaxs_settings_change_no_answer(tmp_path):
    code = """
import dataclasses, json, jax, numpy as np, tpuml
from tpuml import placement, ranking, scheduling
tpuml.configure_process()
{settings}
chip, graph = next(placement.generate("mixed", 7)), next(ranking.generate(size=12))
ranking.write(graph, "{folder}/g.npz")
training = dataclasses.replace(ranking.PRESETS["default"], steps=2)
model = ranking.train(ranking.prepare(["{folder}/g.npz"], "{folder}/shards"), "{folder}/run", training)
tuned = ranking.tune(lambda x: x.sum(0), np.ones((4, 5)), budget=1)
print(json.dumps([
    scheduling.solve(next(scheduling.generate("jobshop", 30)), refine=False).start.tolist(),
    placement.solve(chip, refine=False).position.tolist(),
    ranking.predict(graph, model).scores.tolist(),
    tuned(np.ones((4, 5))).dtype.name,
]))
"""
    strict = 'jax.config.update("jax_enable_x64", True); jax.config.update("jax_numpy_rank_promotion", "raise")'
    *usual, narrow = python(code.format(settings="", folder=tmp_path / "usual"))
    *same, wide = python(code.format(settings=strict, folder=tmp_path / "strict"))
    assert (same, narrow, wide) == (usual, "float32", "float64")


def test_numpy_numbers_and_integer_ids_are_taken(tmp_path):
    ids = np.array([1, 2, 12])
    tasks = [
        Task(ids[0], np.float32(2), {0: np.int8(1)}),
        Task(ids[1], np.int64(3), {0: 1}),
        Task(12, 1, after=ids[:2]),
    ]
    problem = Problem.from_tasks(iter(tasks), {np.int64(0): np.int64(1)})
    options = {"seed": np.int64(1), "samples": np.int32(2), "time_limit": np.float32(5), "refine": np.True_}
    scheduling.write(scheduling.solve(problem, **options), tmp_path / "s.json")
    assert json.loads((tmp_path / "s.json").read_text())["tasks"][2] == {"id": "12", "start": 5, "end": 6}
    placement.write(next(placement.generate("floorplan", np.int64(9), np.int64(1), np.int64(2))), tmp_path / "c.aux")
    design = placement.read(tmp_path / "c.aux", halo=np.array([1, 2]), density=np.float32(0.5))
    assert (design.halo, design.density) == ((1, 2), 0.5)


@pytest.mark.parametrize("after", ["12", 12, ["12"]])
def test_one_id_is_not_a_list_of_its_characters(after):
    tasks = [*(Task(name, 1) for name in ("1", "2", "12")), Task("last", 1, after=after)]
    assert Problem.from_tasks(tasks, {}).tasks()[-1].after == ["12"]


@pytest.mark.parametrize("task", [Task("a", "3"), Task("a", None), Task("a", 1, "cpu")])
def test_a_task_of_the_wrong_types_gets_a_clear_error(task):
    with pytest.raises(InputError, match="task 'a'"):
        Problem.from_tasks([task], {"cpu": 1})


@pytest.mark.parametrize(
    ("package", "family", "suffix"),
    [(scheduling, "jobshop", "json"), (placement, "floorplan", "aux"), (ranking, "layout", "npz")],
)
def test_one_path_is_not_a_list_of_its_characters(tpuml, tmp_path, monkeypatch, package, family, suffix):
    monkeypatch.chdir(tmp_path)
    for folder in ("graphs", "others"):
        package.write(next(package.generate(family, 12)), f"{folder}/one.{suffix}")
    package.prepare("graphs", "shards", valid=Path("others"))
    counts = tpuml("info", "shards", "--json")[0]["counts"]
    assert (counts["train"], counts["valid"]) == (1, 1)


def test_files_whose_owner_has_no_name_are_prepared_and_trained_on(tpuml, tmp_path, monkeypatch):
    def unknown(number):
        raise KeyError(f"getpwuid(): uid not found: {number}")

    ranking.write(next(ranking.generate(size=12)), tmp_path / "g.npz")
    monkeypatch.setattr(pwd, "getpwuid", unknown)
    tpuml("rank", "prepare", tmp_path / "g.npz", "--out", tmp_path / "shards")
    for steps in (1, 2):
        tpuml("rank", "train", tmp_path / "shards", "--out", tmp_path / "run", "--steps", steps)
    assert tpuml("info", tmp_path / "run", "--json")[0]["step"] == 2
