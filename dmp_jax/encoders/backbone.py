"""A user's own network in place of ours: any function from a picture to a grid of features."""

import importlib
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Num, UInt8

from dmp_jax.common.errors import InputError, first_line
from dmp_jax.common.numerics import unit

Function = Callable[[UInt8[Any, "H W 3"]], Float[Any, "h w C"]]

_PROBES = (224, 224, 3), (256, 320, 3)


@struct.dataclass
class Backbone:
    """A checked function.

    Attributes:
        function: Its grid may be of any size, but must span the whole picture.
        traceable: Whether it is written in JAX. Any other is called on the host, with NumPy arrays.
        signature: Its mean features for a test picture, which tell it from another network.
    """

    function: Function = struct.field(pytree_node=False)
    traceable: bool = struct.field(pytree_node=False)
    signature: Float[Array, " C"]

    def cells(self, rgb: Num[Array, "H W 3"], stride: int) -> Float[Array, "h w C"]:
        """Features of length 1, one for each square of `stride` pixels."""
        shape = (len(rgb) // stride, rgb.shape[1] // stride, len(self.signature))
        rgb = jnp.round(rgb).astype(jnp.uint8)
        if self.traceable:
            return unit(jax.image.resize(self.function(rgb).astype(jnp.float32), shape, "linear"))
        function = self.function

        def on_host(rgb: Any) -> np.ndarray:
            return _resized(np.asarray(function(np.array(rgb)), np.float32), shape)

        layout = jax.ShapeDtypeStruct(shape, jnp.float32)
        return unit(jax.pure_callback(on_host, layout, rgb, vmap_method="sequential"))


def _resized(
    grid: Float[np.ndarray, "y x C"], shape: tuple[int, ...]
) -> Float[np.ndarray, "h w C"]:
    """Bilinear, in NumPy: JAX must not be called from a callback, and OpenCV limits channels."""
    for axis in (0, 1):
        old, new = grid.shape[axis], shape[axis]
        places = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
        weights = np.maximum(1 - abs(places[:, None] - np.arange(old)) / max(1, old / new), 0)
        weights = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
        grid = np.moveaxis(np.tensordot(weights, grid, (1, axis)), 0, axis)
    return grid


def find_function(source: str) -> Any:
    """What "FILE.py:NAME" or "MODULE:NAME" names. This runs that code, so only flags reach it."""
    place, _, name = source.rpartition(":")
    if not (place and name.isidentifier()):
        raise InputError(
            f"an encoder is named as FILE.py:FUNCTION or MODULE:FUNCTION, not {source}"
        )
    if not place.endswith(".py"):
        try:
            found = vars(importlib.import_module(place))
        except ImportError as error:
            raise InputError(f"cannot import the encoder {source}: {first_line(error)}") from error
    elif Path(place).is_file():
        sys.path.append(str(Path(place).resolve().parent))  # As a script, it finds its neighbours.
        found = runpy.run_path(place)
    else:
        raise InputError(f"{place} does not exist")
    if name not in found:
        raise InputError(f"{place} has no {name}")
    return found[name]


def load_backbone(function: Function) -> Backbone:
    """Tries the function on two pictures, so that a mistake shows here and not in mid-video."""
    if not callable(function):
        raise InputError(f"an encoder must be a function, not {type(function).__name__}")
    outputs = [
        function(np.random.default_rng(0).integers(256, size=x, dtype="u1")) for x in _PROBES
    ]
    try:
        grids = [np.asarray(output, np.float32) for output in outputs]
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"the encoder must return an array: {first_line(error)}") from error
    for grid, probe in zip(grids, _PROBES, strict=True):
        if grid.ndim != 3 or grid.shape[2:] != grids[0].shape[2:] or len(grid) > probe[0]:
            raise InputError(
                "the encoder must return (rows, columns, channels), "
                f"but gave {grid.shape} for a picture of {probe}"
            )
        if not (np.isfinite(grid).all() and grid.any()):
            raise InputError("the encoder's features are all 0, or not finite")
    means = grids[0].mean((0, 1)) / abs(grids[0]).max()
    signature = jnp.asarray(means.round(2) + 0.0)  # Coarse, since hardware rounds differently.
    # `jit` hashes the function, which a model object may not allow, and a lambda does.
    return Backbone(lambda rgb: function(rgb), isinstance(outputs[0], jax.Array), signature)
