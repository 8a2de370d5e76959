import pytest

from pathtracker_jax.cli.main import main


@pytest.fixture
def program():
    return main
