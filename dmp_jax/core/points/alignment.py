"""Aligns a point's patches with those it remembers, by one weighted least-squares problem.

This is Lucas-Kanade for a shift, a turn and a scale, over every sample of every level at once. A
plain sample has no gradient and so no weight: on a plain surface, the distant edges decide.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dmp_jax.common.numerics import product, stored
from dmp_jax.core.points.patches import (
    SIDE,
    Patches,
    Pose,
    blurred,
    gradients,
    offsets,
    pooled,
    spacings,
    stacked,
    total,
)

LEVER = np.array([1, 1, 16, 16], np.float32)[:, None]  # Makes a turn or a scale a length.
_NEAR = np.exp(-(offsets(SIDE) ** 2).sum(0) / 50)[..., 0]
_FLICKER = 100.0  # The squared difference beyond which a sample is not taken as a change of light.
_NOISE = 4.0


class Comparison(NamedTuple):
    """Each sample against each of `R` remembered patches. Energies are squared grey levels."""

    error: Float[Array, "R levels y x P"]
    nearby: Float[Array, "R levels y x P"]  # The mean error of 3x3 samples.
    texture: Float[Array, "levels y x P"]  # The energy of the gradient.
    tensor: Float[Array, "3 levels y x P"]  # The structure tensor: xx, xy, yy.
    pull: Float[Array, "2 R levels y x P"]  # The gradient times the difference.
    weight: Float[Array, "R levels y x P"]  # The inverse of the noise, or 0 outside the frame.


def energy(x: Float[Array, "3 *B"]) -> Float[Array, "*B"]:
    """The mean square of three colours."""
    return (x[0] * x[0] + x[1] * x[1] + x[2] * x[2]) / 3


def compare(remembered: Float[Array, "4 R levels y x P"], seen: Patches) -> Comparison:
    """The differences, less each patch's change of light."""
    difference = remembered[:3] - seen[:3, None]
    inside = remembered[3] * seen[3] / 255**2
    steady = stored(inside / (energy(difference) + _FLICKER))
    light = pooled(_NEAR, steady * difference) / (pooled(_NEAR, steady) + 0.02)
    difference -= light[..., None, :]
    difference = stored(difference)
    gx, gy = gradients(seen[:3])

    def dot(a: Array, b: Array) -> Array:
        return (a[0] * b[0] + a[1] * b[1] + a[2] * b[2]) / 3

    tensor = stacked(dot(gx, gx), dot(gx, gy), dot(gy, gy))
    pull = stacked(dot(gx, difference), dot(gy, difference))
    error, texture = energy(difference), tensor[0] + tensor[2]
    nearby = blurred(error)
    weight = inside / (nearby + 0.05 * texture + _NOISE)
    return stored(Comparison(error, nearby, texture, tensor, pull, weight))


def _jacobian_products() -> tuple[Float[np.ndarray, "16 terms"], Float[np.ndarray, "4 terms"]]:
    """The maps from every sample's tensor and pull to the normal equations."""
    x, y = offsets(SIDE) + 0 * spacings()
    step = 1 / spacings() + 0 * x
    across, down = (
        np.stack(row).reshape(4, -1) / LEVER for row in ([step, 0 * x, -y, x], [0 * x, step, x, y])
    )
    mixed = across[:, None] * down
    squares = [across[:, None] * across, mixed + mixed.swapaxes(0, 1), down[:, None] * down]
    return np.concatenate(squares, -1).reshape(16, -1), np.concatenate([across, down], -1)


def solve(
    compared: Comparison, trust: Float[Array, "R levels y x P"], damping: Float[Array, "4 P"]
) -> Pose:
    """One damped Gauss-Newton step, along the point's own axes. `trust` weighs the samples."""
    weight, count = trust * compared.weight, damping.shape[-1]
    terms = (
        compared.tensor * total(weight),
        total((compared.pull * weight).swapaxes(0, 1)),
    )
    matrix, vector = (
        product("kn,np->kp", jnp.asarray(basis), x.reshape(-1, count), jnp.float32)
        for basis, x in zip(_jacobian_products(), terms, strict=True)
    )
    # The share of the diagonal keeps rounding from making a straight edge's matrix singular.
    matrix = matrix.reshape(4, 4, count)
    matrix += np.eye(4, dtype=np.float32)[..., None] * (damping + 1e-4 * matrix)
    return jnp.linalg.solve(matrix.transpose(2, 0, 1), vector.T[..., None])[..., 0].T / LEVER
