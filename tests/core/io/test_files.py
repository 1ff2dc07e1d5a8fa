import gzip

import pytest

from tpuml import InputError
from tpuml.core.io import files


def test_text_is_read_as_it_is_really_saved(write):
    assert files.read_text(write("a.txt.gz", gzip.compress("\ufeffé\r\nb\r".encode()))) == "é\nb\n"
    for name, content, cause in (("b.txt", b"\xff\xfe", "UTF-8"), ("c.gz", b"plain", "gzip"), ("d", " \n", "empty")):
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            files.read_text(write(name, content))


def test_folders_are_split_by_name(tmp_path):
    for name in ("train/a.x", "valid/b.x", "test/c.x", "d.x", "e.other"):
        files.write_text(tmp_path / name, "1")
    splits = files.find_splits([tmp_path], [tmp_path / "d.x"], [".x"])
    assert {split: [path.name for path in paths] for split, paths in splits.items()} == {
        "train": ["a.x"],
        "valid": ["d.x", "b.x"],
    }
