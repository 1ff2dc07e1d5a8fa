"""`place train`: the circuit token, then the policy."""

from dataclasses import replace

import numpy as np

from tpuml.core import hosts
from tpuml.core.errors import InputError, located, option
from tpuml.core.io import buckets, files
from tpuml.core.settings import checked, parse
from tpuml.core.store import model_file
from tpuml.core.store.model_file import Model, ModelLike
from tpuml.core.store.shards import Shards
from tpuml.core.train import run
from tpuml.core.train.trainer import Trainer
from tpuml.placement.learn.cloning import CloningObjective
from tpuml.placement.learn.pretraining import Pretraining
from tpuml.placement.learn.reinforcing import PlannerObjective
from tpuml.placement.learn.token_training import TokenObjective, TokenSettings
from tpuml.placement.settings import PRESETS, TASK, Kind, Network, Settings

TOKEN_RUN = "token"


def train(
    shards: files.PathLike,
    out: files.PathLike,
    settings: Settings | None = None,
    *,
    init_from: ModelLike | None = None,
    progress: bool = False,
) -> Model:
    """Train the circuit token and then the policy, or continue their runs, and return the best model.

    Args:
        shards: What `prepare` wrote.
        out: The run's folder. The token's run is `out/token`.
        settings: One of `PRESETS`, perhaps changed with `dataclasses.replace`. By default, `PRESETS["default"]`.
        init_from: Start from these weights: a run, a model file or a trained model.
        progress: Show a progress bar.
    """
    data = Shards(shards, TASK).checked()
    settings = checked(settings or PRESETS["default"])
    folder = buckets.locate(out)
    objective = objective_for(data, settings, _started_as(folder, init_from))

    def inspect() -> hosts.Arrays:
        run.check_folder(folder, objective, (TOKEN_RUN,))
        return {"started": np.array((folder / run.SETTINGS).exists())}

    def token_weights() -> hosts.Arrays:
        source = folder / TOKEN_RUN if (folder / TOKEN_RUN).exists() else init_from
        if source is None:
            remedy = f"train with {option('part', 'token')} first, or use {option('init_from')}"
            raise InputError(f"{folder}: has no circuit token yet; {remedy}")
        return model_file.flatten(model_file.load(source, TASK).weights["token"])

    # A policy that has started keeps the token that it started with.
    token_objective = TokenObjective(data, TokenSettings.within(settings))
    if not hosts.from_first(inspect)["started"] and settings.part != "policy":
        Trainer(token_objective).fit(folder / TOKEN_RUN, init_from=init_from, progress=progress)
    objective.token_weights = model_file.unflatten(hosts.from_first(token_weights))
    if settings.part == "token":
        return token_objective.export(objective.token_weights)
    return Trainer(objective).fit(folder, init_from=init_from, parts=(TOKEN_RUN,), progress=progress)[0]


def objective_for(shards: Shards, settings: Settings, started_as: Kind | None = None) -> Pretraining:
    """`started_as` is the kind of the run that is continued, or of the model that it starts from."""
    network = settings.network
    for_transformer = {"network.heads": network.heads != Network.heads, "network.dropout": network.dropout}
    for_planner = {
        "network.constant_gates": network.constant_gates,
        "pairs": settings.pairs != Settings.pairs,
        "exploration": settings.exploration != Settings.exploration,
    }
    if network.kind == "auto":
        imitates = any(for_transformer.values()) or any("demonstrations" in item.sizes for item in shards.train)
        network = replace(network, kind=started_as or ("gated" if imitates else "planner"))
    settings = replace(settings, part="policy", network=network)
    for name, is_set in (for_transformer if network.kind == "planner" else for_planner).items():
        if is_set:
            remedy = f"drop it, or set {option('network.kind')}"
            raise InputError(f"a {network.kind} network has no {option(name)}; {remedy}")
    if network.kind == "planner":
        return PlannerObjective(shards, settings)
    if network.width % network.heads:
        raise InputError("the network's width is not a multiple of its heads; change one of them")
    if all(item.records == 1 for item in shards.train):
        remedy = f"prepare them with {option('episodes')} or {option('demonstrations')}"
        raise InputError(f"{shards.folder}: has no episode for a {network.kind} network to imitate; {remedy}")
    return CloningObjective(shards, settings)


def _started_as(folder: buckets.Location, init_from: ModelLike | None) -> Kind | None:
    stored = run.settings(folder, TASK)
    if not stored and init_from is not None and "policy" in (model := model_file.load(init_from, TASK)).weights:
        stored = model.settings
    with located(folder if init_from is None else init_from):
        return parse(Network, stored.get("network", {})).kind if stored else None
