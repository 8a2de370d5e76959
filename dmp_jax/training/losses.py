"""The two label-free losses, each for one clip whose last frame is the target."""

import dataclasses

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from dmp_jax.common.config import MatchingConfig
from dmp_jax.common.numerics import block_mean, product, unit
from dmp_jax.core import upsample
from dmp_jax.core.affinity import References
from dmp_jax.core.paper import prediction

_CHROMA_SCALE = 8.0  # The Huber loss turns linear at an error of about 6 Lab units.
_DISTIL_TEMPERATURE = 0.1


def reconstruct_chroma(
    config: MatchingConfig, features: Float[Array, "T h w C"], chroma: Float[Array, "T H W 1"]
) -> Float[Array, "H W 1"]:
    """The target's chroma, copied from the references by the core that tracks.

    Of several references, the earliest is the long-term one. A single one plays both parts if
    backward prediction needs it to.
    """
    config = dataclasses.replace(config, chroma_toll=0.0)  # The toll would give the answer away.
    stride = chroma.shape[1] // features.shape[1]
    cells = jax.vmap(lambda x: block_mean(x, stride))(chroma)

    def references(frames: slice) -> References:
        return References(features[frames], cells[frames], jnp.ones((len(cells[frames]), 1, 1)))

    several = len(features) > 2
    short = references(slice(int(several), -1))
    long = references(slice(0, 1)) if several or config.backward_prediction else None
    copied = prediction.reconstruct(config, features[-1], cells[-1], short, long).values
    # This enlarges by matrix products, whose gradient is quick.
    return jax.image.resize(copied, chroma.shape[1:], "bilinear")


def chroma_loss(copied: Float[Array, "H W 1"], truth: Float[Array, "H W 1"]) -> Float[Array, ""]:
    """The Huber loss of section 4.1."""
    return jnp.mean(optax.huber_loss(_CHROMA_SCALE * copied, _CHROMA_SCALE * truth))


def distillation_loss(
    student: Float[Array, "T h w C"],
    tokens: Float[Array, "T th tw D"],
    lab: Float[Array, "T H W 3"],
    dtype: str,
) -> Float[Array, ""]:
    """How far the student's matches between the first and last frame are from the teacher's.

    It is the KL divergence of each cell's softmax over the other frame, both ways. The student
    need not copy the teacher's features, only what they tell apart.
    """
    stride = lab.shape[1] // student.shape[1]
    tokens -= tokens.mean((0, 1, 2))

    def teacher(t: int) -> Array:
        return unit(upsample.bilateral(tokens[t], block_mean(lab[t], stride), 1, 0.6, 0.3))

    def logits(a: Array, b: Array) -> Array:
        a, b = (x.reshape(-1, x.shape[-1]) for x in (a, b))
        return product("ic,jc->ij", a, b, dtype) / _DISTIL_TEMPERATURE

    ours, theirs = logits(student[0], student[-1]), logits(teacher(0), teacher(-1))
    # Logits lie within +-10, so both softmaxes can share one exponential, with no shift.
    mass, target = jnp.exp(ours), jnp.exp(theirs)
    surplus = target * (theirs - ours)
    divergences = [
        surplus.sum(axis) / target.sum(axis) + jnp.log(mass.sum(axis) / target.sum(axis))
        for axis in (0, 1)
    ]
    return jnp.mean(jnp.stack(divergences))
