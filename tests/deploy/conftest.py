"""What the chart's tests need."""

import os

import pytest

from tests.support.process import find_program


@pytest.fixture(scope="session")
def helm() -> None:
    if not find_program("helm"):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("needs helm")
