"""Finds, reads and writes the ResNet's weights."""

import dataclasses
import hashlib
import json
from importlib import resources
from pathlib import Path

import jax
import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util

from dmp_jax.config import IMAGENET
from dmp_jax.encoders import published
from dmp_jax.encoders.embedder import Architecture, Embedder
from dmp_jax.encoders.published import Variables
from dmp_jax.errors import InputError
from dmp_jax.io.store import Store

FORMAT_VERSION = 1
SHIPPED = ("distilled", "reconstruction")
WORKDIR_FILE = "weights.safetensors"
_HEADER = "dmp_jax"


def serialise(architecture: Architecture, variables: Variables) -> bytes:
    """A safetensors file. Kernels are kept in float16, which is finer than bfloat16 products."""
    tensors = {
        name: np.ascontiguousarray(x, np.float16 if name.endswith("kernel") else np.float32)
        for name, x in traverse_util.flatten_dict(variables, sep="/").items()
    }
    header = {"version": FORMAT_VERSION, **dataclasses.asdict(architecture)}
    return safetensors.numpy.save(tensors, {_HEADER: json.dumps(header)})


def digest(variables: Variables) -> str:
    """A SHA-256 of the values, which tells one checkpoint of a workdir from another."""
    values = (np.asarray(x).tobytes() for x in jax.tree.leaves(variables))
    return hashlib.sha256(b"".join(values)).hexdigest()


def load(source: str) -> tuple[Architecture, Variables]:
    """Loads a shipped name, "imagenet", a workdir, or a file of ours, timm's or torchvision's."""
    if source in SHIPPED:
        return _read(Path(str(resources.files("dmp_jax") / "weights" / f"{source}.safetensors")))
    if source == "imagenet":
        return _read(published.fetch(IMAGENET, "model.safetensors"))
    store = Store(source)
    if not store.exists():
        raise InputError(f"the weights {source} do not exist")
    name = WORKDIR_FILE if store.is_folder() else ""
    if not store.exists(name):
        raise InputError(f"{source} holds no {WORKDIR_FILE}: training has saved nothing there")
    return _read(store.pull(name))


def _read(path: Path) -> tuple[Architecture, Variables]:
    tensors = published.read_tensors(path)
    with safetensors.safe_open(path, "numpy") as file:
        text = (file.metadata() or {}).get(_HEADER)
    if text is None:
        architecture = Architecture("rgb", ())
        variables = {k: {"trunk": v} for k, v in published.resnet_variables(tensors).items()}
    else:
        header = json.loads(text)
        if header["version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} is from a later release (format {header['version']}): upgrade"
            )
        architecture = Architecture(header["colour"], tuple(header["heads"]))
        variables = traverse_util.unflatten_dict(tensors, sep="/")

    frame = jax.ShapeDtypeStruct((1, 8, 8, 3), np.uint8)
    expected = jax.eval_shape(Embedder(architecture).init, jax.random.key(0), frame)
    if jax.tree.map(np.shape, variables) != jax.tree.map(np.shape, expected):
        raise InputError(f"{path} does not hold the weights of a ResNet-18")
    if not all(np.isfinite(x).all() for x in jax.tree.leaves(variables)):
        raise InputError(f"{path} is corrupt: some of its weights are not finite")
    return architecture, variables
