"""Finds, reads and writes the networks' weights.

Shipped files skip the check of their shapes, which takes a trace of the network at each start.
"""

import dataclasses
from collections.abc import Callable
from importlib import resources
from pathlib import Path

import jax.numpy as jnp

from dmp_jax.common import weightfile
from dmp_jax.common.config import IMAGENET
from dmp_jax.common.tensorfile import Header
from dmp_jax.common.weightfile import Variables
from dmp_jax.encoders import published
from dmp_jax.encoders.embedder import Architecture, Embedder

SHIPPED = ("distilled", "two_branch", "reconstruction")
_PACKAGE = "dmp_jax"


def shipped(name: str) -> Path:
    """The file of weights that comes with the package."""
    return Path(str(resources.files(_PACKAGE) / "weights" / f"{name}.safetensors"))


def serialise(architecture: Architecture, variables: Variables) -> bytes:
    """The file that `load` reads."""
    return weightfile.serialise(_PACKAGE, dataclasses.asdict(architecture), variables)


def load(source: str) -> tuple[Architecture, Variables]:
    """Loads a shipped name, "imagenet", a workdir, or a file of ours, timm's or torchvision's."""
    if source in SHIPPED:
        path = shipped(source)
    elif source == "imagenet":
        path = published.fetch(IMAGENET, "model.safetensors")
    else:
        path = weightfile.locate(source)
    header, variables = weightfile.read(path, _PACKAGE)
    if header is None:
        architecture = Architecture("rgb", ())
        variables = {k: {"trunk": v} for k, v in published.resnet_variables(variables).items()}
    else:
        architecture = Architecture(header["colour"], tuple(header["heads"]))
    embedder, frame = Embedder(architecture), jnp.zeros((1, 8, 8, 3), jnp.uint8)
    if source not in SHIPPED:
        weightfile.check(path, variables, lambda key: embedder.init(key, frame), "a ResNet-18")
    return architecture, variables


def serialise_part(name: str, variables: Variables, **header: object) -> bytes:
    """The file of the "adapter", the "decoder" or the "refiner"."""
    return weightfile.serialise(f"{_PACKAGE}.{name}", header, variables)


def read_part(name: str, source: str) -> tuple[Path, Header | None, Variables]:
    """Such a file's path and contents. `source` is "shipped", a workdir, or the file itself."""
    path = shipped(name) if source == "shipped" else weightfile.locate(source)
    return path, *weightfile.read(path, f"{_PACKAGE}.{name}")


def load_part(name: str, source: str, init: Callable) -> Variables:
    """Its weights, which must have the shapes that `init(key)` gives."""
    path, _, variables = read_part(name, source)
    if source != "shipped":
        weightfile.check(path, variables, init, f"a {name}")
    return variables
