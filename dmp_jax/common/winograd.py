"""3x3 convolution by Winograd's F(4x4, 3x3), the fast path on CPU.

It takes a quarter of the multiplications. Its transforms are matrix products too, since XLA's CPU
backend runs those far faster than the same sums written out. They magnify rounding errors, so all
of it is in float32.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Float

from dmp_jax.common.numerics import product

_TILE = 4
# Each acts on one axis of a tile. They interpolate at 0, 1, -1, 2, -2 and infinity.
_INPUT = np.array([[4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0],
                   [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1]])  # fmt: skip
_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0],
                    [0, 1, -1, 8, -8, 1]])  # fmt: skip


def _transform(
    matrix: Float[np.ndarray, "m n"], x: Float[Array, "*nn C"]
) -> Float[Array, "mm N C"]:
    """Applies `matrix` to both axes of the tiles, which lead."""
    both = jnp.asarray(np.kron(matrix, matrix))
    y = product("mn,nk->mk", both, x.reshape(both.shape[1], -1), jnp.float32)
    return y.reshape(len(both), -1, x.shape[-1])


def _tiles(x: Float[Array, "B H W C"], border: int) -> Float[Array, "pixels*tiles C"]:
    """The first pixel of every tile, then the second, and so on, with zeros outside the image."""
    batch, height, width, channels = x.shape
    side = _TILE + 2 * border
    i, j, image, y, z = np.indices((side, side, batch, -(-height // _TILE), -(-width // _TILE)))
    row, column = (_TILE * y + i - border).ravel(), (_TILE * z + j - border).ravel()
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    pixels = ((image.ravel() * height + row) * width + column) * inside

    @jax.jit
    def gather(x: Array) -> Array:
        return x.at[pixels].get(mode="promise_in_bounds") * inside[:, None].astype(np.float32)

    # XLA would fuse whatever made x into the gather, which then is not vectorised.
    with set_xla_metadata(inlineable="false"):
        return gather(x.reshape(-1, channels))


def _filter(
    tiles: Float[Array, "36 tiles I"], kernel: Float[Array, "3 3 I O"], shape: tuple[int, ...]
) -> Float[Array, "B H W O"]:
    batch, height, width, _ = shape
    y = product("nti,nio->nto", tiles, _transform(_KERNEL, kernel), jnp.float32)
    y = _transform(_OUTPUT, y).reshape(_TILE, _TILE, batch, -(-height // _TILE), -1, y.shape[-1])
    y = y.transpose(2, 3, 0, 4, 1, 5)
    return y.reshape(batch, _TILE * y.shape[1], -1, y.shape[-1])[:, :height, :width]


@jax.custom_vjp
@jax.jit
def convolve(
    x: Float[Array, "B H W I"], kernel: Float[Array, "3 3 I O"]
) -> Float[Array, "B H W O"]:
    """A zero-padded convolution at stride 1."""
    return _filter(_transform(_INPUT, _tiles(x, 1)), kernel, x.shape)


@jax.jit
def _gradients(inputs: tuple[Array, Array], dy: Float[Array, "B H W O"]) -> tuple[Array, Array]:
    """Both are convolutions of `dy`, and share its transform. Autodiff would scatter."""
    x, kernel = inputs
    tiles = _transform(_INPUT, _tiles(dy, 1))
    taps = product("nti,nto->nio", _transform(_OUTPUT.T, _tiles(x, 0)), tiles, jnp.float32)
    dx = _filter(tiles, kernel[::-1, ::-1].swapaxes(2, 3), x.shape)
    return dx, _transform(_KERNEL.T, taps).reshape(kernel.shape)[::-1, ::-1]


convolve.defvjp(lambda x, kernel: (convolve(x, kernel), (x, kernel)), _gradients)
