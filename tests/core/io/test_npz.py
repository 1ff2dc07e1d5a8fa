import zipfile

import numpy as np
import pytest

from tpuml import InputError
from tpuml.core.io import npz


def test_archives_refuse_pickles_and_vast_claims(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.array([{}], object))
    with zipfile.ZipFile(tmp_path / "a.npz", "a") as archive, archive.open("y.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (2**50,)})
    with npz.Archive(tmp_path / "a.npz") as archive:
        for name, cause in (("x", "pickled"), ("y", "limit"), ("z", "no array")):
            with pytest.raises(InputError, match=cause):
                archive.read(name)
