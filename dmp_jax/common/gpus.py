"""Shares a host's GPUs among the processes of a cluster that run on it.

Left to itself, JAX gives each process all of them, or under Slurm exactly one.
"""

import json
import os
import shutil
import subprocess

import jax
from jax._src.distributed import global_state  # The only channel that is open before devices are.

from dmp_jax.common.errors import InputError

_WAIT_MS = 300_000


def _in_sight() -> list[str]:
    """A name for each GPU that this process may use, which no other GPU has."""
    if not shutil.which("nvidia-smi") or jax.config.values["jax_platforms"] == "cpu":
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True)
    names = [] if done.returncode else done.stdout.split()
    if not names or (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return names
    return [f"{index} of {','.join(names)}" for index in chosen.split(",") if index]


def take_share() -> None:
    """Takes an equal part of the GPUs that other processes see too.

    Every process must call this, after joining the cluster and before using a device.
    """
    client, me, gpus = global_state.client, global_state.process_id, _in_sight()
    assert client is not None
    client.key_value_set(f"dmp/gpus/{me}", ours := json.dumps(gpus))
    if not gpus or "JAX_LOCAL_DEVICE_IDS" in os.environ:
        return
    keys = (f"dmp/gpus/{i}" for i in range(global_state.num_processes))
    peers = [
        i for i, key in enumerate(keys) if client.blocking_key_value_get(key, _WAIT_MS) == ours
    ]
    if not (each := len(gpus) // len(peers)):
        raise InputError(f"{len(peers)} processes share {len(gpus)} GPUs: start fewer on this host")
    first = each * peers.index(me)
    jax.config.update("jax_cuda_visible_devices", ",".join(map(str, range(first, first + each))))
