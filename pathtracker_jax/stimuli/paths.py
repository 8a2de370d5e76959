"""The two ways in which a dot moves. Both keep it within [0, `EXTENT`] on each axis."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float

from pathtracker_jax.condition import CURVE_POINTS

EXTENT = 27
PROSE_STEP = 0.5  # Pixels per frame at normal speed, so that the fastest dots move 2.
PROSE_TURN = math.radians(20)

_STEPS_PER_SEGMENT = 5
_SEGMENTS = CURVE_POINTS // _STEPS_PER_SEGMENT
_DECAY = 0.95


def authors(key: Array, frames: int, speed: int) -> Float[Array, "T 2"]:
    """A window of a curve whose segments keep turning one way, stretched to the frame."""
    turns_key, choices_key = jax.random.split(key)
    sign, backwards, start = jax.random.randint(
        choices_key, (3,), 0, jnp.array([2, 2, CURVE_POINTS - frames * speed + 1])
    )
    turns = (2 * sign - 1) * _DECAY * jax.random.randint(turns_key, (_SEGMENTS,), 0, 95)

    def turn(heading: Array, degrees: Array) -> tuple[Array, Array]:
        heading = _DECAY * (heading + degrees)
        return heading, heading

    headings = jnp.radians(jax.lax.scan(turn, jnp.float32(0), turns)[1])
    corners = jnp.cumsum(jnp.stack([jnp.cos(headings), jnp.sin(headings)], -1), axis=0)
    corners = jnp.pad(corners, ((1, 0), (0, 0)))
    # The excess puts the farthest corner on the last pixel, however the division is rounded.
    corners = (EXTENT + 1e-5) * (corners - corners.min(0)) / jnp.ptp(corners, axis=0)

    points = start + speed * jnp.arange(frames)
    points = jnp.where(backwards, CURVE_POINTS - 1 - points, points)
    segment = jnp.minimum(points // _STEPS_PER_SEGMENT, _SEGMENTS - 1)
    along = (points / _STEPS_PER_SEGMENT - segment)[:, None]
    return jnp.clip((1 - along) * corners[segment] + along * corners[segment + 1], 0, EXTENT)


def prose(key: Array, frames: int, speed: int) -> Float[Array, "T 2"]:
    """Equal steps that turn by at most 20 degrees, as the paper's section 2 has it.

    A random turn is taken only if the dot could still circle inside the frame afterwards. Otherwise
    it takes the tightest turn along the circle that fits.
    """
    step = PROSE_STEP * speed
    radius = step / (2 * math.sin(PROSE_TURN / 2))
    sharpest = jnp.exp(1j * PROSE_TURN * jnp.array([1, -1]))
    to_centres = 1j * radius * jnp.array([1, -1]) * jnp.sqrt(sharpest)

    def room(place: Complex[Array, ""], heading: Complex[Array, ""]) -> Float[Array, " 2"]:
        """The gap between the border and each of the two tightest circles."""
        off_centre = place + heading * to_centres - EXTENT / 2 * (1 + 1j)
        return EXTENT / 2 - radius - jnp.maximum(abs(off_centre.real), abs(off_centre.imag))

    def move(dot: tuple[Array, Array], turn: Array) -> tuple[tuple[Array, Array], Array]:
        place, heading = dot
        wish = heading * turn
        safe = room(place + step * wish, wish).max() >= 0
        heading = jnp.where(safe, wish, heading * sharpest[room(place, heading).argmax()])
        heading /= abs(heading)
        return (place + step * heading, heading), place

    draws = jax.random.uniform(key, (3 + frames,))
    heading = jnp.exp(2j * jnp.pi * draws[0])
    centre = radius + (EXTENT - 2 * radius) * draws[1:3]
    place = centre[0] + 1j * centre[1] - heading * to_centres[0]
    _, places = jax.lax.scan(move, (place, heading), jnp.exp(1j * PROSE_TURN * (2 * draws[3:] - 1)))
    return jnp.clip(jnp.stack([places.real, places.imag], -1), 0, EXTENT)
