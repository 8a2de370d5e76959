"""Where each object should be next: the cue that tells look-alikes apart, as in Pathtracker.

An object is an ellipse of cells, whose centre a constant-velocity Kalman filter follows. The filter
distrusts a mask that is partly hidden, or that touches a look-alike, and then coasts.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from dmp_jax.core.numerics import product

_REACH = 2.5  # Deviations from the centre within which an object's votes count in full.
_FALL = 2.0  # How fast they fall beyond,
_FLOOR = 4.0  # to at least exp(-_FLOOR), so that a clear match outvotes a wrong forecast.
_CLAIM = 0.0  # The weight of nearness where the votes are split among objects.
_ACCELERATION = 0.5  # In cells per frame squared.
_START_SPEED = 4.0  # The doubt about a new object's velocity, in cells per frame.
_CONTEST = 1.0
_DISTRUST = 2.0
_TRIM = 0.0
_STIFF = 0.0
_ADAPTATION = 0.2  # The rate at which the usual area and shape follow the mask.


class Motion(NamedTuple):
    """Each object's place and size. Lengths are in cells, as (x, y).

    Attributes:
        course: Its centre, then its velocity.
        doubt: Their covariance, the same along x and y.
        shape: The covariance of its cells.
        area: How many cells it usually covers; 0 until it is given.
    """

    course: Float[Array, "*K 2 2"]
    doubt: Float[Array, "*K 2 2"]
    shape: Float[Array, "*K 2 2"]
    area: Float[Array, "*K"]

    @property
    def centre(self) -> Float[Array, "*K 2"]:
        """Where each object should be."""
        return self.course[..., 0, :]


def allocate(objects: int) -> Motion:
    """Room for objects that have not been given."""
    return Motion(*(jnp.zeros((objects, 2, 2)) for _ in range(3)), jnp.zeros(objects))


def _cells(grid: tuple[int, ...]) -> Float[np.ndarray, "h w 2"]:
    return np.indices(grid[:2], np.float32)[::-1].transpose(1, 2, 0)


def deviations(
    centre: Float[Array, "*K 2"], shape: Float[Array, "*K 2 2"], grid: tuple[int, ...]
) -> Float[Array, "h w *K"]:
    """Each cell's Mahalanobis distance from an ellipse, which is widened by one cell."""
    cells = _cells(grid).reshape(*grid[:2], *[1] * (centre.ndim - 1), 2)
    x, y = jnp.moveaxis(cells - centre, -1, 0)
    xx, xy, yy = shape[..., 0, 0] + 1, shape[..., 0, 1], shape[..., 1, 1] + 1
    return jnp.sqrt(jnp.maximum(yy * x * x - 2 * xy * x * y + xx * y * y, 0) / (xx * yy - xy * xy))


def drift(
    motion: Motion, centres: Float[Array, "S K 2"], owned: Float[Array, "S h w K"]
) -> Float[Array, "S h w 2"]:
    """How far the cells of earlier frames have moved, if each went with its object."""
    return product("shwk,skd->shwd", owned, motion.centre - centres, jnp.float32)


def surprise(motion: Motion, grid: tuple[int, ...]) -> Float[Array, "h w *K"]:
    """From 0 where an object is expected, to 1 where it is not."""
    widened = motion.shape + motion.doubt[..., :1, :1] * np.eye(2, dtype=np.float32)
    beyond = jax.nn.relu(deviations(motion.centre, widened, grid) - _REACH)
    return jnp.minimum(_FALL * beyond**2 / _FLOOR, 1)


def favour(motion: Motion, labels: Float[Array, "h w L"]) -> Float[Array, "h w L"]:
    """Weighs each object's votes by its forecast. Their sum over the labels is unchanged."""
    astray = surprise(motion, labels.shape)
    votes = labels[..., 1:] * jnp.exp(-_FLOOR * astray)
    far = deviations(motion.centre, motion.shape, labels.shape) ** 2 / 2
    claims = votes * jnp.exp(-_CLAIM * jnp.minimum(far, 6))
    votes = claims * _ratio(votes, claims)
    weighed = jnp.concatenate([labels[..., :1], votes], -1)
    weighed *= _ratio(labels, weighed)
    found = (weighed[..., 1:] * (1 - astray)).sum((0, 1)) / jnp.maximum(motion.area, 1e-6)
    surplus = _TRIM * weighed[..., 1:] * astray * jnp.clip(5 * found - 3, 0, 1)
    return weighed + jnp.concatenate([surplus.sum(-1, keepdims=True), -surplus], -1)


def _ratio(a: Float[Array, "h w A"], b: Float[Array, "h w B"]) -> Float[Array, "h w 1"]:
    return a.sum(-1, keepdims=True) / jnp.maximum(b.sum(-1, keepdims=True), 1e-30)


def follow(
    motion: Motion,
    owned: Float[Array, "h w K"],
    votes: Float[Array, "h w K"],
    given: Bool[Array, " K"],
) -> Motion:
    """Takes in each object's share of the cells.

    `votes` are the objects' probabilities by appearance alone. One that is `given` starts afresh.
    """
    contested = (owned * (votes.sum(-1, keepdims=True) - votes)).sum((0, 1))
    return jax.vmap(_follow_one, (0, 2, 0, 0))(motion, owned, contested, given)


def _follow_one(motion: Motion, owned: Float[Array, "h w"], contested: Array, given: Array) -> Motion:
    area, cells = owned.sum(), _cells(owned.shape)
    weights = owned[..., None] / jnp.maximum(area, 1e-6)
    centre = (weights * cells).sum((0, 1))
    shape = product("hwi,hwj->ij", weights * (cells - centre), cells - centre, jnp.float32)

    seen = area / jnp.maximum(motion.area, 1e-6)
    whole = jnp.minimum(seen, 1 / jnp.maximum(seen, 1e-6))
    distrust = _DISTRUST * ((1 - whole) ** 2 + _CONTEST * contested / jnp.maximum(area, 1e-6))
    noise = 0.25 + jnp.trace(motion.shape) * distrust**2
    gain = (area > 0) * motion.doubt[:, :1] / (motion.doubt[0, 0] + noise)
    rate = _ADAPTATION * jnp.minimum(seen, 2) * (whole + 1e-6) ** _STIFF
    updated = Motion(
        motion.course + gain * (centre - motion.centre),
        motion.doubt - gain * motion.doubt[0],
        motion.shape + rate * (shape - motion.shape),
        motion.area + rate * (area - motion.area),
    )
    doubt = jnp.diag(jnp.array([0, _START_SPEED**2]))
    fresh = Motion(jnp.stack([centre, 0 * centre]), doubt, shape, area)
    return jax.tree.map(lambda new, old: jnp.where(given, new, old), fresh, updated)


def forecast(motion: Motion) -> Motion:
    """One frame later."""
    onward = np.float32([[1, 1], [0, 0.98]])  # The drag bounds how far a lost object coasts.
    doubt = jnp.einsum("ij,kjl,ml->kim", onward, motion.doubt, onward, precision="highest")
    return motion._replace(
        course=jnp.einsum("ij,kjd->kid", onward, motion.course, precision="highest"),
        doubt=doubt + _ACCELERATION**2 * np.float32([[0.25, 0.5], [0.5, 1]]),
    )
