"""Installs this checkout on every host of a slice, and runs one command there, detached."""

import re
import shlex
import tarfile
import tempfile
from pathlib import Path

from tpu_slice import Slice

_CHECKOUT = Path(__file__).resolve().parent.parent
_SHIPPED = ("setup.py", "pyproject.toml", "README.md", "LICENSE", "*_jax", "launch")

# The images' own Python is too old, so uv fetches 3.12.
_INSTALL = """set -e
rm -rf dmp-jax && mkdir dmp-jax && tar -xzf dmp-jax.tar.gz -C dmp-jax
python3 -m pip install --user --quiet uv
[ -d dmp-venv ] || python3 -m uv venv --python 3.12 dmp-venv
python3 -m uv pip install --python dmp-venv --reinstall-package dmp-jax './dmp-jax[tpu]'"""

# A job holds a lock for as long as it lives, which also tells a reboot from a slow step.
_STATUS = """flock -n -E 9 dmp.lock true; [ $? = 9 ] && echo job=running ||
echo job=$(cat dmp.exit 2>/dev/null || echo none)"""


def install(hosts: Slice) -> None:
    """Copies the checkout to the hosts, and installs it."""
    with tempfile.TemporaryDirectory() as scratch:
        archive = Path(scratch, "dmp-jax.tar.gz")
        with tarfile.open(archive, "w:gz") as tar:
            for path in (path for pattern in _SHIPPED for path in _CHECKOUT.glob(pattern)):
                tar.add(path, path.name, filter=lambda x: None if "__pycache__" in x.name else x)
        hosts.upload(archive)
    hosts.shell(_INSTALL)


def start(hosts: Slice, command: list[str]) -> None:
    """Starts `command` in the checkout's folder. It outlives the connection."""
    job = f"echo $$ > dmp.pid; (cd dmp-jax && PATH=~/dmp-venv/bin:$PATH {shlex.join(command)})"
    job += "; echo $? > dmp.exit"
    hosts.shell(
        "exec 8> dmp.lock; flock 8; rm -f dmp.exit; "
        f"setsid nohup bash -c {shlex.quote(job)} > dmp.log 2>&1 < /dev/null &"
    )


def stop(hosts: Slice) -> None:
    """Kills the job on the hosts where it still runs."""
    hosts.shell('flock -n dmp.lock true || kill -KILL -- "-$(cat dmp.pid)"; true')


def statuses(hosts: Slice) -> list[str]:
    """For each host: "running", its job's exit status, or "none"."""
    return re.findall(r"^job=(\w+)", hosts.shell(_STATUS), re.MULTILINE)


def log(hosts: Slice, worker: str = "0") -> str:
    """The end of a host's log, with each progress bar as it last stood."""
    return hosts.shell(r"tail -c 200000 dmp.log | sed 's/.*\r//'", worker)
