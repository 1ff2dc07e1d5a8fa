from dataclasses import replace

import pytest

from tpuml import placement


@pytest.fixture(scope="session")
def chip():
    """Macros, cells and pads, with pin offsets."""
    return next(design for design in placement.generate("mixed", 20, count=9) if design.nets.offset.any())


@pytest.fixture(scope="session")
def macros_only(chip):
    return replace(chip, macros_only=True)
