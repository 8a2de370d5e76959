"""Equations 1 and 2: windowed affinity and readout over several reference frames.

The references are walked in small tiles of keys, and each tile meets only the queries whose window
reaches it. Features have length 1, so a fixed shift keeps the exponentials within float32's range,
and no running maximum is needed. Partial results therefore just add up, across tiles and banks.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Shaped

from dmp_jax.common.numerics import product, stored, unpack

TILE = (4, 4)
_ONE_TILE = 32  # Along an axis of so few cells, as in training, tiles cost more than they skip.
_MAX_LOGIT = 60  # Leaves room to add up 10^12 affinities in float32.
_OUT = -1e4  # A logit whose exponential is 0.
_ACCELERATOR_BYTES = 2**28  # What the tiles that an accelerator takes at once may hold.


class References(NamedTuple):
    """Frames to read from. `weight` scales each cell's affinity; 0 masks it out.

    `toll` is taken from a logit for each cell that lies between the query and the key.
    """

    keys: Shaped[Array, "S h w C"]
    values: Float[Array, "S h w V"]
    weight: Float[Array, "S #h #w"]
    toll: Float[Array, " S"] | None = None


class Groups(NamedTuple):
    """Ids for the query's cells and for the keys, and each key's weight within its group."""

    query: Int[Array, "h w"]
    keys: Int[Array, "S h w"]
    weight: Float[Array, "S h w"]


class Hues(NamedTuple):
    """The scaled chroma of the query's cells and of the keys. A logit loses their distance."""

    query: Float[Array, "h w K"]
    keys: Float[Array, "S h w K"]


class Votes(NamedTuple):
    """The numerator of equation 2, and the denominator of equation 1.

    `grouped` has the same from the matches within `Groups` alone.
    """

    values: Float[Array, "h w V"]
    mass: Float[Array, "h w 1"]
    grouped: "Votes | None" = None

    def merge(self, other: "Votes") -> "Votes":
        """The votes of one softmax over both sets of references."""
        return Votes(self.values + other.values, self.mass + other.mass)

    @property
    def found(self) -> Bool[Array, "h w 1"]:
        """Whether the query had any candidate."""
        return self.mass > 1e-36  # Its reciprocal must be finite.

    def mean(self) -> Float[Array, "h w V"]:
        """Equation 2; zero for a query with no candidate."""
        # The quotient's derivative squares the divisor, so bring that near 1 first.
        scale = jax.lax.stop_gradient(1 / jnp.where(self.found, self.mass, 1))
        return self.values * scale / jnp.where(self.found, self.mass * scale, 1)


def _shift(temperature: float) -> float:
    return max(0, 1 / temperature - _MAX_LOGIT)


class _Axis(NamedTuple):
    """For each tile along one axis: where its keys and queries lie, and which pairs count."""

    keys: Int[np.ndarray, "tiles tile"]
    queries: Int[np.ndarray, "tiles halo"]
    near: Bool[np.ndarray, "tiles tile halo"]


def _tile_axis(size: int, tile: int, radius: int) -> _Axis:
    """Tiles and halos slide inwards at the border, so nothing is padded."""
    tile = size if size <= _ONE_TILE else tile
    starts = np.arange(0, size, tile)[:, None]
    tile, halo = min(tile, size), min(tile + 2 * radius, size)
    keys = np.minimum(starts, size - tile) + np.arange(tile)
    queries = np.clip(starts - radius, 0, size - halo) + np.arange(halo)
    uncounted = (keys >= starts)[:, :, None]
    return _Axis(keys, queries, uncounted & (abs(keys[:, :, None] - queries[:, None]) <= radius))


def _pairs(
    rows: Float[Array, "tile halo"], columns: Float[Array, "tile halo"]
) -> Float[Array, "tile tile halo halo"]:
    """For each key and query, the sum of what their rows and their columns give."""
    return rows[:, None, :, None] + columns[None, :, None, :]


