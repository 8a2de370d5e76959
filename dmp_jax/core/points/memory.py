"""What a point remembers of its looks and its motion, and how a new frame changes that."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dmp_jax.core.points.alignment import energy
from dmp_jax.core.points.patches import Patches, Pose, joined

ANCHOR, RECENT, PREVIOUS = range(3)  # As given, a running mean while in view, and the last frame.

_RATE = 0.3
_UNKNOWN = 2.0  # The surprise of a new point.
_INERTIA = np.array([1, 1, 0.8, 0.3], np.float32)[:, None]  # How much of a motion goes on.
_CATCH_UP = 0.3  # The share of a correction that is put down to a wrong velocity,
_LEAP = 60.0  # unless it is of far more pixels than this.
_LOG_SCALE = 0.7  # Patches grow or shrink no more, since each is read from one level.


class Memory(NamedTuple):
    """Points between frames. `change` is low on the samples that have moved with the point."""

    pose: Pose
    velocity: Pose
    visible: Float[Array, " P"]  # The chance.
    fresh: Float[Array, " P"]  # 1 until its first step, when the velocity is not known yet.
    surprise: Float[Array, " P"]  # A running mean of the forecast's squared error.
    patches: Float[Array, "4 3 levels y x P"]
    change: Float[Array, "levels y x P"]  # A running mean of the squared change between frames.


def _together(*patches: Patches) -> Float[Array, "4 3 levels y x P"]:
    return joined((x[:, None] for x in patches), 1)


def start(pose: Pose, seen: Patches) -> Memory:
    """Points as they are given."""
    sure = jnp.ones(pose.shape[1])
    return Memory(
        pose, 0 * pose, sure, sure, _UNKNOWN * sure, _together(seen, seen, seen), 0 * seen[0]
    )


def bounded(pose: Pose) -> Pose:
    """A pose whose scale is within the limits."""
    return pose.at[3].set(jnp.clip(pose[3], -_LOG_SCALE, _LOG_SCALE))


def forecast(memory: Memory) -> Pose:
    """The pose in the next frame, if the motion goes on."""
    return memory.pose + _INERTIA * memory.velocity


def steadied(memory: Memory, pose: Pose, sure: Float[Array, " P"]) -> Pose:
    """A point in doubt keeps its course, if its forecasts were good to a tenth of its speed."""
    speed = (memory.velocity[:2] ** 2).sum(0)
    steady = speed / (speed + 100 * memory.surprise + 1e-6)
    return pose + (1 - sure) * steady * (forecast(memory) - pose)


def update(memory: Memory, pose: Pose, visible: Float[Array, " P"], seen: Patches) -> Memory:
    """The memory after a frame that shows `seen` at `pose`."""
    anchor, recent, previous = memory.patches.swapaxes(0, 1)
    rate = jnp.maximum(_RATE, memory.fresh) * visible**2
    change = memory.change + rate * (energy(seen[:3] - previous[:3]) - memory.change)
    recent += _RATE * visible**2 * (seen - recent)
    gain = jnp.maximum(0.25 + 0.5 * visible * memory.visible, memory.fresh)
    velocity = memory.velocity + gain * (pose - memory.pose - memory.velocity)
    miss = ((pose - forecast(memory))[:2] ** 2).sum(0)
    surprise = memory.surprise + _RATE * visible * (1 - memory.fresh) * (miss - memory.surprise)
    return Memory(
        pose, velocity, visible, 0 * visible, surprise, _together(anchor, recent, seen), change
    )


def displaced(memory: Memory, pose: Pose, seen: Patches) -> Memory:
    """The memory after a correction within a frame, which the old patches would only undo."""
    anchor, recent, _ = memory.patches.swapaxes(0, 1)
    shift = (pose - memory.pose)[:2]
    distance = jnp.linalg.norm(shift, axis=0)
    recent += memory.visible * jnp.minimum(distance / 2, 1) * (seen - recent)
    lag = _CATCH_UP * memory.visible / (1 + (distance / _LEAP) ** 2) * shift
    velocity = memory.velocity.at[:2].add(lag)
    return memory._replace(pose=pose, velocity=velocity, patches=_together(anchor, recent, seen))
