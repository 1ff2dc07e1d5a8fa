import pytest

from tpuml import ranking


@pytest.fixture(scope="session")
def graph():
    return next(ranking.generate(size=12))


@pytest.fixture(scope="session")
def tile():
    return next(ranking.generate("tile", size=12, configs=40))
