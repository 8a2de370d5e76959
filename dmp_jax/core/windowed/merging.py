"""Settles which object gets a pixel that several windows show."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt8

from dmp_jax.core.sampling import resample
from dmp_jax.core.windowed.placement import Window, whole

CERTAIN = 16.0  # The logit of what the user drew. The decoder's stay below it.


def moved(
    logits: Float[Array, "s s"], source: Window, target: Window, size: tuple[int, ...]
) -> Float[Array, "h w"]:
    """The logits of the window `source`, as `target` sees them. Outside it the object is absent."""
    box = (target - source[0]) / (source[1] - source[0])
    x, y = (
        abs(low + (high - low) * (jnp.arange(n) + 0.5) / n - 0.5) <= 0.5
        for (low, high), n in zip(box.T, size[::-1], strict=True)
    )
    return jnp.where(y[:, None] & x, resample(logits, box * len(logits), size), -CERTAIN)


@jax.jit
def margin(
    logits: Float[Array, "S S"],
    index: Int[Array, ""] | int,
    windows: Float[Array, "N 2 2"],
    everyone: Float[Array, "N s s"],
    yields: Bool[Array, " N"],
) -> Float[Array, "S S"]:
    """By how much object `index`, with these `logits`, beats the background and each other object.

    The background's probability is that of no object being there, as in STM's soft aggregation. Two
    touching objects that are each unsure of a pixel therefore leave no gap between them. An object
    that `yields` takes only what no other claims.
    """
    ours = windows[index]

    def meet(other: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        def add() -> tuple[Array, Array]:
            theirs = moved(everyone[other], windows[other], ours, logits.shape)
            return jnp.maximum(sums[0], theirs), sums[1] + jax.nn.log_sigmoid(-theirs)

        overlap = (windows[other, 0] < ours[1]).all() & (windows[other, 1] > ours[0]).all()
        return jax.lax.cond(overlap & (other != index) & ~yields[other], add, lambda: sums)

    alone = jnp.full_like(logits, -CERTAIN), jax.nn.log_sigmoid(-logits)
    rival, log_empty = jax.lax.fori_loop(0, len(windows), meet, alone)
    background = log_empty - jnp.log(-jnp.expm1(log_empty) + 1e-12)
    fair = jnp.minimum((logits - background) / 2, logits - rival)
    return jnp.where(yields[index], jnp.minimum(logits, -rival), fair)


def paste(
    margins: Float[Array, "N S S"], windows: Float[Array, "N 2 2"], size: tuple[int, ...]
) -> UInt8[Array, "H W"]:
    """The label, from 1 to N, of each pixel of a frame of `size`; 0 where no margin is positive."""

    def add(index: Array, so_far: tuple[Array, Array]) -> tuple[Array, Array]:
        ours = moved(margins[index], windows[index], whole(size), size)
        label = (index + 1).astype(jnp.uint8)
        return jnp.maximum(so_far[0], ours), jnp.where(ours > so_far[0], label, so_far[1])

    return jax.lax.fori_loop(0, len(margins), add, (jnp.zeros(size), jnp.zeros(size, jnp.uint8)))[1]
