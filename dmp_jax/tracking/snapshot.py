"""A tracker's state on disk: safetensors, with each array under its path in the state."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
import safetensors.numpy

from dmp_jax.common.errors import InputError, first_line
from dmp_jax.common.numerics import pack, unpack
from dmp_jax.common.staging import staged_file

FORMAT_VERSION = 1
_KEY = "dmp_jax.state"

Header = dict[str, Any]
T = TypeVar("T")


def _name(path: tuple) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def write(path: Path, header: Header, arrays: Any) -> None:
    """Replaces `path` only once the new file is whole."""
    named = {_name(key): np.array(x, order="C") for key, x in jax.tree.leaves_with_path(arrays)}
    text = json.dumps({"version": FORMAT_VERSION, **header})
    with staged_file(path, ".safetensors", overwrite=True) as scratch:
        scratch.write_bytes(safetensors.numpy.save(named, {_KEY: text}))


def read(path: Path, layout: Callable[[Header], T]) -> tuple[Header, T]:
    """The header, and the arrays in the tree that `layout` gives for it, in that tree's types."""

    def load(key: tuple, like: Any) -> np.ndarray:
        x = file.get_tensor(_name(key))
        if x.shape != like.shape:
            raise ValueError(f"{_name(key)} has the shape {x.shape}, not {like.shape}")
        if x.dtype == like.dtype:
            return x
        # Features are kept in the type of the products, which depends on the hardware.
        return np.asarray(pack(unpack(jax.device_put(x)), unpack(jnp.empty(0, like.dtype)).dtype))

    try:
        with safetensors.safe_open(path, "numpy") as file:
            if _KEY not in (file.metadata() or {}):
                raise ValueError("it is not a saved tracker state")
            header = json.loads(file.metadata()[_KEY])
            if header["version"] > FORMAT_VERSION:
                raise ValueError(f"it is from a later release (format {header['version']})")
            return header, jax.tree.map_with_path(load, layout(header))
    except InputError:
        raise
    except (OSError, safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"cannot read the state in {path}: {first_line(error)}") from error
