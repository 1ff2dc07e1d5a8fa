import json

import numpy as np
import pytest

from tests.golden.outputs import FOLDER, TASKS, feature_names, weight_shapes


@pytest.mark.parametrize("task", TASKS)
def test_a_shipped_model_sees_and_answers_what_it_did(task):
    found = TASKS[task]()
    expected = np.load(FOLDER / f"{task}.npz")
    assert sorted(found) == sorted(expected)
    for name, values in found.items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-4, atol=1e-4, err_msg=name)


def test_weights_keep_the_names_that_model_files_store():
    assert weight_shapes() == json.loads((FOLDER / "weights.json").read_text())


def test_feature_columns_change_only_with_their_version():
    assert feature_names() == json.loads((FOLDER / "columns.json").read_text())
