"""Reads dots and markers back from the pixels of a video, in either encoding."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, UInt8

from pathtracker_jax.condition import SIZE


def dots(video: UInt8[Array, "... 3"]) -> Bool[Array, "..."]:
    """Where there is a dot: white and green ones have green, and the markers have none."""
    return video[..., 1] > 127


def markers(video: UInt8[Array, "T 32 32 3"]) -> Int[Array, "2 2"]:
    """The (x, y) of the red ring's centre and the blue one's, which may cover the red."""
    red, blue = (((video[..., channel] > 127) & ~dots(video)).any(0) for channel in (0, 2))

    def centre(score: Array) -> Array:
        padded = jnp.pad(score.astype(jnp.int32), 1)
        box = sum(padded[y : y + SIZE, x : x + SIZE] for y in range(3) for x in range(3))
        best = (box - score).argmax()
        return jnp.stack([best % SIZE, best // SIZE])

    return jnp.stack([centre(9 * red + 8 * blue), centre(blue)])
