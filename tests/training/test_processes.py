"""Training as real processes: several hosts, signals and other device counts."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import orbax.checkpoint as ocp
import pytest
from jax import tree

from dmp_jax.common.commands.cluster import STOPPED
from tests.support import scene, write_frames

pytestmark = pytest.mark.xdist_group("processes")  # They share compiled steps.

STEPS = 10


@contextlib.contextmanager
def started(*commands, devices=1):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    children = [
        subprocess.Popen(
            [sys.executable, *map(str, c)], env=environment, stderr=subprocess.PIPE, text=True
        )
        for c in commands
    ]
    try:
        yield children
    finally:
        for child in children:
            with child:
                child.kill()


def finish(children, status=0):
    errors = [child.communicate(timeout=600)[1] for child in children]
    assert [child.returncode for child in children] == [status] * len(children), errors
    return errors


def run(*commands, devices=1, status=0):
    with started(*commands, devices=devices) as children:
        return finish(children, status)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def pod(*commands):
    flags = f"--coordinator=127.0.0.1:{free_port()}", "--processes=2"
    return [[*command, *flags, f"--process={i}"] for i, command in enumerate(commands)]


def wait_for(condition, children):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        assert all(child.poll() is None for child in children), children[0].stderr.read()
        time.sleep(0.002)


def saved_step(workdir):
    latest = workdir / "checkpoints/latest"
    return int(latest.read_text()) if latest.exists() else 0


def final_state(workdir):
    return tree.leaves(ocp.StandardCheckpointer().restore(workdir / f"checkpoints/{STEPS}"))


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    videos = write_frames(tmp_path_factory.mktemp("videos"), scene(12, 72)[0])
    flags = f"--steps={STEPS} --batch=4 --crop=32 --distil=0 --optimiser=adam --save_minutes=0"
    return lambda workdir: [
        "-m",
        "dmp_jax",
        "train",
        "--videos",
        videos,
        "--workdir",
        workdir,
        *flags.split(),
    ]


def test_two_processes_of_two_devices_give_the_gradients_of_one_device(tmp_path, tiny_dino):
    script, port = Path(__file__).with_name("gradients.py"), free_port()
    run([script, tmp_path / "one", tiny_dino])
    run(*([script, tmp_path / f"host{i}", tiny_dino, port, i] for i in (0, 1)), devices=2)
    expected = dict(np.load(tmp_path / "one.npz"))
    assert expected.pop("devices") == 1 and len(expected) > 80
    for host in (0, 1):
        got = np.load(tmp_path / f"host{host}.npz")
        assert got["devices"] == 4
        for name, x in expected.items():
            assert np.linalg.norm(got[name] - x) < 1e-4 * np.linalg.norm(x), name


def test_a_run_killed_twice_equals_an_unbroken_one(train, tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    run(train(whole))

    with started(train(broken)) as children:
        wait_for(lambda: saved_step(broken), children)
        children[0].send_signal(signal.SIGTERM)
        finish(children, STOPPED)
    stopped = saved_step(broken)
    assert 0 < stopped < STEPS

    def saving():
        return any("tmp" in path.name for path in (broken / "checkpoints").iterdir())

    with started(train(broken)) as children:
        wait_for(saving, children)
        children[0].kill()
        finish(children, -signal.SIGKILL)
    assert saving() and saved_step(broken) == stopped

    run(train(broken))
    assert not saving()
    assert (broken / "weights.safetensors").read_bytes() == (
        whole / "weights.safetensors"
    ).read_bytes()
    for a, b in zip(final_state(whole), final_state(broken), strict=True):
        np.testing.assert_array_equal(a, b)


def test_a_signal_to_one_host_stops_the_pod_and_one_device_resumes(train, tmp_path):
    with started(*pod(train(tmp_path), train(tmp_path)), devices=2) as children:
        wait_for(lambda: saved_step(tmp_path), children)
        children[1].send_signal(signal.SIGTERM)
        assert "Training on 4 x cpu" in finish(children, STOPPED)[0]
    stopped = saved_step(tmp_path)
    assert 0 < stopped < STEPS
    (errors,) = run(train(tmp_path))
    assert f" {stopped}/{STEPS}" in errors and f" 0/{STEPS}" not in errors
    assert saved_step(tmp_path) == STEPS


def test_a_pod_refuses_a_workdir_that_its_hosts_do_not_share(train, tmp_path):
    errors = run(*pod(train(tmp_path / "a"), train(tmp_path / "b")), status=1)
    assert all("do not share" in text and "Traceback" not in text for text in errors)
