"""The Python calls, as an editor and a notebook show them."""

import ast
import inspect
import io
import re
import typing
from dataclasses import asdict, replace
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest

import tpuml
from tpuml import InputError, placement, ranking, scheduling
from tpuml.placement.settings import Reading
from tpuml.placement.settings import Solving as Placing
from tpuml.scheduling.settings import Solving as Scheduling

PACKAGES = (scheduling, placement, ranking)
PUBLIC = {f"{package.__name__}.{name}": getattr(package, name) for package in PACKAGES for name in package.__all__}
CALLS = {name: value for name, value in PUBLIC.items() if inspect.isfunction(value)} | {
    f"{name}.{member}": getattr(kind, member)
    for name, kind in PUBLIC.items()
    if inspect.isclass(kind)
    for member, value in vars(kind).items()
    if isinstance(value, classmethod)
}


def test_every_call_spells_out_and_explains_its_keywords():
    for name, call in CALLS.items():
        parameters = inspect.signature(call).parameters
        assert not any(own.kind is own.VAR_KEYWORD for own in parameters.values()), name
        assert set(typing.get_type_hints(call)) == {*parameters, "return"}, name
        assert re.findall(r"(?m)^    ([a-z_]+): ", inspect.getdoc(call)) == list(parameters), name
    for name, kind in PUBLIC.items():
        assert not (inspect.isclass(kind) and kind.__doc__.startswith(f"{kind.__name__}(")), name


@pytest.mark.parametrize(
    ("call", "flags"),
    [
        (scheduling.solve, Scheduling),
        (placement.solve, Placing),
        (placement.read, Reading),
        (placement.prepare, Reading),
    ],
)
def test_keywords_have_the_names_and_defaults_of_the_flags(call, flags):
    defaults = {name: own.default for name, own in inspect.signature(call).parameters.items()}
    assert asdict(flags()).items() <= defaults.items()


@pytest.mark.parametrize(
    ("calls", "keywords"),
    [
        ("generate", "family size count seed"),
        ("prepare", "inputs out valid processes process_id progress"),
        ("train", "shards out settings init_from progress"),
        ("solve predict", "model seed"),
        ("write", "content path"),
        ("plot", "path"),
    ],
)
def test_all_tasks_use_the_same_keywords(calls, keywords):
    for package in PACKAGES:
        [call] = [getattr(package, name) for name in calls.split() if name in package.__all__]
        assert set(keywords.split()) <= set(inspect.signature(call).parameters)


def summed(x):
    return x.sum(0)


RESULTS = {
    "Schedule": lambda: scheduling.solve(next(scheduling.generate("jobshop", 9))),
    "Placement": lambda: placement.solve(next(placement.generate("floorplan", 9)), refine=False),
    "Ranking": lambda: ranking.predict(replace(next(ranking.generate(size=12)), device="cpu")),
    "Tuned": lambda: ranking.tune(summed, np.ones((4, 5)), budget=1, policy="random"),
    "Minimum": lambda: ranking.minimise(lambda config: config["x"], {"x": [1, 2, 3]}),
    "Collected": lambda: ranking.collect(summed, np.ones((4, 5)), configs=2),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_has_its_seconds_one_line_of_text_and_a_picture(name):
    result = RESULTS[name]()
    assert min(result.seconds, result.cpu_seconds) > 0
    assert re.fullmatch(rf"{name}\(.{{10,150}}, seconds=[\d.]+\)", repr(result))
    assert matplotlib.image.imread(io.BytesIO(result._repr_png_())).std() > 0.05


@pytest.mark.parametrize(
    ("package", "name", "figures"),
    [
        (scheduling, "Schedule", "makespan lower_bound optimal legal"),
        (placement, "Placement", "macro_hpwl full_hpwl congestion legal"),
        (ranking, "Ranking", "kendall_tau tile_score slowdown legal"),
    ],
)
def test_a_result_has_the_figures_of_its_score(package, name, figures):
    result = RESULTS[name]()
    verdict = package.score(result)
    assert [getattr(result, own) for own in figures.split()] == [getattr(verdict, own) for own in figures.split()]
    field = {"Schedule": "start", "Placement": "position", "Ranking": "order"}[name]
    assert not replace(result, **{field: 0 * getattr(result, field)}).legal


def test_an_input_prints_as_one_line():
    assert [repr(next(package.generate(size=9))) for package in (scheduling, ranking)] == [
        "<Problem 'jobshop-00000': 8 tasks, 2 resources>",
        "<Graph 'layout-00000': 9 nodes, 600 configs>",
    ]
    design = placement.Design.from_nodes([placement.Node(name, 1, 1) for name in "ab"], [["a", "b"]] * 3)
    assert repr(design) == "<Design 'design': 2 nodes, of which 2 macros; 3 nets>"


def test_an_unlabelled_ranking_has_no_figures_but_still_shows():
    result = ranking.predict(replace(next(ranking.generate(size=12)), device="cpu", runtime=None))
    assert (result.kendall_tau, result.slowdown, result.legal) == (None, None, True)
    assert "kendall_tau" not in repr(result)
    assert result._repr_png_().startswith(b"\x89PNG")


def test_models_are_given_by_keyword_or_by_position():
    graph = replace(next(ranking.generate(size=12)), device="cpu")
    [shipped] = Path(tpuml.__file__).parent.glob("ranking/weights/*")
    other = Path(__file__).parent / "stored/version-1/rank/run"
    with pytest.warns(UserWarning, match="was trained on"):
        alone = [ranking.predict(graph, model=model).scores for model in (shipped, other)]
        both = ranking.predict(graph, model=[shipped, other]), ranking.predict(graph, shipped, other)
    for found in both:
        np.testing.assert_allclose(found.scores, np.mean(alone, axis=0))


def test_an_error_names_the_keyword_in_python_and_the_flag_in_the_command(tpuml, tmp_path):
    placement.write(next(placement.generate("floorplan", 9)), aux := tmp_path / "c.aux")
    assert "larger --outline" in tpuml("place", "solve", aux, "--outline", 1, 1, status=2)
    with pytest.raises(InputError, match="larger `outline`"):
        placement.solve(placement.read(aux, outline=(1, 1)))


def test_no_message_of_the_library_spells_a_flag():
    root = Path(tpuml.__file__).parent
    for path in set(root.rglob("*.py")) - set(root.glob("cli/*")):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}  # those of settings are flags' help
        texts = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
        assert not [text for text in texts if re.search(r"--[a-z]", str(text))], path
