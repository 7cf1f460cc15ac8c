"""Fixtures that only the server tests use."""

import pytest

from rig import new_rig


@pytest.fixture(scope="session")
def shared_rig(server):
    with new_rig() as rig:
        yield rig


@pytest.fixture
def rig(shared_rig):
    with shared_rig.one_test():
        yield shared_rig
