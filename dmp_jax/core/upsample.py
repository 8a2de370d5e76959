"""From cells to pixels, plainly or along the frame's colour edges."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from dmp_jax.common.numerics import block_mean, product


def bilinear(cells: Float[Array, "h w C"], factor: int) -> Float[Array, "H W C"]:
    """Enlarges by a whole factor, with each cell at the centre of its block."""
    offset = ((np.arange(factor, dtype=np.float32) + 0.5) / factor - 0.5)[:, None, None]

    def stretch(x: Array) -> Array:
        """Along the second of four axes."""
        p = jnp.pad(x, ((0, 0), (1, 1), (0, 0), (0, 0)), mode="edge")[:, :, None]
        y = p[:, :-2] * np.maximum(-offset, 0) + p[:, 2:] * np.maximum(offset, 0)
        return (y + p[:, 1:-1] * (1 - abs(offset))).reshape(len(x), -1, *x.shape[2:])

    return stretch(stretch(cells[None])[0][:, :, None])[:, :, 0]


def _neighbours(cells: Float[Array, "h w C"], radius: int) -> Float[Array, "h w taps C"]:
    height, width, _ = cells.shape
    dy, dx = np.indices((2 * radius + 1,) * 2).reshape(2, -1) - radius
    rows = np.clip(np.arange(height)[:, None, None] + dy, 0, height - 1)
    columns = np.clip(np.arange(width)[:, None] + dx, 0, width - 1)
    return cells[rows, columns]


@jax.named_scope("bilateral")
def bilateral(
    values: Float[Array, "h w L"],
    lab: Float[Array, "H W 3"],
    radius: int,
    space_sigma: float,
    colour_sigma: float,
) -> Float[Array, "H W L"]:
    """Joint bilateral upsampling: a pixel averages the nearby cells that share its colour.

    `radius` and `space_sigma` are in cells, and `colour_sigma` is in the units of `lab`.
    """
    height, width, _ = values.shape
    stride = len(lab) // height
    offsets = (np.indices((stride, stride)).reshape(2, 1, -1) + 0.5) / stride - 0.5
    taps = np.indices((2 * radius + 1,) * 2).reshape(2, -1, 1) - radius
    nearness = (-((offsets - taps) ** 2).sum(0) / (2 * space_sigma**2)).astype(np.float32)

    pixels = lab.reshape(height, stride, width, stride, 3).transpose(4, 0, 2, 1, 3)
    pixels = pixels.reshape(3, height, width, 1, -1)
    cells = _neighbours(block_mean(lab, stride), radius)
    pixels, cells = jax.lax.optimization_barrier((pixels, cells))
    gap = sum((pixels[c] - cells[..., c, None]) ** 2 for c in range(3))
    # The cap leaves plain smoothing for a pixel whose colour no cell has.
    weights = jnp.exp(nearness - jnp.minimum(gap / (2 * colour_sigma**2), 8.0))
    values = _neighbours(jnp.concatenate([values, jnp.ones_like(values[..., :1])], -1), radius)
    sums = product("hwtl,hwtp->hwlp", values, weights, jnp.float32)
    out = (sums[:, :, :-1] / sums[:, :, -1:]).reshape(height, width, -1, stride, stride)
    return out.transpose(0, 3, 1, 4, 2).reshape(height * stride, width * stride, -1)


def along_edges(
    labels: Float[Array, "h w L"], lab: Float[Array, "H W 3"]
) -> tuple[UInt8[Array, "H W"], Float[Array, "H/2 W/2 L"]]:
    """Each pixel's likeliest label, with outlines snapped to colour edges, and their chances."""
    # Snapping at half resolution costs a quarter, and the last doubling smooths the outline.
    snapped = bilateral(labels, block_mean(lab, 2), 2, 1.0, 0.1)
    return bilinear(snapped, 2).argmax(-1).astype(jnp.uint8), snapped
