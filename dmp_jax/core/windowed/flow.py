"""Optic flow between two windows: the readout's matches, refined on colour from coarse to fine."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dmp_jax.common.numerics import block_mean
from dmp_jax.core.sampling import box_blur, shifted, warp
from dmp_jax.core.upsample import bilinear

_CHOICE = 0.003  # The temperature of the choice among neighbours' flows, in Lab error.
_SMOOTHNESS = 2e-3
_OUTLIER = 0.1  # The Lab error beyond which a pixel counts less.

Flow = Float[Array, "2 h w"]
Lab = Float[Array, "h w 3"]


def doubled(flow: Flow) -> Float[Array, "2 H W"]:
    """The same flow for an image of twice the size."""
    return 2 * jnp.stack([bilinear(axis[..., None], 2)[..., 0] for axis in flow])


def gradients(x: Float[Array, "*B h w"]) -> tuple[Float[Array, "*B h w"], Float[Array, "*B h w"]]:
    """Central differences across and down."""
    return (shifted(x, 0, 1) - shifted(x, 0, -1)) / 2, (shifted(x, 1, 0) - shifted(x, -1, 0)) / 2


def _propagate(now: Lab, before: Lab, flow: Flow, gap: int) -> Flow:
    """As in PatchMatch, a pixel takes a neighbour's flow if that fits better."""
    offsets = ((0, 0), (0, gap), (gap, 0), (0, -gap), (-gap, 0))
    candidates = jnp.stack([shifted(flow, *offset) for offset in offsets])
    errors = jax.vmap(lambda flow: abs(warp(before, flow) - now).sum(-1))(candidates)
    return (jax.nn.softmax(-box_blur(errors, 1) / _CHOICE, 0)[:, None] * candidates).sum(0)


def _lucas_kanade(now: Lab, before: Lab, flow: Flow) -> Flow:
    """One robust step over 3x3 pixels, drawn towards their mean flow."""
    gx, gy = gradients(now.transpose(2, 0, 1))
    error = (now - warp(before, flow)).transpose(2, 0, 1)
    weight = jax.lax.rsqrt(1 + (error * error).sum(0) / _OUTLIER**2)
    target = error + gx * flow[0] + gy * flow[1]
    terms = jnp.stack([x.sum(0) for x in (gx * gx, gx * gy, gy * gy, gx * target, gy * target)])
    xx, xy, yy, bx, by, u, v = box_blur(jnp.concatenate([weight * terms, flow]), 1)
    xx, yy, bx, by = xx + _SMOOTHNESS, yy + _SMOOTHNESS, bx + _SMOOTHNESS * u, by + _SMOOTHNESS * v
    return jnp.stack([yy * bx - xy * by, xx * by - xy * bx]) / (xx * yy - xy * xy)


@jax.named_scope("flow")
def refine(now: Lab, before: Lab, coarse: Float[Array, "2 n n"]) -> Flow:
    """Where each pixel of `now` was in `before`, from a guess on a grid four times as coarse."""
    flow, half = coarse, (block_mean(now, 2), block_mean(before, 2))
    for pair, gap in ((half, 2), ((now, before), 3)):
        (a, b), flow = jax.lax.optimization_barrier((pair, doubled(flow)))
        flow = _lucas_kanade(a, b, jax.lax.optimization_barrier(_propagate(a, b, flow, gap)))
    return flow
