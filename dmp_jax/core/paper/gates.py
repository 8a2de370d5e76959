"""Equations 3 to 6: which frames are close enough for short-term memory, and fit for long-term."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from dmp_jax.common.numerics import cell_centres, product

_BLUR = 2.0  # Sigma of equation 3, in cells.


class Position(NamedTuple):
    """Where each object is, as (x, y) in [0, 1], and whether it is in the frame at all."""

    xy: Float[Array, "*S objects 2"]
    present: Bool[Array, "*S objects"]


def peak(features: Float[Array, "h w C"], objects: int) -> Position:
    """Equations 3 and 4: the highest point of the blurred channel sum, shared by all objects."""

    def blur(size: int) -> Array:
        weights = np.exp(-((np.arange(size)[:, None] - np.arange(size)) ** 2) / (2 * _BLUR**2))
        return jnp.asarray(weights / weights.sum(1, keepdims=True))

    height, width, _ = features.shape
    heat = product("yi,ix->yx", blur(height), features.sum(-1), jnp.float32)
    heat = product("xj,yj->yx", blur(width), heat, jnp.float32)
    xy = cell_centres(height, width)[heat.argmax()]
    return Position(jnp.tile(xy, (objects, 1)), jnp.ones(objects, bool))


def centroids(labels: Float[Array, "h w L"]) -> Position:
    """The centre of the cells that each object wins."""
    owned = _objects(labels)
    area = owned.sum(0)
    total = product("nk,nd->kd", owned, cell_centres(*labels.shape[:2]), jnp.float32)
    return Position(total / jnp.maximum(area, 1)[:, None], area > 0)


def within(here: Position, slots: Position, beta: Float[Array, ""] | float) -> Bool[Array, " S"]:
    """Equation 5, on the mean distance over the objects that both frames show."""
    shared = here.present & slots.present
    gaps = jnp.linalg.norm(here.xy - slots.xy, axis=-1) * shared
    return gaps.sum(-1) / jnp.maximum(shared.sum(-1), 1) < beta


def mean_iou(a: Float[Array, "h w L"], b: Float[Array, "h w L"]) -> Float[Array, ""]:
    """Equation 6, averaged over the objects in either prediction; 0 if there are none."""
    a, b = _objects(a), _objects(b)
    overlap, union = (a * b).sum(0), jnp.maximum(a, b).sum(0)
    return (overlap / jnp.maximum(union, 1)).sum() / jnp.maximum((union > 0).sum(), 1)


def _objects(labels: Float[Array, "h w L"]) -> Float[Array, "cells objects"]:
    return jax.nn.one_hot(labels.argmax(-1).ravel(), labels.shape[-1])[:, 1:]
