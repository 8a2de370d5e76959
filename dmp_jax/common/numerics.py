"""Small numerical helpers shared by the core and the encoders."""

from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata
from jax.typing import DTypeLike
from jaxtyping import Array, Float

Tree = TypeVar("Tree")

_barrier = jax.jit(jax.lax.optimization_barrier)


def stored(x: Tree) -> Tree:
    """The same arrays. On CPU they are written to memory, so that XLA fuses nothing across them.

    A barrier alone is not enough there: it is gone before operations are fused.
    """
    if jax.default_backend() != "cpu":
        return x
    with set_xla_metadata(inlineable="false"):
        return _barrier(x)


def product(spec: str, a: Array, b: Array, dtype: DTypeLike) -> Array:
    """An einsum of operands rounded to `dtype`, accumulated and returned in float32.

    bfloat16 in and float32 out is the fast form on CPU as well as on accelerators. float32 operands
    are multiplied at full precision, which a TPU or GPU does only when asked.

    Do not transpose the result: XLA folds that into a form that has no bfloat16 kernel on CPU.
    """
    return _einsum(spec, a.astype(dtype), b.astype(dtype))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _einsum(spec: str, a: Array, b: Array) -> Array:
    precision = "highest" if a.dtype == jnp.float32 else "default"
    return jnp.einsum(spec, a, b, precision=precision, preferred_element_type=jnp.float32)


def _gradients(spec: str, operands: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    """Each in its operand's own order. Autodiff would transpose one, which is slow on CPU."""
    a, b = operands
    left, right, out = (
        axes.replace("...", "ABCDEF"[: x.ndim - len(axes) + 3])
        for axes, x in zip(spec.replace("->", ",").split(","), (a, b, dy), strict=True)
    )
    da = stored(product(f"{out},{right}->{left}", dy, b, a.dtype))
    # A CPU's quick products sum over the last axes of the first operand, and put its others first.
    turned = "".join(sorted(left, key=lambda axis: (axis not in right, axis not in out)))
    made = "".join(axis for axis in dict.fromkeys(turned + out) if axis in right)
    a = unpack(stored(jnp.einsum(f"{left}->{turned}", pack(a, a.dtype))))
    db = stored(product(f"{turned},{out}->{made}", a, dy, a.dtype))
    return da.astype(a.dtype), jnp.einsum(f"{made}->{right}", db).astype(a.dtype)


_einsum.defvjp(lambda spec, a, b: (_einsum(spec, a, b), (a, b)), _gradients)


def quick_log(x: Float[Array, "*B"]) -> Float[Array, "*B"]:
    """The logarithm, for x not far below 0.01. A CPU vectorises `log1p`, and not `log`."""
    return jnp.log1p(x - 1)


def unit(x: Float[Array, "... C"]) -> Float[Array, "... C"]:
    """Scales each vector to length 1, in float32. A zero vector stays zero."""
    x = x.astype(jnp.float32)
    return x * jax.lax.rsqrt(jnp.sum(x * x, axis=-1, keepdims=True) + 1e-12)


def pad_to_multiple(image: Array, block: int) -> Array:
    """Repeats the last row and column until the two leading axes are multiples of `block`."""
    widths = [(0, -n % block) for n in image.shape[:2]] + [(0, 0)] * (image.ndim - 2)
    return jnp.pad(image, widths, mode="edge")


def block_mean(image: Float[Array, "H W C"], block: int) -> Float[Array, "h w C"]:
    """Averages `block` x `block` squares, so that each result sits at the centre of its square."""
    image = pad_to_multiple(image.astype(jnp.float32), block)
    height, width, channels = image.shape
    rows = image.reshape(height // block, block, width * channels).mean(1)
    return rows.reshape(height // block, width // block, block, channels).mean(2)


def pack(x: Array, dtype: DTypeLike) -> Array:
    """Rounds to `dtype` for storage. bfloat16 is held as its bits, in uint16.

    To slice or update a bfloat16 array, XLA's CPU backend widens all of it to float32.
    """
    x = x.astype(dtype)
    return x.view(jnp.uint16) if x.dtype == jnp.bfloat16 else x


def unpack(x: Array) -> Array:
    """Undoes `pack`. Any floating-point array passes through."""
    return x.view(jnp.bfloat16) if x.dtype == jnp.uint16 else x


def cell_centres(height: int, width: int) -> Float[Array, "cells 2"]:
    """The (x, y) of each cell of a grid, in row order, with the frame spanning [0, 1]."""
    y, x = jnp.indices((height, width), jnp.float32).reshape(2, -1) + 0.5
    return jnp.stack([x / width, y / height], axis=-1)
