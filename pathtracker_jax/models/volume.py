"""Convolution and pooling over [batch, time, height, width, channels], with TensorFlow's padding.

XLA's 3D convolution is slow on CPU, its gradients most of all. There, each convolution becomes
matrix products or a 2D convolution that computes the same function.
"""

import functools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dmp_jax.common import winograd
from dmp_jax.common.numerics import product

Video = Float[Array, "B T H W C"]
Kernel = Float[Array, "size size size C O"]

_WIDE = 192  # With fewer inputs, Winograd's form saves less time than it takes to compile.


def _taps(x: Array, axis: int, size: int, stride: int) -> list[Array]:
    """What each of a window's `size` places covers along one axis, with zeros outside."""
    ((before, after),) = jax.lax.padtype_to_pads([x.shape[axis]], [size], [stride], "SAME")
    span = x.shape[axis] + before + after - size + 1
    x = jnp.pad(x, [(before, after) if a == axis else (0, 0) for a in range(x.ndim)])
    x = jax.lax.optimization_barrier(x)  # Or whatever made x is computed again for each tap.
    return [jax.lax.slice_in_dim(x, i, i + span, stride, axis) for i in range(size)]


def _direct(x: Array, kernel: Array, stride: int, dtype: str) -> Array:
    """XLA's own convolution, in two dimensions or three."""
    axes = "DHW"[5 - x.ndim :]
    return jax.lax.conv_general_dilated(
        x.astype(dtype),
        kernel.astype(dtype),
        window_strides=(stride,) * len(axes),
        padding="SAME",
        dimension_numbers=(f"N{axes}C", f"{axes}IO", f"N{axes}C"),
        precision="highest" if dtype == "float32" else "default",
    ).astype(jnp.float32)


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _framewise(x: Video, kernel: Float[Array, "size size C O"], stride: int, dtype: str) -> Video:
    """A 2D convolution of each frame. The kernel's gradient is a product for each video."""
    y = _direct(x.reshape(-1, *x.shape[2:]), kernel, stride, "float32")
    return y.reshape(*x.shape[:2], *y.shape[1:])


def _framewise_and_keep(x: Video, kernel: Array, stride: int, dtype: str) -> tuple[Video, tuple]:
    return _framewise(x, kernel, stride, dtype), (x, kernel)


def _framewise_gradients(stride: int, dtype: str, kept: tuple, dy: Video) -> tuple[Video, Array]:
    x, kernel = kept

    def add(total: Array, video: tuple[Array, Array]) -> tuple[Array, None]:
        patches, dy = video
        for axis in (2, 1):
            patches = jnp.concatenate(_taps(patches, axis, len(kernel), stride), -1)
        return total + product("thwi,thwo->io", patches, dy, dtype).reshape(total.shape), None

    _, back = jax.vjp(lambda x: _framewise.fun(x, kernel, stride, dtype), x)
    return back(dy)[0], jax.lax.scan(add, jnp.zeros_like(kernel), (x, dy))[0]


_framewise.defvjp(_framewise_and_keep, _framewise_gradients)


def _stem(x: Video, kernel: Kernel, dtype: str) -> Video:
    """7x7x7 at stride 2. A pair of frames meets four pairs of taps in one 2D convolution."""
    outputs, frames = kernel.shape[-1], -(-x.shape[1] // 2)
    x = jnp.pad(x, [(0, 0), (x.shape[1] % 2, 0)] + [(0, 0)] * 3)
    x = jnp.concatenate([x[:, 0::2], x[:, 1::2]], -1)
    kernel = jnp.pad(kernel, [(0, 1)] + [(0, 0)] * 4).reshape(4, 2, *kernel.shape[1:])
    kernel = kernel.transpose(2, 3, 1, 4, 0, 5).reshape(7, 7, -1, 4 * outputs)
    parts = jnp.pad(_framewise(x, kernel, 2, dtype), [(0, 0), (1, 2)] + [(0, 0)] * 3)
    taps = (parts[:, i : i + frames, ..., i * outputs : (i + 1) * outputs] for i in range(4))
    return functools.reduce(jnp.add, taps)


def _cube(x: Video, kernel: Kernel, dtype: str) -> Video:
    """3x3x3 at stride 1, as a 2D convolution of three frames side by side."""
    batch, frames, height, width, _ = x.shape
    x = jnp.concatenate(_taps(x, 1, 3, 1), -1).reshape(batch * frames, height, width, -1)
    kernel = jnp.concatenate(list(kernel), 2)
    if max(height, width) > 2 and x.shape[-1] >= _WIDE:
        y = winograd.convolve(x, kernel, dtype)
    elif max(height, width) > 2:
        y = _direct(x, kernel, 1, "float32")
    else:  # Every pixel sees every other, and the taps that only meet padding are left out.
        pixels = list(np.ndindex(height, width))
        rows = [[kernel[1 + y - v, 1 + z - u] for v, u in pixels] for y, z in pixels]
        y = product("ni,io->no", x.reshape(len(x), -1), jnp.block(rows), dtype)
    return y.reshape(batch, frames, height, width, -1)


def convolve(x: Video, kernel: Kernel, dtype: str) -> Video:
    """One of I3D's three convolutions: 1x1x1, 3x3x3, or 7x7x7 at stride 2."""
    if len(kernel) == 1:
        return product("...i,io->...o", x, kernel[0, 0, 0], dtype)
    on_cpu, stride = (_stem, 2) if len(kernel) == 7 else (_cube, 1)
    elsewhere = partial(_direct, stride=stride, dtype=dtype)
    return jax.lax.platform_dependent(
        x, kernel, cpu=partial(on_cpu, dtype=dtype), default=elsewhere
    )


def max_pool(x: Video, size: tuple[int, ...], stride: tuple[int, ...]) -> Video:
    """Shifted maxima along one axis after another. Needs x >= 0."""
    for axis, (n, step) in enumerate(zip(size, stride, strict=True), start=1):
        if (n, step, x.shape[axis]) == (3, 1, 2):  # Each window covers the whole axis.
            x = jnp.broadcast_to(x.max(axis, keepdims=True), x.shape)
        elif n > 1 and x.shape[axis] > 1:
            x = functools.reduce(lambda a, b: jnp.where(a >= b, a, b), _taps(x, axis, n, step))
    return x
