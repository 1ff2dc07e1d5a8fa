"""Opening a trained scheduler, and the policy that its settings name."""

from pathlib import Path
from typing import Any

from tpuml.core.settings import Count
from tpuml.core.store.model_file import Model, ModelLike, Models
from tpuml.scheduling.policy.base import Policy
from tpuml.scheduling.policy.local.sampling import LocalPolicy
from tpuml.scheduling.policy.topoformer.sampling import TopoformerPolicy
from tpuml.scheduling.settings import FEATURES_VERSION, TASK, Settings

_MODELS = Models(TASK, FEATURES_VERSION, Path(__file__).parents[1] / "weights" / "scheduler.safetensors")


def load(source: ModelLike | None = None) -> tuple[Model, Policy]:
    """A model, by default the shipped one, with its header checked; and its policy."""
    model = _MODELS.load(source)
    settings = model.parsed(Settings, model.settings)
    if settings.network.kind == "topoformer":
        model.parsed(Count, model.statistics.get("resource_types"))
    return model, policy_for(settings, model.statistics, model.features_version)


def policy_for(settings: Settings, statistics: dict[str, Any], features_version: int = FEATURES_VERSION) -> Policy:
    if settings.network.kind == "topoformer":
        return TopoformerPolicy(settings, statistics["resource_types"])
    return LocalPolicy(settings, features_version)
