import pytest

from tpuml import InputError
from tpuml.core import settings
from tpuml.scheduling import PRESETS


def test_a_config_file_changes_only_what_it_names(write):
    chosen = settings.resolve(PRESETS, "paper", write("c.toml", "Learning-Rate = 1\n[network]\nwidth = 8"))
    assert (chosen.learning_rate, chosen.network.width, chosen.network.kind) == (1, 8, "topoformer")


@pytest.mark.parametrize(
    ("text", "cause"), [("stepz = 1", "stepz"), ("steps = 0", "steps"), ("steps = '", "TOML"), ("clip = nan", "clip")]
)
def test_bad_settings_are_named(write, text, cause):
    with pytest.raises(InputError, match=rf"c\.toml.*{cause}"):
        settings.resolve(PRESETS, config=write("c.toml", text))
