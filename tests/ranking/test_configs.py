import numpy as np
import pytest

from tpuml import InputError
from tpuml.ranking import configs


def test_packing_loses_nothing():
    values = np.random.default_rng(0).integers(-1, 6, (400, 3, 18)).astype(np.float32)
    values[300:] = values[:100]
    packed = configs.pack(np.array_split(values, 3), 3)
    assert np.array_equal(packed.unpack(), values)
    assert packed.distinct().tolist() == list(range(300))
    with pytest.raises(InputError, match="whole numbers"):
        configs.pack([values + 0.5], 3)
