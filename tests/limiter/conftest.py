import pytest

from tests.limiter.harness import Machine


@pytest.fixture
def machine(tmp_path, cleanup):
    return Machine(tmp_path, cleanup)
