import gzip
import itertools
import json
import math

import numpy as np
import pytest

from tpuml import InputError, ranking
from tpuml.ranking.formats import measured
from tpuml.ranking.search import gaussian

SPACE = {"x": range(1, 30), "y": range(1, 30), "kind": ["a", "b", "c"], "fused": [False, True]}
LISTED = [dict(zip(SPACE, own, strict=True)) for own in itertools.product(*SPACE.values())]


def runtime(config, x=21, y=6):
    """Its best is at no power of two."""
    if config["x"] + config["y"] > 50:
        return math.inf
    bowl = 1 + ((config["x"] - x) ** 2 + (config["y"] - y) ** 2) / 50
    return bowl * (1 if config["kind"] == "b" else 1.5) * (1 if config["fused"] else 1.2)


@pytest.mark.parametrize("candidates", [SPACE, LISTED, {**SPACE, **dict.fromkeys("uvw", range(9))}], ids=len)
def test_the_search_beats_chance_and_measures_nothing_twice(candidates):
    learned, by_chance = (
        [ranking.minimise(runtime, candidates, budget=45, policy=policy, seed=seed) for seed in range(3)]
        for policy in ("learned", "random")
    )
    excess = [np.mean([found.runtime - 1 for found in own]) for own in (learned, by_chance)]
    assert excess[0] < excess[1] / 3
    assert all(len({str(config) for config, _ in found.trials}) == 45 for found in learned + by_chance)
    assert all(runtime(found.best) == found.runtime for found in learned)


def test_an_earlier_search_on_another_device_is_a_prior(tmp_path):
    ranking.minimise(lambda config: 3 * runtime(config, 20, 7), SPACE).save(other := tmp_path / "other.csv")
    alone, helped = (ranking.minimise(runtime, LISTED, budget=6, prior=prior).runtime for prior in ([], other))
    assert helped < 1.1 < 1.5 < alone
    with pytest.raises(InputError, match=r"other\.csv: has the columns 'kind', 'fused', which are not"):
        ranking.minimise(runtime, {"x": [1, 2], "y": [1, 2]}, prior=other)


@pytest.mark.parametrize("candidates", [[{"a": 1}, {"a": 2, "b": [3]}, {"a": 1}], {"a": [1, 2, 1.0]}])
def test_a_small_space_is_measured_whole_and_as_given(candidates):
    found = ranking.minimise(lambda config: config["a"] + len(config), candidates)
    assert (found.best, found.runtime, found.measurements) == ({"a": 1}, 2, 2)
    with pytest.raises(InputError, match="all 2 configs that were measured failed"):
        ranking.minimise(lambda _: math.nan, candidates)


def test_the_process_learns_which_feature_matters():
    features = np.random.default_rng(0).random((140, 4), np.float32)
    points, values = gaussian.Points(features, np.zeros((140, 1), np.float32)), np.sin(7 * features[:, 2])
    seen, rest = points.take(np.arange(30)), points.take(np.arange(30, 140))
    process, errors = gaussian.Process([1] * 4, [1.0] * 4), []
    for _ in range(2):
        errors.append(np.std(process.predict(seen, values[:30], rest)[0] - values[30:]))
        process.fit(seen, values[:30])
    assert errors[1] < errors[0] / 3


def cache_text(closed=True):
    entries = [("1,a", 1, "a", 2.5), ("2,a", 2, "a", "CompilationFailedConfig"), ("2,b", 2, "b", 1.5)]
    lines = [
        f'"{key}": {json.dumps({"block": block, "kind": kind, "time": time})},' for key, block, kind, time in entries
    ]
    text = '{"tune_params_keys": ["block", "kind"], "objective": "time", "cache": {\n' + "\n".join(lines)
    return text[:-1] + "}}" if closed else text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", "block,kind,runtime\n1,a,2.5\n2,a,\n2,b,1.5\n"),
        (
            "saved.csv",
            "\ufeffMy runs\r\n\r\nblock;kind;Runtime;\r\n# first\r\n1;a;2,5;\r\n2;a;inf;\r\n;;;\r\n2,0;b;1,5;",
        ),
        ("cache.json.gz", cache_text()),
        ("unfinished.json", cache_text(closed=False)),
    ],
)
def test_tables_and_caches_are_replayed(tpuml, tmp_path, name, content):
    (path := tmp_path / name).write_bytes((gzip.compress if name.endswith("gz") else bytes)(content.encode()))
    table = measured.read(path)
    assert (table.columns, table.runtime.tolist()) == ({"block": [1, 2, 2], "kind": [*"aab"]}, [2.5, math.inf, 1.5])
    [found] = tpuml("rank", "tune", path, "--prior", path, "--budget", 1, "--out", tmp_path / "best.json", "--json")
    assert (found["measurements"], found["slowdown"], found["speedup"]) == (1, 1, 2 / 1.5)
    assert found["best"] == json.loads((tmp_path / "best.json").read_text())["best"] == {"block": 2, "kind": "b"}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("a,runtime\n1,2\n2,3 ms\n", "line 3: the runtime is '3 ms'"),
        ("a,runtime\n1,0\n", "line 2: the runtime is 0"),
        ("a,A,runtime\n1,2,3\n", "'a' twice"),
        (",a,runtime\n0,1,3\n", "column 1 has no name"),
        ("a,time\n1,2\n", "no header with the columns runtime"),
        ("a,runtime\n1,\n", "no config with a runtime"),
    ],
)
def test_a_bad_table_is_refused_by_name(tpuml, write, content, words):
    assert words in tpuml("rank", "tune", write("t.csv", content), status=2)
