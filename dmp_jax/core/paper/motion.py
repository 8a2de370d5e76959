"""Where each object should be next: the cue that tells look-alikes apart, as in Pathtracker.

An object is an ellipse of cells, whose centre a constant-velocity Kalman filter follows. The filter
distrusts a mask that is partly hidden, or that other objects contest, and then coasts.

Real motion is loose, so the forecast has little say unless an object is `twinned`: a number from 0
to 1 that tells whether it has a look-alike.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from dmp_jax.common.numerics import product
from dmp_jax.core.affinity import Heading

_REACH = 2.0  # Deviations from the centre within which an object's votes count in full.
_FALL = 4.0  # How fast their logit falls beyond,
_FLOOR = 10.0  # and by how much at most, so that a clear match outvotes a wrong forecast.
_BODY = 0.4  # The vote at which a cell links others to the object,
_LIMB = 24  # over at most this many cells.
_TOLL = 6.0  # The same for a single match, among twins.
_RIM = 2.0  # The deviations at which a filled ellipse ends.
_ACCELERATION = 0.5  # In cells per frame squared.
_START_SPEED = 4.0  # The doubt about a new object's velocity, in cells per frame.
_DISTRUST = 2.0  # How far the centre of a hidden or contested mask may be off, in its own sizes.
_COAST = 40.0  # How soon twins that contest each other's cells are left to their velocities.
_ADAPTATION, _TWIN_ADAPTATION = 0.2, 0.05  # How fast the usual area and shape follow the mask.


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
        """Where each object is."""
        return self.course[..., 0, :]

    @property
    def size(self) -> Float[Array, "*K"]:
        """The root mean square distance of its cells from there."""
        return jnp.sqrt(self.shape[..., 0, 0] + self.shape[..., 1, 1])


def allocate(objects: int) -> Motion:
    """Room for objects that have not been given."""
    square = jnp.zeros((objects, 2, 2))
    return Motion(square, square, square, jnp.zeros(objects))


def _cells(grid: tuple[int, ...]) -> Float[np.ndarray, "h w 2"]:
    return np.indices(grid[:2], np.float32)[::-1].transpose(1, 2, 0)


def _over(a: Array, b: Array) -> Array:
    return a / jnp.maximum(b, 1e-20)


def _scaled_to(x: Float[Array, "h w L"], like: Float[Array, "h w L"]) -> Float[Array, "h w L"]:
    return x * _over(like.sum(-1, keepdims=True), x.sum(-1, keepdims=True))


def forecast(motion: Motion) -> Motion:
    """One frame later."""
    onward = jnp.array([[1, 1], [0, 0.98]])  # The drag bounds how far a lost object coasts.
    doubt = jnp.einsum("ij,kjl,ml->kim", onward, motion.doubt, onward, precision="highest")
    return motion._replace(
        course=product("ij,kjd->kid", onward, motion.course, jnp.float32),
        doubt=doubt + _ACCELERATION**2 * jnp.array([[0.25, 0.5], [0.5, 1]]),
    )


def deviations(
    centre: Float[Array, "*K 2"], shape: Float[Array, "*K 2 2"], grid: tuple[int, ...]
) -> Float[Array, "h w *K"]:
    """Each cell's Mahalanobis distance from an ellipse, which is widened by one cell."""
    cells = _cells(grid).reshape(*grid[:2], *[1] * (centre.ndim - 1), 2)
    x, y = cells[..., 0] - centre[..., 0], cells[..., 1] - centre[..., 1]
    xx, xy, yy = shape[..., 0, 0] + 1, shape[..., 0, 1], shape[..., 1, 1] + 1
    return jnp.sqrt(jnp.maximum(yy * x * x - 2 * xy * x * y + xx * y * y, 0) / (xx * yy - xy * xy))


def surprise(motion: Motion, grid: tuple[int, ...]) -> Float[Array, "h w *K"]:
    """From 0 where an object is expected, to 1 where it is not."""
    widened = motion.shape + motion.doubt[..., :1, :1] * np.eye(2, dtype=np.float32)
    beyond = jax.nn.relu(deviations(motion.centre, widened, grid) - _REACH)
    return jnp.minimum(_FALL * beyond**2 / _FLOOR, 1)


