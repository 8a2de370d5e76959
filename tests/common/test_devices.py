import os
import subprocess
import sys
from types import SimpleNamespace

import jax
import pytest
from absl import flags

from dmp_jax.common import devices, gpus
from dmp_jax.common.commands import cluster
from dmp_jax.common.errors import InputError


@pytest.mark.parametrize(
    ("device", "dtype"),
    [
        (SimpleNamespace(platform="gpu", compute_capability="7.5"), "float32"),
        (SimpleNamespace(platform="gpu", compute_capability="8.0"), "bfloat16"),
        (SimpleNamespace(platform="gpu", compute_capability="12.0"), "bfloat16"),
        (SimpleNamespace(platform="tpu"), "bfloat16"),
    ],
)
def test_bfloat16_is_chosen_only_where_the_device_has_it(device, dtype, monkeypatch):
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    assert devices.product_dtype("auto") == dtype


@pytest.mark.parametrize(("batch", "chosen", "count"), [(6, None, 2), (3, None, 1), (8, "1", 1)])
def test_four_cores_become_as_many_devices_as_divide_the_batch(batch, chosen, count, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    if chosen:
        monkeypatch.setenv("JAX_NUM_CPU_DEVICES", chosen)
    program = f"""
import os, jax
from dmp_jax.common.devices import split_cpu
os.sched_getaffinity, os.cpu_count = lambda _: range(4), lambda: 4
split_cpu({batch})
print(jax.device_count())"""
    assert int(subprocess.check_output([sys.executable, "-c", program])) == count


@pytest.fixture
def settings(monkeypatch):
    """What is asked of `jax.config`, which stays as it is."""
    asked = {}
    values = {"jax_platforms": None, "jax_compilation_cache_dir": "set"}
    monkeypatch.setattr(jax, "config", SimpleNamespace(values=values, update=asked.__setitem__))
    return asked


@pytest.mark.parametrize(
    ("hosts", "shares"),
    [
        ([("a b c d", None), ("e f g h", None)], ["0,1,2,3"] * 2),
        ([("a b c d", None), ("e f g h", None)] * 2, ["0,1", "0,1", "2,3", "2,3"]),
        ([("a b c d", "0,1"), ("a b c d", "2,3")], ["0,1"] * 2),
        ([("a", "0"), ("b", "0")], ["0"] * 2),
        ([("a", None)] * 2, None),
    ],
    ids=["one per host", "two per host", "chosen by the user", "bound by Slurm", "too many"],
)
def test_processes_share_a_host_s_gpus(hosts, shares, settings, monkeypatch, tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho $UUIDS")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    board = {}
    client = SimpleNamespace(key_value_set=board.__setitem__, blocking_key_value_get=board.get)

    def share(process):
        uuids, visible = hosts[process]
        monkeypatch.setenv("UUIDS", uuids)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        state = SimpleNamespace(client=client, process_id=process, num_processes=len(hosts))
        monkeypatch.setattr(gpus, "global_state", state)
        gpus.take_share()
        return settings["jax_cuda_visible_devices"]

    everyone = [*range(len(hosts))] * 2  # In the second round, each has heard from all.
    if shares:
        assert list(map(share, everyone))[len(hosts) :] == shares
    else:
        with pytest.raises(InputError, match="2 processes share 1 GPUs"):
            list(map(share, everyone))


@pytest.mark.parametrize(("processes", "platform"), [(2, "gpu"), (1, "gpu"), (2, "tpu")])
def test_gpu_processes_that_tune_together_use_no_cache(processes, platform, settings, monkeypatch):
    monkeypatch.setattr(jax, "process_count", lambda: processes)
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    cluster.define(values := flags.FlagValues())
    values(["dmp"])
    cluster.join(values)
    cached = settings.get("jax_enable_compilation_cache", True)
    assert cached == ((processes, platform) != (2, "gpu"))
