"""XLA's convolution, and a form of it whose kernel's gradient is quick on CPU."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dmp_jax.common.numerics import product

Padding = tuple[tuple[int, int], ...]  # The zeros before and after each axis of the image.


def direct(x: Array, kernel: Array, stride: int, padding: Padding | str, dtype: str) -> Array:
    """In two dimensions or three, with channels last. Multiplies in `dtype` and gives float32."""
    axes = "DHW"[5 - x.ndim :]
    return jax.lax.conv_general_dilated(
        x.astype(dtype),
        kernel.astype(dtype),
        window_strides=(stride,) * len(axes),
        padding=padding,
        dimension_numbers=(f"N{axes}C", f"{axes}IO", f"N{axes}C"),
        precision="highest" if dtype == "float32" else "default",
    ).astype(jnp.float32)


def taps(x: Array, axis: int, size: int, stride: int, padding: tuple[int, int]) -> list[Array]:
    """What each of a window's `size` places covers along one axis."""
    x = jnp.pad(x, [padding if a == axis else (0, 0) for a in range(x.ndim)])
    x = jax.lax.optimization_barrier(x)  # Or whatever made x is computed again for each tap.
    span = x.shape[axis] - size + 1
    return [jax.lax.slice_in_dim(x, i, i + span, stride, axis) for i in range(size)]


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def framewise(
    x: Float[Array, "B T H W I"], kernel: Float[Array, "k k I O"], stride: int, padding: Padding
) -> Float[Array, "B T h w O"]:
    """A 2D convolution of each frame. The kernel's gradient is a product for each clip."""
    y = direct(x.reshape(-1, *x.shape[2:]), kernel, stride, padding, "float32")
    return y.reshape(*x.shape[:2], *y.shape[1:])


def _gradients(stride: int, padding: Padding, inputs: tuple, dy: Array) -> tuple[Array, Array]:
    x, kernel = inputs

    def add(total: Array, clip: tuple[Array, Array]) -> tuple[Array, None]:
        patches, dy = clip
        for axis in (2, 1):
            places = taps(patches, axis, len(kernel), stride, padding[axis - 1])
            patches = jnp.concatenate(places, -1)
        return total + product("thwi,thwo->io", patches, dy, jnp.float32).reshape(total.shape), None

    _, back = jax.vjp(lambda x: framewise.fun(x, kernel, stride, padding), x)
    return back(dy)[0], jax.lax.scan(add, jnp.zeros_like(kernel), (x, dy))[0]


framewise.defvjp(lambda x, kernel, *rest: (framewise(x, kernel, *rest), (x, kernel)), _gradients)
