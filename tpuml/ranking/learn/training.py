"""Training a ranker."""

from tpuml.core.io import files
from tpuml.core.settings import checked
from tpuml.core.store.model_file import Model, ModelLike
from tpuml.core.store.shards import Shards
from tpuml.core.train.trainer import Trainer
from tpuml.ranking.learn.objective import RankingObjective
from tpuml.ranking.learn.presets import presets_for
from tpuml.ranking.learn.programs import ProgramObjective
from tpuml.ranking.model import copy_costs, trained
from tpuml.ranking.settings import TASK, Settings


def train(
    shards: files.PathLike,
    out: files.PathLike,
    settings: Settings | None = None,
    *,
    init_from: ModelLike | None = None,
    progress: bool = False,
) -> Model:
    """Train a ranker, or continue its run, and return the best model.

    Args:
        shards: What `prepare` wrote.
        out: The run's folder.
        settings: One of `presets_for(shards)`, perhaps changed with `dataclasses.replace`. By default, `default`.
        init_from: Start from these weights: a run, a model file or a trained model.
        progress: Show a progress bar.
    """
    data = Shards(shards, TASK).checked()
    settings = checked(settings or presets_for(shards)["default"])
    statistics = data.statistics
    least_trust = 0.0
    has_copies = settings.network.kind == "summed" and any("copies" in item.sizes for item in data.train)
    if init_from is not None:  # its weights expect its own scaling
        before = trained.load(init_from)
        least_trust = regression.trust if (regression := trained.linear_part(before)) else 1.0
        statistics = {
            **statistics,
            **before.statistics,
            "collection": statistics["collection"],
            "devices": statistics["devices"],
        }
        statistics.pop("linear", None)
        has_copies &= copy_costs.KEY in before.weights
    objective = (ProgramObjective if has_copies else RankingObjective)(data, settings, statistics, least_trust)
    return Trainer(objective).fit(out, init_from=init_from, progress=progress)[0]
