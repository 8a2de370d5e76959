"""Gets and releases a Cloud TPU slice as a queued resource, and reaches its hosts."""

import dataclasses
import shlex
import subprocess
import time
from pathlib import Path

from dmp_jax.common.errors import InputError

_RUNTIMES = {"v6e": "v2-alpha-tpuv6e", "v5p": "v2-alpha-tpuv5", "v5litepod": "v2-alpha-tpuv5-lite"}
_OLDER_RUNTIME = "tpu-ubuntu2204-base"
_GONE = ("SUSPENDED", "FAILED")


class GcloudError(InputError):
    """A gcloud call failed."""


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
        """Releases the slice and its hosts."""
        self._gcloud("queued-resources", "delete", self.name, "--force")

    def shell(self, script: str, worker: str = "all") -> str:
        """Runs a shell script on the hosts, and returns what they print."""
        return self._gcloud("tpu-vm", "ssh", self.name, f"--worker={worker}", f"--command={script}")

    def upload(self, path: Path) -> None:
        """Copies a file to each host's home folder."""
        self._gcloud("tpu-vm", "scp", str(path), f"{self.name}:{path.name}", "--worker=all")
