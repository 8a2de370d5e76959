"""3x3 convolution by Winograd's F(4x4, 3x3), the fast path on CPU.

It takes a quarter of the multiplications. Its transforms are matrix products too, since XLA's CPU
backend runs those far faster than the same sums written out. They magnify rounding errors, so the
convolution is in float32. Its gradients may be in bfloat16: they are then off by under 2%, which is
far less than they differ between batches.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dmp_jax.common.numerics import pack, product, stored, unpack

_TILE = 4
# Each acts on one axis of a tile. They interpolate at 0, 1, -1, 1/2, -2 and infinity. Rounding
# errors grow little there, and bfloat16 holds the input's and the output's matrix exactly.
_INPUT = np.array([[2, -3, -4, 3, 2, 0], [0, -2, 1, 5, 2, 0], [0, 2, -5, 1, 2, 0],
                   [0, -4, -2, 4, 2, 0], [0, 1, -2, -1, 2, 0], [0, 2, -3, -4, 3, 2]])  # fmt: skip
_KERNEL = np.array([[15, 0, 0], [5, 5, 5], [-5, 5, -5], [-16, -8, -4], [1, -2, 4], [0, 0, 15]]) / 30
_OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 1 / 2, -2, 0], [0, 1, 1, 1 / 4, 4, 0],
                    [0, 1, -1, 1 / 8, -8, 1]])  # fmt: skip


def _transform(
    matrix: Float[np.ndarray, "m n"], x: Float[Array, "*nn C"]
) -> Float[Array, "mm N C"]:
    """Applies `matrix` to both axes of the tiles, which lead, in their type."""
    both = jnp.asarray(np.kron(matrix, matrix))
    y = product("mn,nk->mk", both, x.reshape(both.shape[1], -1), x.dtype)
    return y.reshape(len(both), -1, x.shape[-1])


def _tiles(x: Float[Array, "B H W C"], border: int, dtype: str) -> Float[Array, "pixels*tiles C"]:
    """The first pixel of every tile, then the second, and so on, with zeros outside the image."""
    batch, height, width, channels = x.shape
    side = _TILE + 2 * border
    i, j, image, y, z = np.indices((side, side, batch, -(-height // _TILE), -(-width // _TILE)))
    row, column = (_TILE * y + i - border).ravel(), (_TILE * z + j - border).ravel()
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    pixels = ((image.ravel() * height + row) * width + column) * inside
    # Whatever XLA fuses with a gather is not vectorised.
    rows = stored(pack(x.reshape(-1, channels), dtype)).at[pixels].get(mode="promise_in_bounds")
    return stored(unpack(rows * inside[:, None].astype(rows.dtype)))


def _filter(
    tiles: Float[Array, "36 tiles I"], kernel: Float[Array, "3 3 I O"], shape: tuple[int, ...]
) -> Float[Array, "B H W O"]:
    batch, height, width, _ = shape
    y = product("nti,nio->nto", tiles, _transform(_KERNEL, kernel), tiles.dtype)
    y = _transform(_OUTPUT, y).reshape(_TILE, _TILE, batch, -(-height // _TILE), -1, y.shape[-1])
    y = y.transpose(2, 3, 0, 4, 1, 5)
    return y.reshape(batch, _TILE * y.shape[1], -1, y.shape[-1])[:, :height, :width]


@partial(jax.custom_vjp, nondiff_argnums=(2,))
@partial(jax.jit, static_argnums=2)
def convolve(
    x: Float[Array, "B H W I"], kernel: Float[Array, "3 3 I O"], dtype: str
) -> Float[Array, "B H W O"]:
    """A zero-padded convolution at stride 1, whose gradients are multiplied in `dtype`."""
    return _filter(_transform(_INPUT, _tiles(x, 1, "float32")), kernel, x.shape)


@partial(jax.jit, static_argnums=0)
def _gradients(
    dtype: str, inputs: tuple[Array, Array], dy: Float[Array, "B H W O"]
) -> tuple[Array, Array]:
    """Both are convolutions of `dy`, and share its transform. Autodiff would scatter."""
    x, kernel = inputs
    tiles = _transform(_INPUT, _tiles(dy, 1, dtype)).astype(dtype)
    # A CPU's quick products sum over the last axis of their first operand.
    blocks = _tiles(x, 0, "float32").reshape(_TILE**2, -1, x.shape[-1]).swapaxes(1, 2)
    taps = product(
        "nit,nto->nio", _transform(_OUTPUT.T, stored(blocks).astype(dtype)), tiles, dtype
    )
    dx = _filter(tiles, kernel[::-1, ::-1].swapaxes(2, 3), x.shape)
    return dx, _transform(_KERNEL.T, taps).reshape(kernel.shape)[::-1, ::-1]


convolve.defvjp(lambda x, kernel, dtype: (convolve(x, kernel, dtype), (x, kernel)), _gradients)
