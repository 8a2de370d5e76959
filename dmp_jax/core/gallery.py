"""Finds a lost object again, anywhere in the frame.

Each object keeps a few of its features from the frame in which it was given, and a few recent ones.
Beside each is its rival: the most alike feature outside the object. A cell is evidence of the
object if it resembles those features well, and better than it resembles any rival.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Shaped

from dmp_jax.core import motion
from dmp_jax.core.numerics import pack, product, unpack

_SAMPLES = 48
_MISSING = 0.35  # The share of its usual area below which an object is sought.
_WHOLE = 0.85  # And above which its recent features are renewed,
_RENEW_EVERY = 5  # once in this many frames.
_ALIKE = 0.65  # The least similarity of a cell of the object.
_SURE = 0.08  # The evidence, averaged over 3x3 cells, at which it is found,
_TOLL = 0.04  # and how much more is needed away from its forecast.
_SMALLEST = 4  # Cells. The features of a smaller object are mostly its surroundings.
_EXTENT = 3.0  # How many deviations around that place the find may cover.


class Gallery(NamedTuple):
    """The second-last leading axis is (given, recent). Keys are as `pack` stores them."""

    keys: Shaped[Array, "*K 2 samples C"]
    rivals: Shaped[Array, "*K 2 samples C"]


def allocate(objects: int, channels: int, dtype: DTypeLike) -> Gallery:
    """Room for objects that have not been given."""
    return Gallery(*(pack(jnp.zeros((objects, 2, _SAMPLES, channels)), dtype) for _ in range(2)))


def _similarity(keys: Shaped[Array, "*S C"], cells: Shaped[Array, "h w C"]) -> Float[Array, "S h w"]:
    keys = unpack(keys).reshape(-1, keys.shape[-1])
    return product("sc,hwc->shw", keys, unpack(cells), keys.dtype)


def _pooled(x: Float[Array, "h w"], side: int) -> Float[Array, "h w"]:
    """The mean over a square around each cell."""
    return jax.lax.reduce_window(x, 0.0, jax.lax.add, (side, side), (1, 1), "SAME") / side**2


@jax.named_scope("renew")
def renew(
    gallery: Gallery,
    cells: Shaped[Array, "h w C"],
    owned: Float[Array, "h w K"],
    usual_area: Float[Array, " K"],
    given: Bool[Array, " K"],
    time: Array,
) -> Gallery:
    """Samples the objects that are `given`, and now and then those that are in full view."""
    flat, turn = cells.reshape(-1, cells.shape[-1]), jnp.arange(len(given)) + time
    due = (owned.sum((0, 1)) > _WHOLE * usual_area) & (turn % _RENEW_EVERY == 0)

    def sample(k: Array, gallery: Gallery) -> Gallery:
        running = jnp.cumsum(owned[..., k].ravel() ** 4)  # The power favours the interior.
        marks = (jnp.arange(_SAMPLES) + 0.5) / _SAMPLES * running[-1]
        keys = flat[(running < marks[:, None]).sum(1)]
        outside = _pooled(owned[..., k], 5) == 0
        scores = jnp.where(outside, _similarity(keys, cells), -1).reshape(_SAMPLES, -1)
        fresh = Gallery(keys, jnp.where(outside.any(), flat[scores.argmax(1)], 0))
        slots = jnp.stack([given[k], True])[:, None, None]
        return jax.tree.map(lambda x, new: x.at[k].set(jnp.where(slots, new, x[k])), gallery, fresh)

    return _for_each(given | due, sample, gallery)


@jax.named_scope("search")
def search(
    gallery: Gallery,
    forecast: motion.Motion,
    cells: Shaped[Array, "h w C"],
    labels: Float[Array, "h w L"],
) -> Float[Array, "h w L"]:
    """Gives each object that is mostly missing from `labels` the background where it is found."""

    def seek(k: Array, labels: Array) -> Array:
        own = jax.tree.map(lambda x: x[k], forecast)
        alike, rival = (_similarity(x[k], cells).max(0) for x in gallery)
        evidence = alike - jnp.maximum(rival, _ALIKE)
        support = _pooled(jax.nn.relu(evidence), 3) - _TOLL * motion.surprise(own, cells.shape)
        place = jnp.stack(jnp.divmod(support.argmax(), cells.shape[1])[::-1])
        near = motion.deviations(place, own.shape, cells.shape) < _EXTENT
        won = labels[..., 0] * near * (support.max() > _SURE) * jnp.clip(evidence / 0.03, 0, 1)
        return labels.at[..., 0].add(-won).at[..., k + 1].add(won)

    area = jax.nn.one_hot(labels.argmax(-1), labels.shape[-1]).sum((0, 1))[1:]
    return _for_each((area < _MISSING * forecast.area) & (forecast.area > _SMALLEST), seek, labels)


def _for_each(chosen, update, value):
    """Folds `update` over the chosen objects, at no cost for the others."""
    order = jnp.argsort(~chosen)
    return jax.lax.fori_loop(0, chosen.sum(), lambda i, x: update(order[i], x), value)
