import os
import signal
from pathlib import Path

import jax
import pytest

from dmp_jax.cli.main import main
from dmp_jax.encoders import published
from tests import support

jax.config.update("jax_num_cpu_devices", 2)
# A shell's background jobs ignore these signals, and so would the processes that tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in (signal.SIGHUP, signal.SIGQUIT):
    signal.signal(number, signal.SIG_DFL)


def absent(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """One cache for the tests and the processes that they start, apart from the user's."""
    default = str(tmp_path_factory.getbasetemp().parent / "dmp-xla")
    folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", default)
    jax.config.update("jax_compilation_cache_dir", folder)


@pytest.fixture(scope="session")
def shared():
    path = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not path.is_dir():
        absent("needs the real data in ../shared/data")
    return path


@pytest.fixture(scope="session")
def hub():
    def need(name):
        try:
            published.fetch(name, "model.safetensors")
        except published.HubUnreachableError as error:
            absent(f"needs the model hub: {error}")
        return name

    return need


@pytest.fixture(scope="session")
def tiny_dino(tmp_path_factory):
    return str(support.write_tiny_dino(tmp_path_factory.mktemp("dino")))


@pytest.fixture
def program():
    return main


@pytest.fixture
def cli(capsys, program):
    """Runs the command in this process; gives its status, its output and its errors."""

    def run(*words):
        capsys.readouterr()
        return program([str(word) for word in words]), *capsys.readouterr()

    return run


@pytest.fixture
def refused(cli):
    """Asserts a non-zero exit with one line that holds `cause`."""

    def run(cause, *words):
        status, out, err = cli(*words)
        lines = [
            x
            for x in err.splitlines()
            if not x.startswith(("Training on", "Tracking with", "Running on"))
        ]
        assert status and not out
        assert len(lines) == 1 and cause in lines[0], err

    return run


@pytest.fixture
def bucket(tmp_path):
    """The folder behind a stand-in for gs://, which offers only what an object store does."""
    return support.mount_bucket(tmp_path / "cloud")
