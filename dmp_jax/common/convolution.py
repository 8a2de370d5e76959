"""XLA's convolution, and a form of it whose kernel's gradient is quick on CPU."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dmp_jax.common.numerics import product, stored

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
        # Channels go first, and pixels are sorted by their phase, so that a tap copies whole rows.
        frames, dy = clip
        planes = jnp.pad(frames, ((0, 0), *padding, (0, 0))).transpose(3, 0, 1, 2)
        phases = {(i, j): planes[..., i::stride, j::stride] for i, j in np.ndindex(stride, stride)}
        phases, patches = stored(phases), []
        for place in np.ndindex(kernel.shape[:2]):
            (y, z), (i, j) = np.divmod(place, stride)
            patches.append(phases[i, j][..., y : y + dy.shape[1], z : z + dy.shape[2]])
        rows = stored(jnp.concatenate(patches).reshape(-1, dy[..., 0].size))
        sums = product("in,no->io", rows, dy.reshape(-1, dy.shape[-1]), jnp.float32)
        return total + sums.reshape(total.shape), None

    _, back = jax.vjp(lambda x: framewise.fun(x, kernel, stride, padding), x)
    return back(dy)[0], jax.lax.scan(add, jnp.zeros_like(kernel), (x, dy))[0]


framewise.defvjp(lambda x, kernel, *rest: (framewise(x, kernel, *rest), (x, kernel)), _gradients)
