"""Equation 7: the Frechet distance between the feature distributions of two frames."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dmp_jax.common.numerics import product

MAX_CHANNELS = 64
_JITTER = 1e-7  # Keeps the covariance of a flat frame positive definite.
_ITERATIONS = 24


class Gaussian(NamedTuple):
    """A mean, and a Cholesky factor of the covariance."""

    mean: Float[Array, "*S D"]
    factor: Float[Array, "*S D D"]


def fit(features: Float[Array, "h w C"]) -> Gaussian:
    """The statistics of at most `MAX_CHANNELS` evenly spaced channels."""
    step = -(-features.shape[-1] // MAX_CHANNELS)
    x = features.reshape(-1, features.shape[-1])[:, ::step]
    mean = x.mean(0)
    covariance = product("ni,nj->ij", x - mean, x - mean, jnp.float32) / len(x)
    return Gaussian(mean, jnp.linalg.cholesky(covariance + _JITTER * jnp.eye(len(mean))))


def distance(frame: Gaussian, slots: Gaussian) -> Float[Array, " S"]:
    """Equation 7, from one frame to each slot.

    With covariances A A' and B B', the trace of the root is the sum of the singular values of A' B.
    Newton-Schulz steps find that matrix's polar factor with products alone, and cannot diverge.
    """
    cross = product("ki,skj->sij", frame.factor, slots.factor, jnp.float32)

    def polish(_: int, u: Array) -> Array:
        gram = product("ski,skj->sij", u, u, jnp.float32)
        return 1.5 * u - 0.5 * product("sik,skj->sij", u, gram, jnp.float32)

    size = jnp.sqrt(jnp.sum(cross**2, (1, 2), keepdims=True)) + 1e-30
    root = jnp.sum(jax.lax.fori_loop(0, _ITERATIONS, polish, cross / size) * cross, (1, 2))
    traces = jnp.sum(frame.factor**2) + jnp.sum(slots.factor**2, (1, 2))
    return jnp.sum((frame.mean - slots.mean) ** 2, -1) + traces - 2 * root
