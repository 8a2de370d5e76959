"""Where an object's window goes: it follows the object, and keeps it at one scale.

Positions and extents are (x, y) in the frame's pixels. A window is its two corners, as `resample`
takes them, and always lies within the frame.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

Pair = Float[Array, " 2"]
Window = Float[Array, "2 2"]

_MARGIN = 1.2  # The window's side over the object's, before its slack is added.
_FIRST_SLACK = 0.08  # Of the object's size, until a forecast has been tested.
_CALM = 0.85  # How much slack is kept from one frame to the next.
_ASPECT = 1.5  # The most by which a window is stretched to fit a long object.
_SMALLEST = 80  # Pixels, or a tenth of the frame's short side if that is more.
_SURVEY = 6  # The side of the area that one search covers, in windows.
_STRAY = 0.002  # The share of a mask on each side that does not count towards its box.
_GROW, _SHRINK = 0.7, 0.15  # How fast the size follows the mask. One that shrinks may be hidden.
_INERTIA, _COAST = 0.35, 0.9  # How much velocity is kept while the object is seen, and while not.


class Motion(NamedTuple):
    """The object's box, its velocity a frame, and by how much it has lately left its forecast."""

    centre: Pair
    size: Pair
    velocity: Pair
    slack: Float[Array, ""]
    centroid: Pair
    drawn_size: Pair


def _measure(mask: Float[Array, "h w"], window: Window, stray: float) -> tuple[Pair, Pair, Pair]:
    """The centre and the size of a mask's box, and its centroid."""

    def along(profile: Array) -> Array:
        running, total = jnp.cumsum(profile), profile.sum() + 1e-9
        low = (running <= stray * total).sum()
        high = len(profile) - (jnp.cumsum(profile[::-1]) <= stray * total).sum()
        mean = (profile * (jnp.arange(len(profile)) + 0.5)).sum() / total
        return jnp.stack([low, high, mean]) / len(profile)

    shares = jnp.stack([along(mask.sum(0)), along(mask.sum(1))], 1)
    low, high, centroid = window[0] + shares * (window[1] - window[0])
    return (low + high) / 2, jnp.maximum(high - low, 1), centroid


def whole(size: tuple[int, ...]) -> Window:
    """The window that is all of a frame of `size` (height, width)."""
    return jnp.array([[0, 0], [size[1], size[0]]], jnp.float32)


def start(mask: Float[Array, "H W"]) -> Motion:
    """An object at rest, as drawn on the whole frame."""
    centre, size, centroid = _measure(mask, whole(mask.shape), 0)
    return Motion(centre, size, jnp.zeros(2), _FIRST_SLACK * size.max(), centroid, size)


def follow(motion: Motion, mask: Float[Array, "S S"], window: Window, seen_before: Array) -> Motion:
    """The motion after a frame, whose `mask` may be empty."""
    centre, size, centroid = _measure(mask, window, _STRAY)
    rate = jnp.where(size > motion.size, _GROW, _SHRINK)
    step = centroid - motion.centroid
    # Right after a start there is no velocity to keep.
    velocity = step + _INERTIA * motion.velocity.any() * (motion.velocity - step)
    velocity = jnp.where(seen_before, velocity, 0)
    overshoot = (abs(centre - motion.centre - motion.velocity) + (size - motion.size) / 2).max()
    slack = jnp.clip(1.5 * overshoot, _CALM * motion.slack, 0.3 * size.max())
    size = motion.size * (size / motion.size) ** rate
    seen = Motion(centre, size, velocity, slack, centroid, motion.drawn_size)
    hidden = motion._replace(
        centre=motion.centre + motion.velocity, velocity=_COAST * motion.velocity
    )
    return Motion(*(jnp.where(mask.any(), a, b) for a, b in zip(seen, hidden, strict=True)))


def _around(centre: Pair, extent: Pair, frame: Pair) -> Window:
    extent = jnp.minimum(extent, frame)
    low = jnp.clip(centre - extent / 2, 0, frame - extent)
    return jnp.stack([low, low + extent])


def _extent(size: Pair, slack: Array, frame: Pair) -> Pair:
    sides = jnp.maximum(jnp.sqrt(size * size.max()), size.max() / _ASPECT)
    return jnp.maximum(_MARGIN * sides + 2 * slack + 16, jnp.maximum(_SMALLEST, frame.min() / 10))


def forecast(motion: Motion, frame: Pair) -> Window:
    """The window for the next frame, whose width and height are `frame`."""
    extent = _extent(motion.size, motion.slack, frame)
    return _around(motion.centre + motion.velocity, extent, frame)


def elsewhere(motion: Motion, centre: Pair, frame: Pair) -> Window:
    """The window around a place where a lost object may be. It may have shrunk as it hid."""
    size = jnp.maximum(motion.size, jnp.sqrt(motion.size * motion.drawn_size))
    return _around(centre, _extent(size, size.max() / 4, frame), frame)


def survey(motion: Motion, attempt: Int[Array, ""] | int, frame: Pair) -> Window:
    """The area to search, at one scale throughout: all of the frame, unless the object is small.

    Then it lies around the forecast while `attempt` is 0, and later attempts tour the frame.
    """
    drawn = _extent(motion.drawn_size, _FIRST_SLACK * motion.drawn_size.max(), frame)
    extent = jnp.minimum(_SURVEY * drawn.max(), frame)
    tiles = jnp.ceil(frame / extent).astype(jnp.int32)
    row, column = jnp.divmod(attempt % tiles.prod(), tiles[0])
    toured = (jnp.stack([column, row]) + 0.5) * frame / tiles
    return _around(jnp.where(attempt > 0, toured, motion.centre + motion.velocity), extent, frame)
