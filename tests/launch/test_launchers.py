import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

LAUNCH = Path(__file__).parents[2] / "launch"
AWKWARD = ["a b", "$(touch $CLOUD/ran)", "it's", '"; exit 3', "--fast-mode"]
JOB = ["dmp", "train", "--workdir", "gs://bucket/run", *AWKWARD]

# Stands in for pip and uv on a host.
PYTHON = """#!/bin/bash
if [[ $* == *"uv pip install"* ]]; then
  test -f dmp-jax/setup.py -a -f dmp-jax/dmp_jax/weights/distilled.safetensors || exit 1
  mkdir -p dmp-venv/bin && cp "$CLOUD/job" dmp-venv/bin/dmp
  [[ $* == *"--constraints dmp-versions.txt"* ]] && cat dmp-versions.txt >> "$CLOUD/pins"
elif [[ $* == *"uv pip freeze"* ]]; then
  echo "dmp-jax @ file:///dmp-jax"; echo "jax==1.2.3"
fi
"""
# Each host notes its arguments. On its first start, host 1 does as $CLOUD/plan says.
JOB_SCRIPT = """#!/bin/bash
host=$(basename "$HOME")
test -f launch/paper.flags || exit 4
printf '%s\\n' "$@" > "$CLOUD/arguments"
echo start >> "$CLOUD/starts$host"
echo "training on host $host"
echo "Training on 8 x tpu, as process $((1 - host))."
[[ $(wc -l < "$CLOUD/starts$host") = 1 ]] && source "$CLOUD/plan"
exit 0
"""
AGENT = '#!/bin/sh\ncat "$CLOUD/agent"'

pytestmark = pytest.mark.skipif(not shutil.which("flock"), reason="the hosts' scripts need Linux")


