"""Agreement between the hosts of a run. Every host must make each of these calls."""

import secrets
from collections.abc import Callable

import jax
import numpy as np
from jax.experimental import multihost_utils

from dmp_jax.common.errors import InputError


def all_agree(condition: bool) -> bool:
    """Whether `condition` holds on every host."""
    return bool(np.all(multihost_utils.process_allgather(np.bool_(condition))))


def shared_token() -> bytes:
    """Random text that is the same on every host."""
    own = np.array(list(secrets.token_hex(8).encode()), np.int32)
    return bytes(multihost_utils.broadcast_one_to_all(own).tolist())


def on_leader(action: Callable[[], object]) -> None:
    """Runs `action` in process 0 while the others wait. If it fails, they all stop."""
    try:
        if jax.process_index() == 0:
            action()
    except Exception:
        all_agree(False)
        raise
    if not all_agree(True):
        raise InputError("process 0 could not start the run: its log says why")
