"""Finds the object inside a box.

A random walk steps between cells that look alike. From the background inside a box it soon leaves
the box, since there is more of the same outside. From the object it stays.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8

from dmp_jax.common.numerics import block_mean, product
from dmp_jax.core.colour import to_lab
from dmp_jax.core.upsample import along_edges
from dmp_jax.media import scaling
from dmp_jax.prompts.boxes import Box, filled
from dmp_jax.tracking import networks

_CELLS = 48  # A box and its surroundings are zoomed to this many cells a side.
_SURROUNDINGS = 1.5
_TEMPERATURE = 0.08
_STEPS, _ROUNDS = 4, 2
_STAYS = 0.6  # Of the best cells' chance to stay.


@jax.jit
def _walk(
    features: Float[Array, "h w C"], rgb: UInt8[Array, "H W 3"], box: Bool[Array, "H W"]
) -> Bool[Array, "H W"]:
    inside = block_mean(box[..., None], len(box) // len(features)).ravel()
    cells = features.reshape(len(inside), -1)
    moves = jax.nn.softmax(product("qc,kc->qk", cells, cells, jnp.float32) / _TEMPERATURE)
    chance = inside
    for _ in range(_ROUNDS):
        for _ in range(_STEPS):
            chance = inside * product("qk,k->q", moves, chance, jnp.float32)
        best = jnp.nanquantile(jnp.where(inside > 0, chance, jnp.nan), 0.9)
        chance = jnp.clip(0.5 + 4 * (chance / best - _STAYS), 0, 1)
    labels = jnp.stack([1 - chance, chance], -1).reshape(*features.shape[:2], 2)
    return box & (along_edges(labels, to_lab(rgb))[0] > 0)


def object_in_box(
    loaded: networks.Model, frame: UInt8[np.ndarray, "H W 3"], box: Box
) -> Bool[np.ndarray, "H W"]:
    """The pixels of the one object that the box is drawn around."""
    low, high, size = np.array(box[:2]), np.add(box[2:], 1), np.array(frame.shape[1::-1])
    sides = high - low
    extent = np.minimum(_SURROUNDINGS * np.sqrt(sides * sides.max()) + 16, size).astype(int)
    left, top = np.clip((low + high - extent) // 2, 0, size - extent)
    crop = np.s_[top : top + extent[1], left : left + extent[0]]
    inside = filled(box, frame.shape).view(np.uint8)

    zoomed = (_CELLS * loaded.config.stride,) * 2
    rgb = jnp.asarray(scaling.resize_frame(frame[crop], zoomed))
    bounds = scaling.resize_mask(inside[crop], zoomed)
    found = np.asarray(_walk(networks.features(loaded, rgb), rgb, bounds > 0), np.uint8)
    found = scaling.resize_mask(found, inside[crop].shape) & inside[crop]
    if found.any():  # A box of a few pixels may have no finer answer than itself.
        inside[crop] = found
    return inside > 0
