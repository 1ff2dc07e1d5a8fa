"""The control beside every trained model."""

from tpuml.core.store.model_file import Model
from tpuml.core.train.objective import Objective
from tpuml.core.train.trainer import Trainer


def untrained(objective: Objective) -> Model:
    """The model that training starts from."""
    return objective.export(Trainer(objective).initial_state()["weights"])
