"""Corrects a point by the encoder's features, which know a thing after its pixels have changed.

This is Bayes' rule over the frame's cells. The prior is the refiner's position with its variance,
and the likelihood is equation 1's affinity. A point that is surely placed therefore stays where it
is, among any number of look-alikes, and one that is lost is sought everywhere.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dmp_jax.common.numerics import product, stored, unit
from dmp_jax.core.sampling import unit_features

_TEMPERATURE = 0.03
_ANCHOR_SHARE = 0.7  # Of the template; the rest is the recent feature.
_RATE = 0.4
_HIDDEN_SPREAD = 16  # The refiner is too sure of where a hidden point is, in real video.
_COVERED = 0.6  # The similarity that a match must beat to move a hidden point.
_GONE = 0.92  # The same for one that has left the frame, and has most likely stayed out.
_PEAK = 2.5  # The radius in cells over which a match is averaged.
_MATCH_VARIANCE = 2.0


class Belief(NamedTuple):
    """What is known of the points, with lengths in cells."""

    xy: Float[Array, "P 2"]
    variance: Float[Array, " P"]
    visible: Float[Array, " P"]  # The chance.
    angle: Float[Array, " P"]  # How far each has turned since it was given.
    anchor: Float[Array, "P C"]  # The feature where each was given,
    recent: Float[Array, "P C"]  # and a running mean of those since.


def _likelihood(similarity: Array) -> Array:
    return jnp.exp((similarity - 1) / _TEMPERATURE)


@jax.named_scope("recognise")
def correct(features: Float[Array, "h w C"], belief: Belief) -> tuple[Belief, Float[Array, " P"]]:
    """The belief after seeing `features`, and each point's similarity to its anchor there."""
    height, width, _ = features.shape
    # Features do not turn with a point, so the anchor of one that has turned would mislead.
    upright = jnp.exp(2 * (jnp.cos(belief.angle) - 1))
    share, hidden = _ANCHOR_SHARE * upright[:, None], 1 - belief.visible
    template = unit(share * belief.anchor + (1 - share) * belief.recent)
    # The product copies its second operand, so that is the small one.
    keys = features.reshape(height * width, -1)
    scores = stored(product("nc,pc->np", keys, template, jnp.float32)).T
    cells = jnp.indices((height, width), jnp.float32)[::-1].reshape(2, -1)

    def gaps(xy: Float[Array, "P 2"]) -> Float[Array, "P cells"]:
        return (cells[0] - xy[:, :1]) ** 2 + (cells[1] - xy[:, 1:]) ** 2

    # Cauchy's law, scaled so that staying has the weight 1. No cell is nearer than half a cell.
    spread = belief.variance * (1 + _HIDDEN_SPREAD * hidden**2) * upright**2 + 1e-6
    prior = jax.lax.rsqrt(1 + (gaps(belief.xy) + 0.5) / spread[:, None]) ** 3
    chances = prior * _likelihood(scores)
    # This is `argmax`, which a CPU does not vectorise.
    numbers = jnp.arange(len(keys), dtype=jnp.float32)
    best = (numbers * (chances == chances.max(1, keepdims=True))).max(1).astype(jnp.int32)
    near = chances * (gaps(cells.T[best]) < _PEAK**2)
    mass = near.sum(1) + 1e-30
    way = product("pn,kn->pk", near, cells, jnp.float32) / mass[:, None] - belief.xy

    inside = ((belief.xy > -0.5) & (belief.xy < jnp.array([width, height]) - 0.5)).all(1)
    here = (template * unit_features(features, belief.xy)).sum(1)
    stays = _likelihood(here) + hidden * _likelihood(jnp.where(inside, _COVERED, _GONE)) + 1e-25
    # A short way is gone in part, as a mean would be. A long way is gone wholly or not at all.
    gain = jax.nn.sigmoid(jnp.log(mass / stays) * (1 + (way**2).sum(1) / _PEAK**2))
    xy = belief.xy + gain[:, None] * way
    variance = belief.variance + gain * jnp.minimum(_MATCH_VARIANCE - belief.variance, 0)

    feature = unit_features(features, xy)
    recent = unit(belief.recent + _RATE * belief.visible[:, None] * (feature - belief.recent))
    likeness = (feature * belief.anchor).sum(1)
    return belief._replace(xy=xy, variance=variance, recent=recent), likeness
