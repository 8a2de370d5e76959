"""Reads images between their pixels: a box at another size, or each pixel at its own offset."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from dmp_jax.common.numerics import unit


def _resample_axis(image: Array, axis: int, low: Array, high: Array, size: int) -> Array:
    step = (high - low) / size
    centres, reach = low + (jnp.arange(size) + 0.5) * step - 0.5, jnp.maximum(step, 1)
    first = jnp.floor(centres - reach) + 1
    shape = [size if a == axis else 1 for a in range(image.ndim)]

    def add_tap(tap: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        weight = jax.nn.relu(1 - abs(first + tap - centres) / reach).reshape(shape)
        pixels = jnp.take(image, (first + tap).astype(jnp.int32), axis, mode="clip")
        return sums[0] + weight * pixels, sums[1] + weight

    zeros = jnp.zeros((*image.shape[:axis], size, *image.shape[axis + 1 :])), jnp.zeros(shape)
    total, weight = jax.lax.fori_loop(0, jnp.ceil(2 * reach).astype(jnp.int32), add_tap, zeros)
    return total / weight


@jax.named_scope("resample")
def resample(
    image: Shaped[Array, "H W *C"], box: Float[Array, "2 2"], size: tuple[int, ...]
) -> Float[Array, "h w *C"]:
    """The part of `image` in `box`, at `size`, without aliasing. The border repeats outwards.

    `box` holds the top left and the bottom right corner as (x, y), where the image spans (0, 0) to
    (W, H). It is traced, so one compilation serves every place and zoom.
    """
    rows = _resample_axis(image, 0, box[0, 1], box[1, 1], size[0])
    return _resample_axis(rows, 1, box[0, 0], box[1, 0], size[1])


def warp(image: Float[Array, "h w C"], flow: Float[Array, "2 h w"]) -> Float[Array, "h w C"]:
    """Bilinear samples of `image` at each pixel plus its `flow`, which is (x, y) in pixels."""
    height, width, channels = image.shape
    x = jnp.clip(jnp.arange(width) + flow[0], 0, width - 1.001)
    y = jnp.clip(jnp.arange(height)[:, None] + flow[1], 0, height - 1.001)
    corner = y.astype(jnp.int32) * width + x.astype(jnp.int32)
    across, down = (x - jnp.floor(x))[..., None], (y - jnp.floor(y))[..., None]
    pixels = jnp.asarray(image).reshape(-1, channels)
    a, b, c, d = (pixels.at[corner + i].get(mode="clip") for i in (0, 1, width, width + 1))
    return (a + across * (b - a)) * (1 - down) + (c + across * (d - c)) * down


def unit_features(
    features: Float[Array, "h w C"], cells: Float[Array, "P 2"]
) -> Float[Array, "P C"]:
    """Bilinear features of length 1."""
    last = jnp.array(features.shape[1::-1]) - 1
    cells = jnp.clip(cells, 0, last)
    low, total = jnp.floor(cells).astype(jnp.int32), jnp.zeros(())
    for corner in jnp.indices((2, 2)).reshape(2, -1).T:
        x, y = jnp.minimum(low + corner, last).T
        total += (1 - abs(cells - low - corner)).prod(-1, keepdims=True) * features[y, x]
    return unit(total)


def shifted(x: Float[Array, "*B h w"], dy: int, dx: int) -> Float[Array, "*B h w"]:
    """Each pixel's neighbour at (dx, dy). The border repeats outwards."""
    widths = [(0, 0)] * (x.ndim - 2) + [(max(-d, 0), max(d, 0)) for d in (dy, dx)]
    top, left, (height, width) = max(dy, 0), max(dx, 0), x.shape[-2:]
    return jnp.pad(x, widths, mode="edge")[..., top : top + height, left : left + width]


def box_blur(x: Float[Array, "*B h w"], radius: int) -> Float[Array, "*B h w"]:
    """The mean over a square around each pixel. The border repeats outwards."""
    x = jnp.pad(x, [(0, 0)] * (x.ndim - 2) + [(radius, radius)] * 2, mode="edge")
    for axis in (-2, -1):
        x = jax.lax.optimization_barrier(x)  # Or whatever made x is computed again for each tap.
        size = x.shape[axis] - 2 * radius
        taps = [jax.lax.slice_in_dim(x, i, i + size, axis=axis) for i in range(2 * radius + 1)]
        x = sum(taps[1:], taps[0]) / len(taps)
    return x
