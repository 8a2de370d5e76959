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

from dmp_jax.common import convolution, winograd
from dmp_jax.common.numerics import product

Video = Float[Array, "B T H W C"]
Kernel = Float[Array, "size size size C O"]

_WIDE = 192  # With fewer inputs, Winograd's form saves less time than it takes to compile.


def _same(lengths: tuple[int, ...], size: int, stride: int) -> convolution.Padding:
    """TensorFlow's padding for axes of these `lengths`."""
    count = len(lengths)
    return tuple(jax.lax.padtype_to_pads(lengths, [size] * count, [stride] * count, "SAME"))


def _taps(x: Array, axis: int, size: int, stride: int) -> list[Array]:
    """What each of a window's `size` places covers along one axis."""
    (padding,) = _same((x.shape[axis],), size, stride)
    x = jnp.pad(x, [padding if a == axis else (0, 0) for a in range(x.ndim)])
    x = jax.lax.optimization_barrier(x)  # Or whatever made x is computed again for each tap.
    span = x.shape[axis] - size + 1
    return [jax.lax.slice_in_dim(x, i, i + span, stride, axis) for i in range(size)]


def _stem(x: Video, kernel: Kernel) -> Video:
    """7x7x7 at stride 2. A pair of frames meets four pairs of taps in one 2D convolution."""
    outputs, frames = kernel.shape[-1], -(-x.shape[1] // 2)
    x = jnp.pad(x, [(0, 0), (x.shape[1] % 2, 0)] + [(0, 0)] * 3)
    x = jnp.concatenate([x[:, 0::2], x[:, 1::2]], -1)
    kernel = jnp.pad(kernel, [(0, 1)] + [(0, 0)] * 4).reshape(4, 2, *kernel.shape[1:])
    kernel = kernel.transpose(2, 3, 1, 4, 0, 5).reshape(7, 7, -1, 4 * outputs)
    parts = convolution.framewise(x, kernel, 2, _same(x.shape[2:4], 7, 2))
    parts = jnp.pad(parts, [(0, 0), (1, 2)] + [(0, 0)] * 3)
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
        y = convolution.direct(x, kernel, 1, "SAME", "float32")
    else:  # Every pixel sees every other, and the taps that only meet padding are left out.
        pixels = list(np.ndindex(height, width))
        rows = [[kernel[1 + y - v, 1 + z - u] for v, u in pixels] for y, z in pixels]
        y = product("ni,io->no", x.reshape(len(x), -1), jnp.block(rows), dtype)
    return y.reshape(batch, frames, height, width, -1)


def convolve(x: Video, kernel: Kernel, dtype: str) -> Video:
    """One of I3D's three convolutions: 1x1x1, 3x3x3, or 7x7x7 at stride 2."""
    if len(kernel) == 1:
        return product("...i,io->...o", x, kernel[0, 0, 0], dtype)
    on_cpu, stride = (_stem, 2) if len(kernel) == 7 else (partial(_cube, dtype=dtype), 1)
    elsewhere = partial(convolution.direct, stride=stride, padding="SAME", dtype=dtype)
    return jax.lax.platform_dependent(x, kernel, cpu=on_cpu, default=elsewhere)


def max_pool(x: Video, size: tuple[int, ...], stride: tuple[int, ...]) -> Video:
    """Shifted maxima along one axis after another. Needs x >= 0."""
    for axis, (n, step) in enumerate(zip(size, stride, strict=True), start=1):
        if (n, step, x.shape[axis]) == (3, 1, 2):  # Each window covers the whole axis.
            x = jnp.broadcast_to(x.max(axis, keepdims=True), x.shape)
        elif n > 1 and x.shape[axis] > 1:
            x = functools.reduce(lambda a, b: jnp.where(a >= b, a, b), _taps(x, axis, n, step))
    return x