@pytest.fixture
def launch(tmp_path):
    programs = {
        "gcloud": f"#!{sys.executable}\n" + Path(__file__).with_name("gcloud.py").read_text()
    }
    for name, text in (programs | {"python3": PYTHON, "job": JOB_SCRIPT, "ssh-add": AGENT}).items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    environment = os.environ | {"CLOUD": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    environment["HOME"] = str(tmp_path)

    def run(command, *words, plan=""):
        (tmp_path / "plan").write_text(plan)
        flags = "--zone=z", "--accelerator=v6e-16", "--poll_seconds=0.05"
        line = [sys.executable, LAUNCH / "tpu.py", command, *flags, *words]
        return subprocess.run(
            line, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=200
        )

    return run


def lifecycle(cloud):
    calls = map(json.loads, (cloud / "calls").read_text().splitlines())
    return [verb for verb, _ in calls if verb in ("create", "scp", "delete")]


def test_create_run_preemption_resume_and_delete(launch, tmp_path):
    plan = 'if [[ $host = 1 ]]; then touch "$CLOUD/preempt"; fi; sleep 100'
    done = launch("run", "--spot", "--", *JOB, plan=plan)
    assert done.returncode == 0, done.stderr
    assert lifecycle(tmp_path) == ["create", "scp", "delete"] * 2
    assert "resuming" in done.stdout and "training on host 1" in done.stdout
    assert (tmp_path / "pins").read_text().splitlines() == ["", "", "jax==1.2.3", "jax==1.2.3"]
    assert (tmp_path / "starts1").read_text() == "start\n" * 2
    assert (tmp_path / "arguments").read_text().splitlines() == [*JOB[1:], "--distributed"]
    assert not (tmp_path / "ran").exists() and not (tmp_path / "state").exists()
    assert '"runtime-version": "v2-alpha-tpuv6e"' in (tmp_path / "calls").read_text()


def test_a_job_that_saved_and_stopped_resumes_on_the_same_slice(launch, tmp_path):
    assert launch("run", "--", *JOB, plan="exit 75").returncode == 0
    assert lifecycle(tmp_path) == ["create", "scp", "scp", "delete"]


def test_a_crash_is_shown_not_retried_and_frees_the_slice(launch, tmp_path):
    done = launch("run", "--", *JOB, plan="[[ $host = 0 ]] && sleep 100; echo bad flag; exit 2")
    assert done.returncode == 1 and "status 2" in done.stderr and "bad flag" in done.stderr
    (logs,) = tmp_path.glob("dmp-logs-*")
    assert logs.name in done.stderr and "bad flag" in (logs / "worker1.log").read_text()
    assert lifecycle(tmp_path) == ["create", "scp", "delete"]


def test_a_slice_made_earlier_is_left_until_deleted(launch, tmp_path):
    assert launch("create").returncode == 0
    assert "still billed" in launch("run", "--", *JOB).stderr
    assert launch("logs", "--worker=0").stdout.startswith("training on host 0")
    assert launch("delete").returncode == 0 and not (tmp_path / "state").exists()


def test_a_failed_request_is_not_repeated(launch, tmp_path):
    assert "check quota" in launch("run", "--zone=full", "--", *JOB).stderr
    assert lifecycle(tmp_path) == ["create", "delete"]


@pytest.mark.parametrize("again", [False, True])
def test_ctrl_c_while_provisioning_waits_to_delete_or_says_what_is_left(launch, again, tmp_path):
    if again:
        (tmp_path / "impatient").touch()
    done = launch("run", "--zone=slow", "--", *JOB)
    assert done.returncode == 130 and "waiting to delete" in done.stdout
    assert (tmp_path / "state").exists() == ("may still be billed" in done.stderr) == again


def test_a_failed_look_at_the_slice_is_repeated(launch, tmp_path):
    done = launch("create", "--zone=flaky")
    assert done.returncode == 0 and "trying again" in done.stderr


def test_an_agent_without_gcloud_s_key_is_refused_before_any_request(launch, tmp_path):
    (tmp_path / "agent").write_text("ssh-rsa OTHER me")
    assert "ssh-keygen" in launch("run", "--", *JOB).stderr
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/google_compute_engine.pub").write_text("ssh-rsa GCLOUD me")
    assert "run `ssh-add" in launch("run", "--", *JOB).stderr and not (tmp_path / "calls").exists()
    (tmp_path / "agent").write_text("ssh-rsa OTHER me\nssh-rsa GCLOUD key")
    assert launch("create").returncode == 0


def test_a_dry_run_and_a_refusal_call_nothing(launch, tmp_path):
    done = launch("run", "--dry_run", "--", *JOB)
    assert done.returncode == 0
    assert {"create", "scp", "ssh", "delete"} <= set(shlex.split(done.stdout))
    assert "gs:// --workdir" in launch("run", "--", "dmp", "train", "--workdir=local").stderr
    assert "--name takes" in launch("run", "--name=a;b", "--", *JOB).stderr
    assert not (tmp_path / "calls").exists()


@pytest.mark.parametrize("has_gpu", [True, False])
def test_the_gpu_launcher_runs_only_on_a_gpu(has_gpu, tmp_path):
    (tmp_path / "python").write_text(f"#!/bin/sh\nexit {int(not has_gpu)}")
    (tmp_path / "python").chmod(0o755)
    job = ["bash", "-c", 'printf "%s\\n" "$CUDA_VISIBLE_DEVICES" "$@"', "-", *AWKWARD]

    def run(*flags):
        line = [LAUNCH / "gpu.sh", "--gpus", "1", *flags, *job]
        path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        return subprocess.run(line, env=os.environ | path, capture_output=True, text=True)

    done = run()
    assert (done.returncode == 0, "no GPU" in done.stderr) == (has_gpu, not has_gpu)
    assert done.stdout.splitlines() == ["1", *AWKWARD] * has_gpu
    assert shlex.split(run("--dry_run").stdout) == ["CUDA_VISIBLE_DEVICES=1", *job]
