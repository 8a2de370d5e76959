"""Points: equations 1 and 2 turned around, so that each point is one query and costs one product.

A point remembers its feature where it was given and lately. Optic flow proposes where it went,
which is precise but drifts. The proposal stands while the features agree with it.

`P` counts points, and positions are (x, y) in pixels.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from dmp_jax.common.numerics import product, unit
from dmp_jax.core.sampling import unit_features

_ANCHOR_SHARE = 0.5  # Of the template; the rest is the recent feature.
_UPDATE_RATE = 0.3
_PENALTY = 0.012  # Similarity that a match loses for each cell between it and the proposal,
_MAX_PENALTY = 0.12  # up to this much, so that a lost point is sought everywhere.
_SLACK = 0.03  # How far the proposal may fall short of the best match.
_KEEP, _REGAIN = 0.6, 0.8  # The similarity at which a point stays visible, and becomes so again.
_RETURN = 0.92  # The same for one that was last seen leaving, and has most likely stayed out.
_RIM = 2  # Cells along the border, which resemble what has just left the frame.


class Tracks(NamedTuple):
    """The points between frames."""

    xy: Float[Array, "P 2"]
    velocity: Float[Array, "P 2"]
    visible: Bool[Array, " P"]
    confidence: Float[Array, " P"]
    anchor: Float[Array, "P C"]
    recent: Float[Array, "P C"]


def _peak(scores: Float[Array, "h w"], penalty: Float[Array, "h w"]) -> Float[Array, " 2"]:
    """The best cell after the penalty, refined along each axis by a parabola through the scores."""
    y, x = jnp.divmod((scores - penalty).argmax(), scores.shape[1])

    def offset(line: Array, i: Array) -> Array:
        before, here, after = line[jnp.clip(i + jnp.arange(-1, 2), 0, len(line) - 1)]
        return jnp.clip(
            (after - before) / jnp.maximum(4 * here - 2 * (before + after), 1e-6), -1, 1
        )

    return jnp.stack([x + offset(scores[y], x), y + offset(scores[:, x], y)])


@jax.jit
def start(features: Float[Array, "h w C"], stride: int, xy: Float[Array, "P 2"]) -> Tracks:
    """Points as they are given."""
    template = unit_features(features, (xy + 0.5) / stride - 0.5)
    sure = jnp.ones(len(xy))
    return Tracks(xy, jnp.zeros_like(xy), sure > 0, sure, template, template)


@jax.jit
def advance(
    features: Float[Array, "h w C"],
    stride: int,
    size: Float[Array, " 2"],
    tracks: Tracks,
    flowed: Float[Array, "P 2"],
    trusted: Bool[Array, " P"],
) -> Tracks:
    """Finds the points in the next frame, of `size` (width, height).

    Optic flow took them to `flowed`. One that it is not `trusted` with keeps its velocity.
    """
    height, width, _ = features.shape
    trusted &= tracks.visible
    guess = jnp.where(trusted[:, None], flowed, tracks.xy + tracks.velocity)
    template = unit(_ANCHOR_SHARE * tracks.anchor + (1 - _ANCHOR_SHARE) * tracks.recent)
    scores = product("pc,hwc->phw", template, features, jnp.float32)

    cell = (guess + 0.5) / stride - 0.5
    across, down = jnp.arange(width) - cell[:, :1], jnp.arange(height) - cell[:, 1:]
    penalty = jnp.minimum(_PENALTY * jnp.hypot(down[:, :, None], across[:, None]), _MAX_PENALTY)
    best = jax.vmap(_peak)(scores, penalty)
    proposed, matched = unit_features(features, cell), unit_features(features, best)
    agreed = trusted & ((template * (matched - proposed)).sum(-1) < _SLACK)
    xy = jnp.where(agreed[:, None], guess, (best + 0.5) * stride - 0.5)
    feature = jnp.where(agreed[:, None], proposed, matched)

    def inside(xy: Array, margin: float | Array) -> Array:
        return ((xy >= margin - 0.5) & (xy <= size - margin - 0.5)).all(-1)

    similarity = jnp.maximum(*((feature * x).sum(-1) for x in (tracks.anchor, tracks.recent)))
    visible = similarity > jnp.where(agreed, _KEEP, _REGAIN)
    visible &= inside(guess, 0) | (inside(xy, _RIM * stride) & (similarity > _RETURN))
    seen = visible[:, None]
    return Tracks(
        xy=jnp.where(seen, xy, guess),
        velocity=jnp.where(trusted[:, None], flowed - tracks.xy, 0.95 * tracks.velocity),
        visible=visible,
        confidence=jnp.clip(similarity, 0, 1) * jnp.where(visible, 1, 0.5),
        anchor=tracks.anchor,
        recent=unit(tracks.recent + _UPDATE_RATE * seen * (feature - tracks.recent)),
    )
