"""Draws dots and markers exactly as the authors' generator does."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt8

from pathtracker_jax.condition import SIZE

TARGET, DECOY = 0, 1
RED, BLUE = (255, 0, 0), (0, 0, 255)
_DOT = {"mixed": (255, 255, 255), "engineered": (0, 255, 0)}


def to_pixels(paths: Float[Array, "dots T 2"], alike: bool = False) -> Int[Array, "dots T 2"]:
    """Target and decoy round to floor + 1, which keeps a marker inside; the rest round up.

    With `alike`, all round as the target does.
    """
    marked = alike | (jnp.arange(len(paths)) <= DECOY)[:, None, None]
    return jnp.where(marked, jnp.floor(paths) + 1, jnp.ceil(paths)).astype(jnp.int32)


def render(
    pixels: Int[Array, "dots T 2"], label: Int[Array, ""], encoding: str, alike: bool = False
) -> UInt8[Array, "T 32 32 3"]:
    """The markers are rings that cover background dots and lie under the target and the decoy.

    With `alike`, they lie under every dot.
    """

    def ring(centre: Int[Array, " 2"]) -> Array:
        y, x = jnp.indices((SIZE, SIZE))
        return (jnp.maximum(abs(x - centre[0]), abs(y - centre[1])) == 1)[..., None]

    start, finish = ring(pixels[TARGET, 0]), ring(pixels[jnp.where(label, TARGET, DECOY), -1])
    markers = jnp.where(finish, jnp.array(BLUE), start * jnp.array(RED)).astype(jnp.uint8)

    dots, frames, _ = pixels.shape
    x, y = pixels[..., 0], pixels[..., 1]
    covered = (start | finish)[y, x, 0] & (jnp.arange(dots) > DECOY)[:, None] & (not alike)
    time = jnp.where(covered, frames, jnp.arange(frames))
    video = jnp.broadcast_to(markers, (frames, SIZE, SIZE, 3))
    return video.at[time, y, x].set(jnp.array(_DOT[encoding], jnp.uint8), mode="drop")
