"""Equations 1 and 2 within an object's window, where every cell may match every remembered one."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dmp_jax.common.numerics import block_mean, product, unit
from dmp_jax.core.upsample import bilinear

STRIDE = 8  # Window pixels per cell. A token spans 2x2 cells.
TEMPERATURE = 0.03
_GROUPING_TEMPERATURE = 0.06
_REACH = 0.1  # The deviation of the prior on motion between frames, as a share of the window.
_FAR = 10.0  # The most that this prior takes from a logit.


class Features(NamedTuple):
    """The ResNet's cells and DINOv2's tokens, if any, each of length 1."""

    cells: Float[Array, "*S n n C"]
    tokens: Float[Array, "*S m m D"] | None


class Metric(NamedTuple):
    """How features are compared: the tokens' share of the similarity, and the products' type."""

    share: Float[Array, ""] | float
    dtype: str


def _flat(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])


def as_query(features: Features) -> Features:
    """The same features, with a token interpolated for each cell."""
    if features.tokens is None:
        return features
    return features._replace(tokens=unit(bilinear(features.tokens, 2)))


def affinity(metric: Metric, keys: Features, query: Features) -> Float[Array, "keys queries"]:
    """The numerator of equation 1, divided by its largest possible value. See `as_query`."""
    similarity = product("kc,qc->kq", _flat(keys.cells), _flat(query.cells), metric.dtype)
    if keys.tokens is not None and query.tokens is not None:
        # The four cells of a key's token share it, which spares three quarters of this product.
        coarse = product("kc,qc->kq", _flat(keys.tokens), _flat(query.tokens), metric.dtype)
        side = len(keys.tokens)
        fine, coarse = (
            similarity.reshape(side, 2, side, 2, -1),
            coarse.reshape(side, 1, side, 1, -1),
        )
        similarity = (fine + metric.share * (coarse - fine)).reshape(similarity.shape)
    return jnp.exp((similarity - 1) * (1 / TEMPERATURE))


def _copy(values: Float[Array, "V keys"], weights: Float[Array, "keys queries"]) -> Array:
    side = round(weights.shape[1] ** 0.5)
    return product("vk,kq->vq", values, weights, jnp.float32).reshape(-1, side, side)


def votes(
    weights: Float[Array, "keys queries"], labels: Float[Array, "n n"]
) -> Float[Array, "4 n n"]:
    """The numerator of equation 2, for the object and for the rest: plain, then normalised.

    In the second pair each key's affinities are divided by the root of their sum, as in a dual
    softmax. A background key that resembles many queries then cannot erode the object.
    """
    both = jnp.stack([labels.ravel(), 1 - labels.ravel()])
    return _copy(jnp.concatenate([both, both * jax.lax.rsqrt(weights.sum(1) + 1e-20)]), weights)


def local_votes(
    weights: Float[Array, "keys queries"], labels: Float[Array, "n n"]
) -> tuple[Float[Array, "2 n n"], Float[Array, "2 n n"]]:
    """Votes under a prior that things stay in place, and each cell's offset to its matches."""
    side = len(labels)
    steps = np.arange(side, dtype=np.float32)
    near = np.exp(-(((steps[:, None] - steps) / (_REACH * side)) ** 2) / 2)
    rows = jax.lax.optimization_barrier(jnp.asarray(near))  # Or XLA stores the whole prior.
    prior = jnp.maximum(rows[:, None, :, None] * rows[None, :, None, :], np.exp(-_FAR))
    xy = jnp.indices((side, side), jnp.float32)[::-1]
    values = jnp.stack([labels, 1 - labels, *xy]).reshape(4, -1)
    sums = _copy(values, weights * prior.reshape(weights.shape))
    return sums[:2], sums[2:] / jnp.maximum(sums[0] + sums[1], 1e-35) - xy


def share_of(mass: Float[Array, "2 n n"]) -> Float[Array, "n n"]:
    """Equation 2: the object's share of the votes."""
    return mass[0] / (mass[0] + mass[1] + 1e-35)


def similarity_of(mass: Float[Array, "*S"]) -> Float[Array, "*S"]:
    """The similarity at which a single key would give this `mass`: a soft maximum."""
    return 1 + TEMPERATURE * jnp.log(mass + 1e-14)


def grouping(metric: Metric, features: Features) -> Float[Array, "tokens tokens"]:
    """For each token of a window, a softmax over the others that resemble it."""
    pooled = _flat(unit(block_mean(features.cells, 2)))
    similarity = product("ic,jc->ij", pooled, pooled, metric.dtype)
    if features.tokens is not None:
        tokens = _flat(features.tokens)
        similarity += metric.share * (
            product("ic,jc->ij", tokens, tokens, metric.dtype) - similarity
        )
    return jax.nn.softmax(similarity / _GROUPING_TEMPERATURE - 1e4 * jnp.eye(len(pooled)))