def _detached(votes: Float[Array, "h w K"], astray: Float[Array, "h w K"]) -> Float[Array, "h w K"]:
    """`astray`, but for limbs: cells that hang together with the object where it is expected."""
    body = jnp.moveaxis(votes > _BODY, -1, 0)

    def touching(x: Array) -> Array:
        x = jnp.pad(x, ((0, 0), (2, 2), (2, 2)))
        x = x[:, 4:] | x[:, 3:-1] | x[:, 2:-2] | x[:, 1:-3] | x[:, :-4]
        return x[..., 4:] | x[..., 3:-1] | x[..., 2:-2] | x[..., 1:-3] | x[..., :-4]

    core = body & jnp.moveaxis(astray == 0, -1, 0)
    joined = jax.lax.fori_loop(0, _LIMB // 2, lambda _, x: body & touching(x), core)
    return jnp.where(jnp.moveaxis(touching(joined), 0, -1), 0, astray)


def heading(
    motion: Motion,
    twinned: Float[Array, " K"],
    centres: Float[Array, "S K 2"],
    owned: Float[Array, "S h w K"],
) -> Heading:
    """How far the cells of earlier frames have moved, if each went with its object."""
    drift = product("shwk,skd->shwd", owned, motion.centre - centres, jnp.float32)
    return Heading(drift, _TOLL * twinned.max())


def favour(
    motion: Motion, twinned: Float[Array, " K"], labels: Float[Array, "h w L"]
) -> Float[Array, "h w L"]:
    """Weighs each object's votes by its forecast. Their sum over the labels is unchanged.

    Marked twins share their votes by nearness. An unmarked one shows as a bulge on one side of a
    filled ellipse, which goes back to the background; an object that grows bulges all round.
    """
    distance = deviations(motion.centre, motion.shape, labels.shape)
    astray = _detached(labels[..., 1:], surprise(motion, labels.shape))
    votes = labels[..., 1:] * jnp.exp(-_FLOOR * astray)
    claims = votes * jnp.exp(-twinned.max() * jnp.minimum(distance**2 / 2, _FLOOR))
    labels = _scaled_to(labels.at[..., 1:].set(_scaled_to(claims, votes)), labels)

    bulge = labels[..., 1:] * jnp.clip(2 * (distance - _RIM), 0, 1)
    filled = _over((labels[..., 1:] - bulge).sum((0, 1)), motion.area)
    pull = product("hwk,hwd->kd", bulge, jnp.asarray(_cells(labels.shape)), jnp.float32)
    pull -= bulge.sum((0, 1))[:, None] * motion.centre
    lopsided = _over(jnp.linalg.norm(pull, axis=-1), motion.area * (motion.size + 0.5))
    bulge *= twinned * jnp.clip(5 * filled - 2.5, 0, 1) * jnp.clip(10 * lopsided - 1, 0, 1)
    return labels + jnp.concatenate([bulge.sum(-1, keepdims=True), -bulge], -1)


def follow(
    motion: Motion,
    twinned: Float[Array, " K"],
    owned: Float[Array, "h w K"],
    votes: Float[Array, "h w K"],
    given: Bool[Array, " K"],
) -> Motion:
    """Takes in each object's share of the cells.

    `votes` are the objects' probabilities before `favour`. One that is `given` starts afresh.
    """
    contested = (owned * (votes.sum(-1, keepdims=True) - votes)).sum((0, 1))
    return jax.vmap(_follow_one, (0, 0, 2, 0, 0))(motion, twinned, owned, contested, given)


def _follow_one(
    motion: Motion, twinned: Array, owned: Float[Array, "h w"], contested: Array, given: Array
) -> Motion:
    area, cells = owned.sum(), _cells(owned.shape)
    weights = _over(owned[..., None], area)
    centre = (weights * cells).sum((0, 1))
    shape = product("hwi,hwj->ij", weights * (cells - centre), cells - centre, jnp.float32)

    misfit = 1 - _over(jnp.minimum(area, motion.area), jnp.maximum(area, motion.area))
    contested = _over(contested, area)
    distrust = misfit * (misfit + twinned) + contested
    noise = 0.25 + (_DISTRUST * distrust * motion.size) ** 2
    gain = (area > 0) * motion.doubt[:, :1] / (motion.doubt[0, 0] + noise)
    gain *= jnp.exp(-_COAST * twinned * contested)
    rate = _ADAPTATION + twinned * (_TWIN_ADAPTATION - _ADAPTATION)
    rate *= jnp.minimum(_over(area, motion.area), 2)
    updated = Motion(
        motion.course + gain * (centre - motion.centre),
        motion.doubt - gain * motion.doubt[0],
        motion.shape + rate * (shape - motion.shape),
        motion.area + rate * (area - motion.area),
    )
    doubt = jnp.diag(jnp.array([0, _START_SPEED**2]))
    fresh = Motion(jnp.stack([centre, 0 * centre]), doubt, shape, area)
    return jax.tree.map(lambda new, old: jnp.where(given, new, old), fresh, updated)