@jax.named_scope("readout")
def readout(
    query: Float[Array, "h w C"],
    references: References,
    radius: int,
    temperature: float,
    groups: Groups | None = None,
    rivalry: float = 0.0,
    hues: Hues | None = None,
) -> Votes:
    """Equations 1 and 2, with one softmax over the windows of all references.

    Args:
        query: Features of length 1. They are multiplied in the type of the keys.
        references: Keys of length 1, as `pack` stores them, and the values to copy.
        radius: Half the side of the square window, in cells.
        temperature: Divides the similarities. At least `config.MIN_TEMPERATURE`.
        groups: If given, the same affinities also vote between equal ids only.
        rivalry: A key's affinities are divided by their sum over the queries, to this power. A key
            whose own match is elsewhere then has less say.
        hues: If given, matches of unlike colour count for less.
    """
    height, width, _ = query.shape
    keys, values, weight, toll = references
    dtype = unpack(keys).dtype
    query = query.astype(dtype).view(keys.dtype)
    values = jnp.concatenate([values, jnp.ones_like(values[..., :1])], -1) * weight[..., None]
    channels = values.shape[-1] * (1 if groups is None else 2)
    rows, columns = _tile_axis(height, TILE[0], radius), _tile_axis(width, TILE[1], radius)
    down, across = np.indices((len(rows.keys), len(columns.keys))).reshape(2, -1)
    tiles = _Axis(*(a[down] for a in rows)), _Axis(*(a[across] for a in columns))

    def cut(x: Array, ys: np.ndarray, xs: np.ndarray) -> Array:
        """The cells ys x xs of [S, h, w, channels], as [S * cells, channels]."""
        size = (len(x), len(ys), len(xs), x.shape[-1])
        return jax.lax.dynamic_slice(x, (0, ys[0], xs[0], 0), size).reshape(-1, x.shape[-1])

    def vote(tile: tuple[_Axis, _Axis]) -> Float[Array, "V queries"]:
        y, x = tile
        k, q = cut(keys, y.keys, x.keys), cut(query[None], y.queries, x.queries)
        scores = product("kc,qc->kq", unpack(k), unpack(q), dtype)
        shifts = _pairs(jnp.where(y.near, -_shift(temperature), _OUT), jnp.where(x.near, 0, _OUT))
        shifts = stored(shifts).reshape(-1, len(q))
        logits = scores.reshape(-1, *shifts.shape) * (1 / temperature) + shifts
        if toll is not None:
            squares = ((a.keys[:, None] - a.queries).astype(jnp.float32) ** 2 for a in tile)
            logits -= toll[:, None, None] * stored(jnp.sqrt(_pairs(*squares))).reshape(shifts.shape)
        if hues is not None:
            own = stored(cut(hues.query[None], y.queries, x.queries).T)
            other = stored(cut(hues.keys, y.keys, x.keys).T).reshape(len(own), *logits.shape[:2], 1)
            logits -= jnp.sqrt(sum((a - b) ** 2 for a, b in zip(own, other, strict=True)))
        affinity = stored(jnp.exp(logits)).reshape(scores.shape)
        ballots = cut(values, y.keys, x.keys)
        if rivalry:
            ballots *= (affinity.sum(1, keepdims=True) + 1e-20) ** -rivalry
        polls = [(ballots, affinity)]
        if groups is not None:
            ours = cut(groups.query[None, ..., None], y.queries, x.queries)
            theirs, share = (cut(a[..., None], y.keys, x.keys) for a in groups[1:])
            polls.append((ballots * share, jnp.where(theirs == ours.T, affinity, 0)))
        return jnp.concatenate([product("kv,kq->vq", *poll, jnp.float32) for poll in polls])

    def in_batches(tiles: tuple[_Axis, _Axis], size: int) -> Float[Array, "cells V"]:
        """Adds up the tiles' votes. The last batch is filled with tiles that count for nothing."""

        def add(total: Array, batch: tuple[_Axis, _Axis]) -> tuple[Array, None]:
            cells = batch[0].queries[:, :, None] * width + batch[1].queries[:, None, :]
            # Without the barrier, XLA folds the transpose into a product that is slow on CPU.
            parts = jax.lax.optimization_barrier(jax.vmap(vote)(batch))
            parts = parts.swapaxes(1, 2).reshape(cells.size, -1)
            return total.at[cells.ravel()].add(parts), None

        def batched(x: Array) -> Array:
            x = jnp.pad(x, [(0, -len(x) % size)] + [(0, 0)] * (x.ndim - 1))
            return x.reshape(-1, size, *x.shape[1:])

        nothing = jnp.zeros((height * width, channels))
        return jax.lax.scan(add, nothing, jax.tree.map(batched, tiles))[0]

    # A CPU wants few tiles at a time, in its cache. An accelerator wants as many as fit.
    halo, tile = (rows[i].shape[1] * columns[i].shape[1] for i in (1, 0))
    tile_bytes = 4 * halo * (query.shape[-1] + 2 * tile * len(keys) + 2 * channels)
    batches = -(-len(down) * tile_bytes // _ACCELERATOR_BYTES)
    total = jax.lax.platform_dependent(
        tiles,
        cpu=partial(in_batches, size=min(2, len(down))),
        default=partial(in_batches, size=-(-len(down) // batches)),
    )
    polls = jnp.unstack(total.reshape(height, width, -1, values.shape[-1]), axis=2)
    everywhere, *grouped = (Votes(x[..., :-1], x[..., -1:]) for x in polls)
    return everywhere._replace(grouped=grouped[0] if grouped else None)
