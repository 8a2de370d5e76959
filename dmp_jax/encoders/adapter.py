"""A linear map on each network's features, trained through the readout on made-up clips.

A map fits only the network that it was trained on. Any other network's features pass unchanged.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from dmp_jax.common import weightfile
from dmp_jax.common.errors import InputError
from dmp_jax.common.numerics import product, unit
from dmp_jax.common.weightfile import Variables
from dmp_jax.core.windowed.readout import Features
from dmp_jax.encoders import weights
from dmp_jax.encoders.features import Encoder

# For "cells" and "tokens", a "kernel" that is added to the identity.
Adapter = dict[str, Variables]


def _fingerprints(encoder: Encoder) -> dict[str, str]:
    found = {"cells": weightfile.digest(encoder.resnet)}
    if encoder.dino is not None:  # A small part of each block is enough to tell models apart.
        found["tokens"] = weightfile.digest(encoder.dino.variables["params"]["blocks"]["norm1"])
    return found


def identity(features: Features) -> Adapter:
    """The adapter that changes nothing, for features of this width."""
    parts = features._asdict().items()
    return {name: {"kernel": jnp.zeros((x.shape[-1],) * 2)} for name, x in parts if x is not None}


def adapt(adapter: Adapter, features: Features, dtype: str) -> Features:
    """The features after their maps, at length 1."""

    def mapped(name: str, x: Float[Array, "... C"]) -> Float[Array, "... C"]:
        return unit(x + product("...i,io->...o", x, adapter[name]["kernel"], dtype))

    parts = features._asdict().items()
    return Features(*(mapped(name, x) if name in adapter else x for name, x in parts))


def serialise(adapter: Adapter, encoder: Encoder) -> bytes:
    """The file that `load` reads."""
    return weights.serialise_part("adapter", adapter, networks=_fingerprints(encoder))


def load(source: str, encoder: Encoder) -> Adapter:
    """The maps that fit `encoder`, from "shipped", "none", a workdir or the file that one holds."""
    if source == "none":
        return {}
    path, header, maps = weights.read_part("adapter", source)
    if header is None:
        raise InputError(f"{path} does not hold the weights of an adapter")
    ours = _fingerprints(encoder)
    fitting = {name: maps[name] for name in ours if header["networks"].get(name) == ours[name]}
    if not fitting and source != "shipped":
        raise InputError(f"the adapter {source} was trained on other networks")
    return fitting
