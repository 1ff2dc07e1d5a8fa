import numpy as np
import pytest

from tpuml import InputError
from tpuml.core.store import model_file


def test_model_files_round_trip_and_notice_damage(tmp_path):
    path = tmp_path / "m.safetensors"
    model_file.save(
        model_file.Model("toy", {"width": 2}, {"a": {"b": np.arange(6.0).reshape(2, 3).T}}, {"mean": [1]}), path
    )
    model = model_file.load(path, "toy")
    assert (model.settings, model.statistics, model.weights["a"]["b"][0, 1]) == ({"width": 2}, {"mean": [1]}, 3)
    path.write_bytes(path.read_bytes()[:-1] + b"\x01")
    with pytest.raises(InputError, match="damaged"):
        model_file.load(path)
