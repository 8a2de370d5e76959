"""Weights on disk, for both packages: a `tensorfile` whose header describes the model."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from dmp_jax.common import tensorfile
from dmp_jax.common.errors import InputError
from dmp_jax.common.store import Store

FORMAT_VERSION = 1
WORKDIR_FILE = "weights.safetensors"

Variables = dict[str, Any]


def serialise(package: str, header: dict[str, Any], variables: Variables) -> bytes:
    """A safetensors file. Kernels are kept in float16, which is finer than bfloat16 products."""
    tensors = {
        name: np.ascontiguousarray(x, np.float16 if name.endswith("kernel") else np.float32)
        for name, x in traverse_util.flatten_dict(variables, sep="/").items()
    }
    return tensorfile.serialise(package, FORMAT_VERSION, header, tensors)


def digest(variables: Any) -> str:
    """A SHA-256 of the values, which tells one checkpoint of a workdir from another."""
    values = (np.asarray(x).tobytes() for x in jax.tree.leaves(variables))
    return hashlib.sha256(b"".join(values)).hexdigest()


def locate(source: str) -> Path:
    """A local copy of the file that `source` is, or that the workdir `source` holds."""
    store = Store(source)
    if not store.exists():
        raise InputError(f"the weights {source} do not exist")
    name = WORKDIR_FILE if store.is_folder() else ""
    if not store.exists(name):
        raise InputError(f"{source} holds no {WORKDIR_FILE}: training has saved nothing there")
    return store.pull(name)


def read(path: Path, package: str) -> tuple[tensorfile.Header | None, Variables]:
    """The header and variables that `package` wrote, or else None and the tensors by name."""
    header, stored = tensorfile.read(path, package, FORMAT_VERSION, "the weights")
    tensors = {name: x.astype(np.float32) for name, x in stored.items()}
    return header, traverse_util.unflatten_dict(tensors, sep="/") if header else tensors


def read_tensors(path: Path) -> tensorfile.Tensors:
    """Every tensor of someone else's safetensors file, as float32."""
    return read(path, package="")[1]


def check(source: object, variables: Variables, init: Callable, model: str) -> None:
    """Refuses variables that are not finite, or not of the shapes that `init(key)` gives."""
    expected = jax.eval_shape(init, jax.random.key(0))
    if jax.tree.map(np.shape, variables) != jax.tree.map(np.shape, expected):
        raise InputError(f"{source} does not hold the weights of {model}")
    if not all(np.isfinite(x).all() for x in jax.tree.leaves(variables)):
        raise InputError(f"{source} is corrupt: some of its weights are not finite")
