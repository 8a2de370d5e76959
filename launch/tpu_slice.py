"""Gets and releases a Cloud TPU slice as a queued resource, and reaches its hosts."""

import dataclasses
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

from dmp_jax.common.errors import InputError

_RUNTIMES = {"v6e": "v2-alpha-tpuv6e", "v5p": "v2-alpha-tpuv5", "v5litepod": "v2-alpha-tpuv5-lite"}
_OLDER_RUNTIME = "tpu-ubuntu2204-base"
_GONE = ("SUSPENDED", "FAILED")
_CHANGING = ("CREATING", "PROVISIONING", "SUSPENDING", "DELETING")  # None of these can be deleted.
_KEY = "~/.ssh/google_compute_engine"

PATIENCE = 10  # Polls in a row that may fail before the launcher gives up.


class GcloudError(InputError):
    """A gcloud call failed."""


def check_ssh_agent() -> None:
    """Refuses an agent that holds keys but not gcloud's, as gcloud would with the slice billed."""
    if shutil.which("ssh-add"):
        agent = subprocess.run(["ssh-add", "-L"], capture_output=True, text=True, errors="replace")
        public = Path(f"{_KEY}.pub").expanduser()
        key = public.read_text().split()[1:2] if public.is_file() else []
        if agent.returncode == 0 and not set(key) & set(agent.stdout.split()):
            make = f"ssh-keygen -f {_KEY} && " * (not key)
            raise InputError(f"ssh-agent lacks gcloud's key: run `{make}ssh-add {_KEY}`")


@dataclasses.dataclass
class Slice:
    """One named slice. In a dry run, calls are printed and not made.

    Attributes:
        requested: Whether this object has asked for the slice, and so may delete it unasked.
    """

    name: str
    zone: str
    project: str | None = None
    dry_run: bool = False
    poll_seconds: float = 30
    requested: bool = False

    def _gcloud(self, *words: str) -> str:
        command = ["gcloud", "compute", "tpus", *words, f"--zone={self.zone}", "--quiet"]
        command += [f"--project={self.project}"] * bool(self.project)
        if self.dry_run:
            print(shlex.join(command))
            return ""
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            reason = " ".join(done.stderr.split())[-400:]
            raise GcloudError(f"gcloud {words[0]} {words[1]} failed: {reason}")
        return done.stdout

    def state(self) -> str:
        """ACTIVE, WAITING_FOR_RESOURCES, SUSPENDED and so on; "" if there is no such slice."""
        query = f"--filter=name~/{self.name}$", "--format=value(state.state)"
        for _ in range(PATIENCE - 1):
            try:
                return self._gcloud("queued-resources", "list", *query).strip()
            except GcloudError as error:
                print(f"{error}; trying again", file=sys.stderr, flush=True)
                time.sleep(self.poll_seconds)
        return self._gcloud("queued-resources", "list", *query).strip()

    def acquire(self, accelerator: str, runtime: str | None, spot: bool) -> None:
        """Returns once the slice is active. A preempted one is replaced."""
        runtime = runtime or _RUNTIMES.get(accelerator.split("-")[0], _OLDER_RUNTIME)
        shown, asked = None, False
        while (state := self.state()) != "ACTIVE":
            if state == "FAILED" and asked:
                raise GcloudError(f"the request for {self.name} failed: check quota and zone")
            if state in _GONE:
                self.delete()
            elif not state:
                request = f"--accelerator-type={accelerator}", f"--runtime-version={runtime}"
                request += (f"--node-id={self.name}", *["--spot"] * spot)
                self.requested = asked = True
                self._gcloud("queued-resources", "create", self.name, *request)
                if self.dry_run:
                    return
            elif state != shown:
                print(f"{self.name}: {state}", flush=True)
                shown = state
            time.sleep(self.poll_seconds)

    def delete(self) -> None:
        """Releases the slice and its hosts, if there is one, as soon as it can be deleted."""
        shown = None
        while (state := self.state()) or self.dry_run:
            if state not in _CHANGING:
                try:
                    self._gcloud("queued-resources", "delete", self.name, "--force")
                    return
                except GcloudError:
                    if self.state() == state:
                        raise
            elif state != shown:
                print(f"{self.name}: {state}; waiting to delete it", flush=True)
                shown = state
            time.sleep(self.poll_seconds)

    def shell(self, script: str, worker: str = "all") -> str:
        """Runs a shell script on the hosts, and returns what they print."""
        return self._gcloud("tpu-vm", "ssh", self.name, f"--worker={worker}", f"--command={script}")

    def upload(self, path: Path) -> None:
        """Copies a file to each host's home folder."""
        self._gcloud("tpu-vm", "scp", str(path), f"{self.name}:{path.name}", "--worker=all")
