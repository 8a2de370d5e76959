"""Tells the object from its surroundings by how often each shows a colour, or a motion."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

BINS = 16  # Along each axis.
_PRIOR = 0.05  # Pixels of each kind that every bin starts with.


def bins(values: list[Float[Array, "h w"]]) -> Int[Array, "h w"]:
    """The bin of each pixel, from a few values that lie between -1 and 1."""
    index = jnp.zeros((), jnp.int32)
    for x in values:
        index = index * BINS + jnp.clip((x + 1) * (BINS / 2), 0, BINS - 1).astype(jnp.int32)
    return index


def colour_bins(lab: Float[Array, "h w 3"]) -> Int[Array, "h w"]:
    """Bins that are finest near grey, where most colours lie."""
    return bins([lab[..., 0], jnp.tanh(1.5 * lab[..., 1]), jnp.tanh(1.5 * lab[..., 2])])


def posterior(
    index: Int[Array, "h w"], mask: Float[Array, "h w"], axes: int
) -> Float[Array, " bins"]:
    """For each bin, from -1 if only the surroundings fall near it to 1 if only the object does."""
    weights = jnp.stack([mask.ravel(), 1 - mask.ravel()], -1)
    counts = jnp.zeros((BINS**axes, 2)).at[index.ravel()].add(weights)
    blur = 0.6 * jnp.eye(BINS) + 0.2 * (jnp.eye(BINS, k=1) + jnp.eye(BINS, k=-1))
    for axis in range(axes):
        counts = jnp.einsum("ij,ajb->aib", blur, counts.reshape(BINS**axis, BINS, -1))
    inside, outside = counts.reshape(-1, 2).T
    return (inside - outside) / (inside + outside + 2 * _PRIOR)
