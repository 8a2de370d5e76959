"""A stand-in for gcloud: a slice is a folder in $CLOUD, and its two hosts are local shells."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

cloud = Path(os.environ["CLOUD"])
words = [word for word in sys.argv[3:] if not word.startswith("--")]
flags = dict([*word[2:].split("=", 1), ""][:2] for word in sys.argv if word.startswith("--"))
with (cloud / "calls").open("a") as calls:
    print(json.dumps([words[1], flags]), file=calls)
state, homes = cloud / "state", [cloud / "slice" / worker for worker in "01"]


def lose_hosts():
    for pid in cloud.glob("slice/*/dmp.pid"):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(int(pid.read_text()), signal.SIGKILL)
    shutil.rmtree(cloud / "slice", ignore_errors=True)


if (cloud / "preempt").exists():
    (cloud / "preempt").unlink()
    lose_hosts()
    state.write_text("SUSPENDED")

count = len((cloud / "calls").read_text().splitlines())
if words[1] == "list" and flags["zone"] == "flaky" and count % 2:
    sys.exit("ERROR: the service is unavailable")
elif words[1] == "list" and flags["zone"] == "slow" and state.exists():
    # The user presses Ctrl-C while the slice is being made, and again if $CLOUD/impatient exists.
    state.write_text("PROVISIONING" if count < 6 else "ACTIVE")
    print(state.read_text())
    if count == 3 or (count == 5 and (cloud / "impatient").exists()):
        os.kill(os.getppid(), signal.SIGINT)
elif words[1] == "list":
    print(now := state.read_text() if state.exists() else "")
    if now == "WAITING_FOR_RESOURCES":
        state.write_text("FAILED" if flags["zone"] == "full" else "ACTIVE")
elif words[1] == "create":
    state.write_text("WAITING_FOR_RESOURCES")
    for home in homes:
        home.mkdir(parents=True)
elif words[1] == "delete":
    if state.read_text() == "PROVISIONING":
        sys.exit("ERROR: a queued resource cannot be deleted while it is PROVISIONING")
    lose_hosts()
    state.unlink()
elif not state.exists() or state.read_text() != "ACTIVE":
    sys.exit("ERROR: the TPU is not ready")
elif words[1] == "scp":
    for home in homes:
        shutil.copy(words[2], home / words[3].split(":")[1])
else:
    chosen = [home for home in homes if flags["worker"] in ("all", home.name)]
    shell = ["bash", "-c", flags["command"]]
    sys.exit(max(subprocess.call(shell, cwd=h, env=os.environ | {"HOME": str(h)}) for h in chosen))
