"""What the shipped models see and answer on fixed inputs, and the names of every network's weights.

`python -m tests.golden.outputs` writes them anew. Do so only with new weights, or with a new version of the features.
"""

import json
import warnings
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from tpuml import placement, ranking, scheduling
from tpuml.placement import settings as placement_settings
from tpuml.placement.macros.netlist import extract
from tpuml.placement.policy import features as placement_features
from tpuml.placement.policy import sampling as placer
from tpuml.placement.policy import trained as trained_placer
from tpuml.placement.policy.network import Masks
from tpuml.placement.policy.planner import encoder, gates
from tpuml.placement.policy.planner import inputs as planner_inputs
from tpuml.placement.policy.planner import sampling as planning
from tpuml.ranking import settings as ranking_settings
from tpuml.ranking.learn import preparing
from tpuml.ranking.model import choices, copies, pruning
from tpuml.ranking.model import features as ranking_features
from tpuml.ranking.model import networks as rankers
from tpuml.ranking.settings import TILE, presets
from tpuml.scheduling import settings as scheduling_settings
from tpuml.scheduling.engine import instance
from tpuml.scheduling.policy import trained as trained_scheduler
from tpuml.scheduling.policy.local import features as local_features
from tpuml.scheduling.policy.local import leanings
from tpuml.scheduling.policy.topoformer import features as topoformer_features

FOLDER = Path(__file__).parent
INPUTS = FOLDER / "inputs"
RELEASED_PLACER = FOLDER.parent / "stored/version-1/place/run/model.safetensors"
RELEASED = FOLDER.parent / "stored/version-1/schedule/run/model.safetensors"


def schedule():
    model, shipped = trained_scheduler.load()
    paper = trained_scheduler.policy_for(scheduling.PRESETS["paper"], {"resource_types": 6})
    found = {}
    for name in ("shop", "project", "plant"):
        problem = scheduling.read(INPUTS / f"{name}.json")
        built = instance.build(problem)
        if name != "plant":
            released = scheduling.solve(problem, model=RELEASED, samples=16, refine=False)
            found[f"{name} by a model of version 1"] = released.start
        found[f"{name} features"] = shipped.graph(problem, built, (64, 256)).nodes.features
        # The eigenvectors after these columns are not unique where eigenvalues repeat.
        found[f"{name} paper's features"] = paper.graph(problem, built, (32,) * 8).nodes.features[:, :10]
        found[f"{name} encoding"] = shipped.outputs(model.weights, problem, built)
        for samples in (1, 16):
            found[f"{name} best of {samples}"] = scheduling.solve(problem, samples=samples, refine=False).start
    return found


def place():
    """The planner's layout is left out: another processor's rounding leads its plan elsewhere."""
    design = placement.read(INPUTS / "chip.aux", macros_only=True, count_fixed=True)
    netlist = extract(design)
    model, network = trained_placer.load()
    gridded = placement_features.on_grid(netlist, network)
    problem = planning.problem_of(netlist, network, model.weights["token"])
    return {
        "planner's features": problem.graph.nodes,
        "planner's gates": encoder.encoded(
            network, "auto", model.weights["policy"], planner_inputs.padded(problem.graph), problem.token
        ).logits[: len(netlist.size)],
        "features": gridded.episode.steps.description,
        "circuit's features": placement_features.circuit_graph(netlist, gridded.order).nodes,
        "token": placer.circuit_token(model.weights["token"], network, netlist, gridded.order),
        **{
            f"best of {samples} by a model of version 1": placement.solve(
                design, model=RELEASED_PLACER, samples=samples, refine=False
            ).position
            for samples in (1, 8)
        },
    }


def ranker_inputs(graph, network):
    pruned = pruning.prune(graph)
    fitted = preparing.statistics(graph, pruned, np.arange(len(graph.configs.choice)))
    shape = ranking_features.bucket(**pruned.sizes)
    configs = ranking_features.configs(pruned, fitted, network, graph.configs.choice, shape[0])
    return ranking_features.inputs(pruned, fitted, network, shape), configs, np.ones(len(configs), bool)


def rank():
    found = {}
    for name in ("dataset", "program"):
        graph = ranking.read(INPUTS / f"{name}.npz")
        found[f"{name} features"] = ranker_inputs(graph, ranking.PRESETS["default"].network)[0].effects.traits
        with warnings.catch_warnings(action="ignore"):  # of another device
            found[f"{name} scores"] = ranking.predict(graph).scores
    return found


def weight_shapes():
    key = jax.random.key(0)
    problem = scheduling.read(INPUTS / "shop.json")
    netlist = extract(placement.read(INPUTS / "chip.aux"))
    layout = ranking.read(INPUTS / "dataset.npz")
    tile = next(ranking.generate("tile", size=12, configs=4))

    def of_scheduler(preset):
        policy = trained_scheduler.policy_for(scheduling.PRESETS[preset], {"resource_types": 6})
        graph = policy.graph(problem, instance.build(problem), (64, 256) if preset == "default" else (64,) * 8)
        return jax.eval_shape(policy.module.init, key, graph)["params"]

    def of_placer(preset):
        network = placement.PRESETS[preset].network
        return jax.eval_shape(lambda: placer.init(network, placement_features.on_grid(netlist, network).episode, key))

    def of_ranker(preset, graph):
        network = replace(presets(TILE if graph.is_tile else None)[preset].network, blocks=2)
        module = rankers.ranker(network, graph.is_tile)
        return jax.eval_shape(module.init, key, *ranker_inputs(graph, network), None)["params"]

    trees = {"tile": of_ranker("paper", tile)}
    trees["place planner"] = jax.eval_shape(lambda: planning.init(placement.PRESETS["default"].network, netlist, key))
    for preset in ("default", "paper"):
        trees[f"schedule {preset}"] = of_scheduler(preset)
        trees[f"place {preset}"] = of_placer(preset)
        trees[f"rank {preset}"] = of_ranker(preset, layout)
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): " x ".join(map(str, leaf.shape))
        for path, leaf in jax.tree.leaves_with_path(trees)
    }


def feature_names():
    """By task and version of its features."""
    columns = {
        scheduling_settings: {
            "local": local_features.Columns._fields,
            "extras": local_features.ExtraColumns._fields,
            "leanings": leanings.NAMES,
            "topoformer": topoformer_features.Columns._fields,
        },
        placement_settings: {
            "macro": placement_features.Columns._fields,
            "circuit": placement_features.CircuitColumns._fields,
            "masks": Masks._fields,
            "planner": planner_inputs.Columns._fields,
            "gates": [f"{name}={value}" for part in gates.Gates() for name, value in part._asdict().items()],
        },
        ranking_settings: {
            "tensor": choices.Columns._fields,
            "comparison": choices.Comparison._fields,
            "copy": (*copies.Walk._fields, *copies.Setting._fields),
        },
    }
    return {
        f"{settings.TASK} {settings.FEATURES_VERSION} {part}": " ".join(names)
        for settings, parts in columns.items()
        for part, names in parts.items()
    }


TASKS = {"schedule": schedule, "place": place, "rank": rank}

if __name__ == "__main__":
    for task, outputs in TASKS.items():
        np.savez_compressed(FOLDER / f"{task}.npz", **outputs())
    (FOLDER / "weights.json").write_text(json.dumps(weight_shapes(), indent=0) + "\n")

    (FOLDER / "columns.json").write_text(json.dumps(feature_names(), indent=0) + "\n")
