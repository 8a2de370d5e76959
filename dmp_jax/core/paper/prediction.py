"""Section 3.2, the Bidirectional Target Prediction Network, beside the plain branch."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dmp_jax.common.config import MatchingConfig
from dmp_jax.common.numerics import pack, product, unit, unpack
from dmp_jax.core.affinity import Groups, Hues, References, Votes, readout
from dmp_jax.core.paper import clustering


class Reconstruction(NamedTuple):
    """The target's values: from all references, and from the short-term ones alone."""

    values: Float[Array, "h w V"]
    short_term: Float[Array, "h w V"]


def cluster_labels(clusters: clustering.Clusters, zeta: float) -> Float[Array, "M C"]:
    """Equation 11: each cluster's centre, pushed by `zeta` away from the mean of the others."""
    centres = clusters.centres.features * clusters.active[:, None]
    others = (centres.sum(0) - centres) / jnp.maximum(clusters.active.sum() - 1, 1)
    return centres - zeta * others


def enhance(
    features: Float[Array, "*S h w C"], ids: Int[Array, "*S h w"], labels: Float[Array, "M C"]
) -> Float[Array, "*S h w C"]:
    """Equation 12: adds each cell's cluster label, if it has one, and restores length 1."""
    added = product("...m,mc->...c", jax.nn.one_hot(ids, len(labels)), labels, jnp.float32)
    return unit(features + added)


def fuse(
    plain: Float[Array, "h w V"], predicted: Float[Array, "h w V"], colour: Float[Array, "h w K"]
) -> Float[Array, "h w V"]:
    """Equation 13, on outputs. A branch weighs 1 minus its own error on the first K channels."""
    a, b = (
        jax.lax.stop_gradient(
            jnp.clip(1 - jnp.abs(x[..., : colour.shape[-1]] - colour).mean(), 1e-3)
        )
        for x in (plain, predicted)
    )
    return (a * plain + b * predicted) / (a + b)


def read(
    config: MatchingConfig,
    query: Float[Array, "h w C"],
    colour: Float[Array, "h w K"],
    references: References,
    groups: Groups | None = None,
) -> Votes:
    """`readout`, with the settings of `config`. The first K value channels are chroma."""
    chroma = jax.lax.stop_gradient((colour, references.values[..., : colour.shape[-1]]))
    hues = Hues(*(config.chroma_toll * x for x in chroma)) if config.chroma_toll else None
    window = config.radius, config.temperature
    return readout(query, references, *window, groups, config.rivalry, hues)


def reconstruct(
    config: MatchingConfig,
    query: Float[Array, "h w C"],
    colour: Float[Array, "h w K"],
    short: References,
    long: References | None,
) -> Reconstruction:
    """Copies the references' values to the target frame.

    Args:
        config: The window, the temperature, and the parts that are switched on.
        query: The target's features.
        colour: The target's chroma. The first K value channels are the references' chroma.
        short: References for forward prediction, which matches enhanced features.
        long: References for backward prediction, which matches within clusters only.
    """

    def both(short: Votes, long: Votes | None) -> Votes:
        return short if long is None else short.merge(long)

    size, grid = config.region_size, query.shape[:2]
    clusters, ids = clustering.cluster(
        clustering.split(query, size), config.clusters, config.balance
    )
    ids = clustering.spread(ids, size, *grid)

    @jax.vmap
    def join(keys: Array) -> tuple[Array, ...]:
        joined = clustering.assign(clustering.split(unpack(keys), size), clusters, config.balance)
        return tuple(clustering.spread(x, size, *grid) for x in joined)

    near, far = read(config, query, colour, short), None
    if long is not None:
        groups = Groups(ids, *join(long.keys)) if config.backward_prediction else None
        far = read(config, query, colour, long, groups)
    plain = Reconstruction(both(near, far).mean(), near.mean())
    if not (config.forward_prediction or config.backward_prediction):
        return plain  # The compiler then drops the clustering.

    if config.forward_prediction:
        labels = config.alpha * cluster_labels(clusters, config.zeta)
        keys = unpack(short.keys)
        keys = pack(enhance(keys, join(short.keys)[0], labels), keys.dtype)
        near = read(config, enhance(query, ids, labels), colour, short._replace(keys=keys))
    votes = both(near, far and (far.grouped or far))
    predicted = jnp.where(votes.found, votes.mean(), plain.values)
    return plain._replace(
        values=fuse(plain.values, predicted, colour) if config.fusion else predicted
    )
