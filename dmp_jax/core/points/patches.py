"""What a point sees: square patches around it, at four spacings, which turn and scale with it.

The points are the last axis, `P`, since the other axes are too short for a CPU's vectors. A pose
is x and y in the frame's pixels, an angle, and the logarithm of a scale.
"""

import functools
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Float, Int, UInt32

from dmp_jax.common.numerics import product, stored

LEVELS = 4
RATIO = 2.5  # Between the spacing of one level and that of the next.
SIDE = 15  # Samples along a remembered patch.

Pose = Float[Array, "4 P"]
Patches = Float[Array, "4 levels y x P"]  # RGB, then 255 where the sample is inside the frame.


_concatenate = jax.jit(jnp.concatenate, static_argnums=1)


def joined(parts: Iterable[Array], axis: int = 0) -> Array:
    """A concatenation that is kept apart, since a CPU does not vectorise what is fused with one."""
    parts = list(parts)
    with set_xla_metadata(inlineable="false"):
        return _concatenate(parts, axis)


def stacked(*parts: Array | np.ndarray) -> Array:
    """As `joined`, along a new first axis, after broadcasting."""
    return joined(x[None] for x in jnp.broadcast_arrays(*parts))


def total(x: Float[Array, "N *B"]) -> Float[Array, "*B"]:
    """The sum over a short first axis, as additions, which are quicker than a reduction."""
    return functools.reduce(jnp.add, jnp.unstack(x))


def pooled(
    weights: Float[np.ndarray, "K y x"], x: Float[Array, "*B y x P"]
) -> Float[Array, "*B K P"]:
    """Weighted sums over each patch, as a product, which is far quicker than a reduction."""
    rows = x.reshape(-1, weights[0].size, x.shape[-1])
    weights = np.broadcast_to(
        weights.reshape(len(weights), -1), (len(rows), len(weights), rows.shape[1])
    )
    sums = product("bkn,bnp->bkp", jnp.asarray(weights), rows, jnp.float32)
    return sums.reshape(*x.shape[:-3], -1, x.shape[-1])


def spacings(levels: int = LEVELS) -> Float[np.ndarray, "levels 1 1 1"]:
    """The pixels between the samples of each level."""
    return (RATIO ** np.arange(levels, dtype=np.float32)).reshape(-1, 1, 1, 1)


def offsets(side: int) -> Float[np.ndarray, "2 1 side side 1"]:
    """The (x, y) of each sample of a patch from its centre, in samples."""
    return (np.indices((side, side), np.float32)[::-1] - side // 2)[:, None, ..., None]


def _axis(pose: Pose) -> Float[Array, "2 P"]:
    return jnp.exp(pose[3]) * jnp.stack([jnp.cos(pose[2]), jnp.sin(pose[2])])


def turned(pose: Pose, xy: Float[Array, "2 *B P"]) -> Float[Array, "2 *B P"]:
    """Offsets along a point's own axes, as offsets in the frame."""
    cos, sin = _axis(pose)
    return jnp.stack([cos * xy[0] - sin * xy[1], sin * xy[0] + cos * xy[1]])


def moved(pose: Pose, change: Pose) -> Pose:
    """A pose after a change whose shift is along the point's own axes."""
    return pose + jnp.concatenate([turned(pose, change[:2]), change[2:]])


@jax.named_scope("patches")
def sample(
    pixels: UInt32[Array | np.ndarray, " N"],
    sizes: Int[Array | np.ndarray, "all 2"],
    pose: Pose,
    side: int,
    first: int | Int[Array, " P"] = 0,
    levels: int = LEVELS,
) -> Patches:
    """Bilinear patches from a `media.pyramid`, from each point's level `first` on."""
    pixels, sizes = jnp.asarray(pixels), jnp.asarray(sizes)
    areas, chosen = sizes.prod(1), first + jnp.arange(levels).reshape(-1, 1, 1, 1)
    width, height, start = (x[chosen] for x in (*sizes.T, areas.cumsum() - areas))
    cos, sin = stored(_axis(pose) * RATIO**first)
    u, v = offsets(side) * spacings(levels)
    x, y = pose[0] + cos * u - sin * v, pose[1] + sin * u + cos * v
    x, y = (x + 0.5) / sizes[0, 0], (y + 0.5) / sizes[0, 1]
    inside = (x >= 0) & (x <= 1) & (y >= 0) & (y <= 1)
    x, y = (jnp.clip(at * n - 0.5, 0, n - 1) for at, n in ((x, width), (y, height)))
    x, y = stored((x, y))
    corner = start + y.astype(jnp.int32) * width + x.astype(jnp.int32)
    taps = [pixels.at[corner + i].get(mode="clip") for i in (0, 1, width, width + 1)]
    taps, across, down = stored(taps), x - jnp.floor(x), y - jnp.floor(y)

    def channel(shift: int) -> Array:
        a, b, c, d = ((tap >> shift & 255).astype(jnp.int32).astype(jnp.float32) for tap in taps)
        return (a + across * (b - a)) * (1 - down) + (c + across * (d - c)) * down

    return stacked(*map(channel, (0, 8, 16)), 255.0 * inside)


def centre(patches: Float[Array, "*B y x P"], side: int) -> Float[Array, "*B side side P"]:
    """The middle of each patch."""
    low = (patches.shape[-2] - side) // 2
    return patches[..., low : low + side, low : low + side, :]


def _neighbours(x: Array, axis: int) -> tuple[Array, Array]:
    """The sample before and the one after along an axis. The border repeats."""
    size = x.shape[axis]
    part = functools.partial(jax.lax.slice_in_dim, axis=x.ndim + axis)
    padded = joined([part(x, 0, 1), x, part(x, size - 1, size)], axis)
    return part(padded, 0, size), part(padded, 2, size + 2)


def blurred(x: Float[Array, "*B y x P"]) -> Float[Array, "*B y x P"]:
    """The mean over 3x3 samples."""
    for axis in (-3, -2):
        x = sum(_neighbours(x, axis), x) / 3
    return x


def gradients(x: Float[Array, "*B y x P"]) -> list[Float[Array, "*B y x P"]]:
    """Central differences across and down."""
    pairs = (_neighbours(x, axis) for axis in (-2, -3))
    return [(after - before) / 2 for before, after in pairs]
