"""Runs named commands in order, within a time limit, and goes on from there at the next start.

A step's output is kept as `NAME.txt` once it has passed, or as `NAME.failed`. Its errors and
progress go to `NAME.log`.
"""

import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

Steps = Mapping[str, Sequence[object]]

PASSED, FAILED, WAITING = "passed", "failed", "waiting"
_ENDINGS = {PASSED: ".txt", FAILED: ".failed", WAITING: ".part"}
_LAST_LINES = 15


def status(folder: Path, name: str) -> str:
    """How far a step has come."""
    return next((x for x in (PASSED, FAILED) if (folder / (name + _ENDINGS[x])).exists()), WAITING)


def run(steps: Steps, folder: Path, seconds: float | None) -> None:
    """Runs the steps that wait. After `seconds`, the one under way is asked to save and stop."""
    folder.mkdir(parents=True, exist_ok=True)
    end = None if seconds is None else time.monotonic() + seconds
    for name in (x for x in steps if status(folder, x) == WAITING):
        print(f"Running {name}", flush=True)
        output = folder / (name + _ENDINGS[WAITING])
        with output.open("w") as out, (folder / f"{name}.log").open("a") as log:
            child = subprocess.Popen([*map(str, steps[name])], stdout=out, stderr=log)
        try:
            code = child.wait(end and end - time.monotonic())
        except subprocess.TimeoutExpired:
            child.terminate()
            child.wait()
            return
        output.rename(folder / (name + _ENDINGS[FAILED if code else PASSED]))


def report(steps: Steps, folder: Path) -> str:
    """A Markdown page with each step's command and output, and the last errors of a failed one."""
    lines = ["| Step | Status |", "|---|---|", *(f"| {x} | {status(folder, x)} |" for x in steps)]
    for name, words in steps.items():
        if (reached := status(folder, name)) != WAITING:
            text = (folder / (name + _ENDINGS[reached])).read_text().splitlines()
            if reached == FAILED:
                text += (folder / f"{name}.log").read_text().splitlines()[-_LAST_LINES:]
            command = subprocess.list2cmdline([*map(str, words)])
            lines += ["", f"## {name}", "", *(f"    {x}" for x in (f"$ {command}", *text))]
    return "\n".join(lines) + "\n"
