"""Ties a point to the points around it, so that one in doubt moves with those that are sure.

A tie holds the point's place along a neighbour's axes. Its slack grows when the two part by more
than their errors explain, so a tie to another body, or across a joint, soon counts for little.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dmp_jax.core.points.patches import turned

CUT = 1e9  # The slack of a tie that holds nothing.
_GIVE = 0.15  # How far a new tie may stretch, as a share of its length,
_PLAY = 2.0  # and the slack that it has besides.
_EXPLAINED = 4.0  # The multiple of two points' variances by which they may part.
_RATE = 0.1


class Ties(NamedTuple):
    """Each point's ties. `slack` is the squared error that one may have, in pixels."""

    offset: Float[Array, "P ties 3"]  # x, y and angle.
    slack: Float[Array, "P ties"]


class Place(NamedTuple):
    """Poses, and the expected squared errors of their positions."""

    pose: Float[Array, "*B 4"]
    variance: Float[Array, "*B"]


def _turned(pose: Float[Array, "P ties 4"], xy: Float[Array, "P ties 2"]) -> Array:
    return turned(pose.T, xy.T).T


@jax.jit
def tie(point: Place, neighbours: Place) -> Ties:
    """Ties between the points as they now lie."""
    gap = point.pose[:, None] - neighbours.pose
    offset = jnp.concatenate([_turned(-neighbours.pose, gap[..., :2]), gap[..., 2:3]], -1)
    doubt = point.variance[:, None] + neighbours.variance
    return Ties(offset, _GIVE**2 * (gap[..., :2] ** 2).sum(-1) + _PLAY + doubt)


def pull(point: Place, neighbours: Place, ties: Ties) -> tuple[Float[Array, "P 4"], Ties]:
    """The poses after a Kalman step towards where the ties put them, and the stretched ties."""
    held = neighbours.pose[..., :2] + _turned(neighbours.pose, ties.offset[..., :2])
    ways, doubts = held - point.pose[:, None, :2], ties.slack + neighbours.variance
    turns = neighbours.pose[..., 2] + ties.offset[..., 2] - point.pose[:, 2:3]
    weights = jax.nn.softmax(-2 * jnp.log(doubts))
    way = (weights[..., None] * ways).sum(1)
    turn = jnp.arctan2((weights * jnp.sin(turns)).sum(1), (weights * jnp.cos(turns)).sum(1))
    doubt = (weights * (doubts + ((ways - way[:, None]) ** 2).sum(-1))).sum(1)
    gain = point.variance / (point.variance + doubt)
    pose = point.pose.at[:, :3].add(gain[:, None] * jnp.column_stack([way, turn]))

    stretch = (ways**2).sum(-1) - _EXPLAINED * (point.variance[:, None] + neighbours.variance)
    return pose, ties._replace(slack=ties.slack + _RATE * jax.nn.relu(stretch - ties.slack))
