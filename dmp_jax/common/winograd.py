"""3x3 convolution by Winograd's F(2x2, 3x3), the fast path on CPU.

XLA's CPU convolution runs in float32 whatever its operands are, but its matrix product has a
bfloat16 kernel. Winograd's form is 16 such products, with 2.25 times fewer multiplications.
"""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from dmp_jax.common.numerics import product

Matrix = Sequence[Sequence[float]]
Grid = list[list[Array]]

_INPUT = ((1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1))
_KERNEL = ((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1))
_OUTPUT = ((1, 1, 1, 0), (0, 1, -1, -1))


def _transposed(rows: Sequence[Sequence]) -> list[list]:
    return [list(column) for column in zip(*rows, strict=True)]


def _mix(matrix: Matrix, terms: Sequence[Array]) -> list[Array]:
    """`matrix @ terms`, spelled out so that XLA fuses it into plain additions."""
    rows = [
        [t if k == 1 else k * t for k, t in zip(row, terms, strict=True) if k] for row in matrix
    ]
    return [sum(row[1:], row[0]) for row in rows]


def _sandwich(matrix: Matrix, grid: Grid) -> Grid:
    """`matrix @ grid @ matrix.T`."""
    half = _transposed([_mix(matrix, row) for row in grid])
    return _transposed([_mix(matrix, column) for column in half])


def _phases(x: Float[Array, "B H W C"], size: int, border: int) -> Grid:
    """Entry (i, j) holds pixel (i, j) of every `size` x `size` tile; tiles are 2 pixels apart."""
    _, height, width, _ = x.shape
    x = jnp.pad(x, ((0, 0), (border, border + height % 2), (border, border + width % 2), (0, 0)))
    x = jax.lax.optimization_barrier(x)  # Or whatever made x is computed again for each entry.

    def phases(x: Array, axis: int) -> list[Array]:
        span = x.shape[axis] - size + 1
        return [jax.lax.slice_in_dim(x, i, i + span, 2, axis) for i in range(size)]

    return [phases(row, 2) for row in phases(x, 1)]


def _products(spec: str, left: Grid, right: Grid, dtype: DTypeLike) -> Grid:
    return [[product(spec, left[i][j], right[i][j], dtype) for j in range(4)] for i in range(4)]


def _flat(grid: Grid, dtype: DTypeLike) -> Grid:
    return [[x.astype(dtype).reshape(-1, x.shape[-1]) for x in row] for row in grid]


@partial(jax.jit, static_argnums=2)
def _forward(x: Array, kernel: Array, dtype: DTypeLike) -> tuple[Array, Grid]:
    batch, height, width, _ = x.shape
    tiles = _flat(_sandwich(_INPUT, _phases(x, 4, 1)), dtype)
    taps = _sandwich(_KERNEL, [list(row) for row in kernel])
    pixels = _sandwich(_OUTPUT, _products("ti,io->to", tiles, taps, dtype))
    shape = (batch, -(-height // 2), -(-width // 2), -1)
    y = jnp.stack([jnp.stack([p.reshape(shape) for p in row], 3) for row in pixels], 2)
    return y.reshape(batch, 2 * shape[1], 2 * shape[2], -1)[:, :height, :width], tiles


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve(
    x: Float[Array, "B H W I"], kernel: Float[Array, "3 3 I O"], dtype: DTypeLike
) -> Float[Array, "B H W O"]:
    """A zero-padded convolution at stride 1, with its products in `dtype`."""
    return _forward(x, kernel, dtype)[0]


def _convolve_and_keep(x: Array, kernel: Array, dtype: DTypeLike) -> tuple[Array, tuple]:
    y, tiles = _forward(x, kernel, dtype)
    return y, (tiles, kernel)


def _gradients(dtype: DTypeLike, kept: tuple, dy: Array) -> tuple[Array, Array]:
    """Both gradients in Winograd form. Autodiff would scatter, and multiply in float32."""
    tiles, kernel = kept
    dx, _ = _forward(dy, kernel[::-1, ::-1].swapaxes(2, 3), dtype)
    # Summing over the leading axis has no bfloat16 kernel, and transposing costs what it saves.
    spread = _flat(_sandwich(_transposed(_OUTPUT), _phases(dy, 2, 0)), jnp.float32)
    taps = _sandwich(_transposed(_KERNEL), _products("ti,to->io", tiles, spread, jnp.float32))
    return dx, jnp.stack([jnp.stack(row) for row in taps])


convolve.defvjp(_convolve_and_keep, _gradients)
