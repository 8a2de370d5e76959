"""Installs this checkout on every host of a slice, and runs one command there, detached."""

import contextlib
import io
import re
import shlex
import tarfile
import tempfile
from pathlib import Path

from tpu_slice import GcloudError, Slice

_CHECKOUT = Path(__file__).resolve().parent.parent
_SHIPPED = ("setup.py", "pyproject.toml", "README.md", "LICENSE", "*_jax", "launch")

# The images' own Python is too old, so uv fetches 3.12.
_INSTALL = """set -e
rm -rf dmp-jax && mkdir dmp-jax && tar -xzf dmp-jax.tar.gz -C dmp-jax
python3 -m pip install --user --quiet uv
[ -d dmp-venv ] || python3 -m uv venv --python 3.12 dmp-venv
python3 -m uv pip install --python dmp-venv --reinstall-package dmp-jax \\
  --constraints dmp-versions.txt './dmp-jax[tpu]'"""
_VERSIONS = "python3 -m uv pip freeze --python dmp-venv"

# A job holds a lock for as long as it lives, which also tells a reboot from a slow step.
_STATUS = """flock -n -E 9 dmp.lock true; [ $? = 9 ] && echo job=running ||
echo job=$(cat dmp.exit 2>/dev/null || echo none)"""

_TAIL = r"tail -c 200000 dmp.log | sed 's/.*\r//'"
_LEADS = "grep -qs '^Training on .*, as process 0' dmp.log"


class Installer:
    """Installs the same code and versions each time, so that a preemption changes neither."""

    def __init__(self) -> None:
        self._archive, self._versions = io.BytesIO(), ""
        with tarfile.open(fileobj=self._archive, mode="w:gz") as tar:
            for path in (path for pattern in _SHIPPED for path in _CHECKOUT.glob(pattern)):
                tar.add(path, path.name, filter=lambda x: None if "__pycache__" in x.name else x)

    def install(self, hosts: Slice) -> None:
        """Copies the checkout to the hosts, and installs it."""
        with tempfile.TemporaryDirectory() as scratch:
            archive = Path(scratch, "dmp-jax.tar.gz")
            archive.write_bytes(self._archive.getvalue())
            hosts.upload(archive)
        hosts.shell(f"echo {shlex.quote(self._versions)} > dmp-versions.txt\n{_INSTALL}")
        if not self._versions:
            pins = re.findall(r"^[\w.-]+==\S+", hosts.shell(_VERSIONS, "0"), re.MULTILINE)
            self._versions = "\n".join(pins)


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


def log(hosts: Slice, worker: str | None = None) -> str:
    """The end of a host's log, with each progress bar as it last stood.

    By default the host is the one that reports progress, JAX's process 0, once that is known.
    """
    if worker is None:
        return hosts.shell(f"if {_LEADS}; then {_TAIL}; fi") or log(hosts, "0")
    return hosts.shell(_TAIL, worker)


def save_logs(hosts: Slice, count: int) -> Path:
    """Copies the logs of `count` hosts into a new folder here, so that they outlast the slice."""
    folder = Path(tempfile.mkdtemp(prefix=f"{hosts.name}-logs-", dir="."))
    for worker in range(count):
        with contextlib.suppress(GcloudError):
            (folder / f"worker{worker}.log").write_text(log(hosts, str(worker)), "utf-8")
    return folder
