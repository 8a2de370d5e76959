"""Runs a training command on a Cloud TPU slice: `python launch/tpu.py --help`."""

import contextlib
import re
import sys
import time
from collections.abc import Callable, Iterator

import tpu_job
from absl import flags
from tpu_slice import PATIENCE, GcloudError, Slice, check_ssh_agent

from dmp_jax.common.commands.cluster import STOPPED
from dmp_jax.common.commands.dispatch import Command, dispatch, require
from dmp_jax.common.errors import InputError


def _define(values: flags.FlagValues) -> None:
    for name, default, meaning in (
        ("name", "dmp", "The slice's name."),
        ("zone", None, "Its zone, such as us-east5-b."),
        ("project", None, "Its project, if not gcloud's default."),
        ("accelerator", None, "Its type, such as v6e-16."),
        ("runtime", None, "Its software version, if not the usual one for the type."),
        ("worker", None, "The host whose log is shown, if not the one that reports progress."),
    ):
        flags.DEFINE_string(name, default, meaning, flag_values=values)
    for name, meaning in (
        ("spot", "Ask for cheaper hosts that can be preempted."),
        ("keep", "Leave the slice running afterwards."),
        ("dry_run", "Print the gcloud commands and run none."),
    ):
        flags.DEFINE_bool(name, False, meaning, flag_values=values)
    flags.DEFINE_integer("restarts", 20, "How often to resume.", 0, flag_values=values)
    flags.DEFINE_float("poll_seconds", 30, "Time between looks at the job.", 0, flag_values=values)


def _slice(values: flags.FlagValues) -> Slice:
    require(values, "zone")
    if not re.fullmatch(r"[a-z][a-z0-9-]*", values.name):
        raise InputError(f"--name takes lower-case letters, digits and hyphens: {values.name!r}")
    return Slice(values.name, values.zone, values.project, values.dry_run, values.poll_seconds)


@contextlib.contextmanager
def _billed(values: flags.FlagValues, keep: bool) -> Iterator[Slice]:
    """Gives the slice to work with. However that ends, it is deleted or the user is told."""
    require(values, "accelerator")
    hosts = _slice(values)
    if not hosts.dry_run:
        check_ssh_agent()
    try:
        yield hosts
    finally:
        billed = "may still be"
        try:
            if hosts.requested and not keep:
                hosts.delete()
                billed = ""
            else:
                billed = "is still" if hosts.state() else ""
        finally:
            if billed:
                print(f"{hosts.name} {billed} billed: `delete` releases it", file=sys.stderr)


def _create(values: flags.FlagValues) -> None:
    with _billed(values, keep=True) as hosts:
        hosts.acquire(values.accelerator, values.runtime, values.spot)


def _watch(hosts: Slice, worker: str | None) -> bool:
    """Shows the log until the job ends. True if it finished, False if it should be resumed."""
    shown: list[str] = []
    failures, crashed = 0, False
    while True:
        time.sleep(hosts.poll_seconds)
        if hosts.state() != "ACTIVE":
            return False
        try:
            statuses = set(each := tpu_job.statuses(hosts))
            lines = tpu_job.log(hosts, worker).splitlines()
        except GcloudError:
            failures += 1
            if failures == PATIENCE:
                raise
            continue
        failures = 0
        print(*(f"{line}\n" for line in lines if line not in shown), sep="", end="", flush=True)
        shown = lines
        if statuses == {"0"}:
            return True
        if statuses & {str(STOPPED), "none"} and ("none" in statuses or "running" not in statuses):
            return False
        errors = statuses - {"running", "0", str(STOPPED)}
        if errors and crashed:
            ends = " ".join(tpu_job.log(hosts, "all").split())[-300:]
            failure = f"the job failed with status {', '.join(sorted(errors))}: {ends}"
            raise InputError(f"{failure}; its logs are in {tpu_job.save_logs(hosts, len(each))}")
        crashed = bool(errors)  # Look once more: a preemption first shows as a crash of the peers.


def _attempt(
    values: flags.FlagValues,
    hosts: Slice,
    installer: tpu_job.Installer,
    command: list[str],
    first: bool,
) -> bool:
    hosts.acquire(values.accelerator, values.runtime, values.spot)
    try:
        if first and "running" in tpu_job.statuses(hosts):
            raise InputError(f"{hosts.name} is already running a job: see `logs`, or `delete` it")
        tpu_job.stop(hosts)
        installer.install(hosts)
        tpu_job.start(hosts, command)
    except GcloudError:
        if hosts.state() == "ACTIVE":
            raise
        return False
    return hosts.dry_run or _watch(hosts, values.worker)


def _run(values: flags.FlagValues, command: list[str]) -> None:
    if not re.search(r"\0--workdir[=\0]\w+://", "\0".join(command)):
        raise InputError("give the job after --, with a gs:// --workdir: the hosts' disks are lost")
    with _billed(values, values.keep) as hosts:
        installer = tpu_job.Installer()
        for attempt in range(values.restarts + 1):
            if attempt:
                print(f"{hosts.name}: interrupted; resuming ({attempt})", flush=True)
            if _attempt(values, hosts, installer, [*command, "--distributed"], not attempt):
                return
        raise InputError(f"the job was interrupted {values.restarts + 1} times; run this again")


def _command(summary: str, usage: str, run: Callable, forwards: bool = False) -> Command:
    return Command(summary, f"{usage} --zone ZONE", _define, run, forwards=forwards)


COMMANDS = {
    "run": _command(
        "Get a slice, install, run the job after --, resume it if preempted, delete the slice.",
        "run --accelerator TYPE",
        _run,
        forwards=True,
    ),
    "create": _command(
        "Only get a slice; `run` will leave it.", "create --accelerator TYPE", _create
    ),
    "logs": _command(
        "Show a host's log.", "logs", lambda v: print(tpu_job.log(_slice(v), v.worker))
    ),
    "delete": _command("Release the slice.", "delete", lambda v: _slice(v).delete()),
}

if __name__ == "__main__":
    sys.exit(dispatch("tpu.py", "Runs training on a Cloud TPU slice.", COMMANDS, sys.argv[1:]))
