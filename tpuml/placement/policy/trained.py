"""Opening a trained placer."""

from pathlib import Path

from tpuml.core.errors import InputError
from tpuml.core.settings import Precision
from tpuml.core.store.model_file import Model, ModelLike, Models
from tpuml.placement.settings import FEATURES_VERSION, TASK, Network

_MODELS = Models(TASK, FEATURES_VERSION, Path(__file__).parents[1] / "weights" / "placer.safetensors")


def load(source: ModelLike | None = None) -> tuple[Model, Network]:
    """A model, by default the shipped one, and its network's settings."""
    model = _MODELS.load(source)
    if "policy" not in model.weights:
        raise InputError(f"{model.source}: holds only a circuit token; train the policy too")
    return model, model.parsed(Network, model.settings.get("network"))


def precision(model: Model) -> Precision:
    """That of its latest training."""
    latest = model.parsed(dict, model.settings.get("finetuning", model.settings))
    return model.parsed(Precision, latest.get("precision", "auto"))  # type: ignore[arg-type]
