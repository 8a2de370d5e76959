"""Equations 8 to 10: regions of the target frame form clusters, which reference regions join."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from dmp_jax.common.numerics import block_mean, cell_centres, product, unit

UNASSIGNED = -1
SEEDS = 8  # Among five similarities or fewer, none can exceed the mean by two deviations.


class Regions(NamedTuple):
    """Mean features and positions, of a frame's grids or of its clusters."""

    features: Float[Array, "*G C"]
    xy: Float[Array, "*G 2"]


class Clusters(NamedTuple):
    """A table of fixed size; `active` marks the rows in use."""

    centres: Regions
    active: Bool[Array, " M"]


def split(features: Float[Array, "h w C"], size: int) -> Regions:
    """Equation 8: `size` x `size` grids in row order, each pooled and normalised."""
    pooled = unit(block_mean(features, size))
    return Regions(pooled.reshape(-1, pooled.shape[-1]), cell_centres(*pooled.shape[:2]))


def spread(per_region: Array, size: int, height: int, width: int) -> Array:
    """Gives each cell the value of its region; the inverse of `split`."""
    return per_region[
        np.arange(height)[:, None] // size * -(-width // size) + np.arange(width) // size
    ]


def similarity(regions: Regions, centres: Regions, balance: float) -> Float[Array, "*G M"]:
    """Equation 10; `balance` is its lambda."""
    f, m = regions.features, centres.features
    squared = (f * f).sum(-1, keepdims=True) + (m * m).sum(-1)
    squared -= 2 * product("...c,mc->...m", f, m, jnp.float32)
    apart = jnp.linalg.norm(regions.xy[..., None, :] - centres.xy, axis=-1)
    return 1 / (1 + balance * jnp.sqrt(jnp.maximum(squared, 0)) + (1 - balance) * apart)


def _best(scores: Float[Array, "*G M"], active: Bool[Array, " M"]) -> tuple[Array, Array]:
    """The most similar cluster, and whether it exceeds the mean by two standard deviations."""
    bar = scores.mean(-1, where=active) + 2 * scores.std(-1, where=active)
    scores = jnp.where(active, scores, 0)
    return scores.argmax(-1), scores.max(-1) > bar


@jax.named_scope("cluster")
def cluster(regions: Regions, capacity: int, balance: float) -> tuple[Clusters, Int[Array, " G"]]:
    """Step 1: each region in turn joins a cluster that stands out, or starts a new one.

    A few evenly spread regions seed the table. Once it is full, a region joins the most similar
    cluster. Returns the clusters, with centres by equation 9, and each region's cluster.
    """
    count = len(regions.xy)
    seeds = np.linspace(0, count - 1, min(SEEDS, count, capacity)).round().astype(int)
    seeded = jnp.full(count, UNASSIGNED).at[seeds].set(jnp.arange(len(seeds)))

    def gather(ids: Array, regions: Regions) -> tuple[Regions, Array]:
        members = jax.nn.one_hot(ids, capacity)
        sizes = members.sum(0)
        shares = members / jnp.maximum(sizes, 1)
        return Regions(*(product("gm,gc->mc", shares, x, jnp.float32) for x in regions)), sizes

    def place(table: tuple[Regions, Array], item: tuple[Regions, Array]) -> tuple[tuple, Array]:
        (centres, sizes), (region, seed) = table, item
        best, stands_out = _best(similarity(region, centres, balance), sizes > 0)
        used = (sizes > 0).sum()
        row = jnp.where(seed >= 0, seed, jnp.where(stands_out | (used == capacity), best, used))
        sizes = sizes.at[row].add(seed < 0)
        rate = (seed < 0) / sizes[row]
        centres = jax.tree.map(lambda m, x: m.at[row].add(rate * (x - m[row])), centres, region)
        return (centres, sizes), row

    fixed = jax.lax.stop_gradient(regions)
    _, ids = jax.lax.scan(place, gather(seeded, fixed), (fixed, seeded))
    centres, sizes = gather(ids, regions)
    return Clusters(centres, sizes > 0), ids


def assign(
    regions: Regions, clusters: Clusters, balance: float
) -> tuple[Int[Array, " G"], Float[Array, " G"]]:
    """Step 2: each reference region's cluster, or `UNASSIGNED` if none stands out.

    Also returns the weight of section 3.2.3: the mean similarity of that cluster's members.
    """
    scores = jax.lax.stop_gradient(similarity(regions, clusters.centres, balance))
    best, stands_out = _best(scores, clusters.active)
    ids = jnp.where(stands_out, best, UNASSIGNED)
    members = jax.nn.one_hot(ids, len(clusters.active))
    weights = (members * scores).sum(0) / jnp.maximum(members.sum(0), 1)
    return ids, jnp.where(stands_out, weights[best], 0)
