"""Finds a lost object again, anywhere in the frame.

Each object keeps a few of its features from the frame in which it was given, and a few recent ones.
Beside each is its rival: the most alike feature outside the object. A cell is evidence of the
object if it resembles those features well, and better than it resembles any rival.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Shaped

from dmp_jax.common.numerics import pack, product, unpack
from dmp_jax.core.paper import motion

T = TypeVar("T")

_SAMPLES = 48
_MISSING = 0.35  # The share of its usual area below which an object is sought.
_WHOLE = 0.85  # And above which its recent features are renewed,
_RENEW_EVERY = 5  # once in this many frames.
_ALIKE = 0.65  # The least similarity of a cell of a found object,
_STRIKING = 0.75  # and of the cells that find it.
_SURE = 0.04  # How far 3x3 cells must exceed that on average; twice as far away from the forecast.
_VAGUE = 30  # Cells of doubt at which no place is near the forecast any more.
_SMALLEST = 4  # Cells. The features of a smaller object are mostly its surroundings.
_TWIN = 0.83, 0.88  # The mean similarity of rivals at which they begin to be, and are, a twin.
_EXTENT = 3.0  # How many deviations around that place the find may cover.


class Gallery(NamedTuple):
    """The second-last leading axis is (given, recent). Keys are as `pack` stores them."""

    keys: Shaped[Array, "*K 2 samples C"]
    rivals: Shaped[Array, "*K 2 samples C"]


def allocate(objects: int, channels: int, dtype: DTypeLike) -> Gallery:
    """Room for objects that have not been given."""
    return Gallery(*(pack(jnp.zeros((objects, 2, _SAMPLES, channels)), dtype) for _ in range(2)))


def twinned(gallery: Gallery) -> Float[Array, " K"]:
    """From 0 to 1: whether each object has a look-alike, marked or not."""
    keys, rivals = (unpack(x).astype(jnp.float32) for x in gallery)
    low, high = _TWIN
    return jnp.clip(((keys * rivals).sum(-1).mean(-1).max(-1) - low) / (high - low), 0, 1)


def _similarity(
    keys: Shaped[Array, "*S C"], cells: Shaped[Array, "h w C"]
) -> Float[Array, "S h w"]:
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
        vague = jnp.minimum(own.doubt[0, 0] / _VAGUE**2, 1)
        support = _pooled(jax.nn.relu(alike - jnp.maximum(rival, _STRIKING)), 3)
        support -= _SURE * (1 + jnp.maximum(motion.surprise(own, cells.shape), vague))
        place = jnp.stack(jnp.divmod(support.argmax(), cells.shape[1])[::-1])
        near = motion.deviations(place, own.shape, cells.shape) < _EXTENT
        evidence = jnp.clip((alike - jnp.maximum(rival, _ALIKE)) / 0.03, 0, 1)
        won = labels[..., 0] * near * (support.max() > 0) * evidence
        return labels.at[..., 0].add(-won).at[..., k + 1].add(won)

    area = jax.nn.one_hot(labels.argmax(-1), labels.shape[-1]).sum((0, 1))[1:]
    return _for_each((area < _MISSING * forecast.area) & (forecast.area > _SMALLEST), seek, labels)


def _for_each(chosen: Bool[Array, " K"], update: Callable[[Array, T], T], value: T) -> T:
    """Folds `update` over the chosen objects, at no cost for the others."""
    order = jnp.argsort(~chosen)
    return jax.lax.fori_loop(0, chosen.sum(), lambda i, x: update(order[i], x), value)
