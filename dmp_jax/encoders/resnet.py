"""ResNet-18 up to its third stage, at stride 8 or 4. Layers are padded and named as in PyTorch."""

import math
from functools import partial, reduce

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dmp_jax.common import convolution, winograd
from dmp_jax.common.numerics import product, stored

WIDTHS = (64, 128, 256)


def _winograd_pays(shape: tuple[int, ...]) -> bool:
    """On narrow or small inputs its transforms cost more than they save."""
    return shape[-1] >= 64 and math.prod(shape[:-1]) >= 512


def _windows(x: Float[Array, "B H W C"]) -> list[Float[Array, "B h w C"]]:
    """The nine places of each pooling window, in row order."""
    x = stored(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))))
    height, width = x.shape[1] - 2, x.shape[2] - 2
    return [x[:, i : i + height : 2, j : j + width : 2] for i, j in np.ndindex(3, 3)]


@jax.custom_vjp
def _max_pool(x: Float[Array, "B H W C"]) -> Float[Array, "B h w C"]:
    """3x3 at stride 2, with a gradient that is far quicker on CPU than XLA's. Needs x >= 0."""
    return reduce(jnp.maximum, _windows(x))


def _pool_and_winners(x: Array) -> tuple[Array, tuple[Array, Array]]:
    places = _windows(x)
    top = reduce(jnp.maximum, places)
    winners = jnp.zeros_like(top)
    for index, place in enumerate(places):
        winners = jnp.where(place == top, index, winners)
    return top, (stored(winners), x[:0])


def _unpool(saved: tuple[Array, Array], dy: Array) -> tuple[Array]:
    """A block of 2x2 pixels lies in its own window, and partly in those below and to the right."""
    (batch, height, width, channels), size = dy.shape, saved[1].shape
    winners, dy = stored([jnp.pad(x, ((0, 0), (0, 1), (0, 1), (0, 0))) for x in (saved[0], dy)])
    dx = jnp.zeros(())
    for i, j in np.ndindex(2, 2):
        row, column = np.indices((2, 2)) + 1 - 2 * np.reshape((i, j), (2, 1, 1))
        places = np.where((row < 0) | (column < 0), -1, 3 * row + column)[:, None, :, None]
        window = np.s_[:, i : i + height, None, j : j + width, None]
        dx += jnp.where(winners[window] == places, dy[window], 0)
    return (stored(dx).reshape(batch, 2 * height, 2 * width, channels)[:, : size[1], : size[2]],)


_max_pool.defvjp(_pool_and_winners, _unpool)


class Conv(nn.Module):
    """A convolution without bias that returns float32. An accelerator multiplies in `dtype`."""

    features: int
    size: int
    stride: int
    dtype: str

    @nn.compact
    def __call__(self, x: Float[Array, "B H W I"]) -> Float[Array, "B h w O"]:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        if self.size == 1:
            x = x[:, :: self.stride, :: self.stride]
            return product("bhwi,io->bhwo", x, kernel[0, 0], self.dtype)
        padding = ((self.size // 2,) * 2,) * 2

        def on_cpu(x: Array, kernel: Array) -> Array:
            if (self.size, self.stride) == (3, 1) and _winograd_pays(x.shape):
                return winograd.convolve(x, kernel, self.dtype)
            return convolution.framewise(x[:, None], kernel, self.stride, padding)[:, 0]

        direct = partial(convolution.direct, stride=self.stride, padding=padding, dtype=self.dtype)
        return jax.lax.platform_dependent(x, kernel, cpu=on_cpu, default=direct)


class ResNet18(nn.Module):
    """Output cell i is centred on input pixel `stride * i`.

    Attributes:
        stride: 8 or 4. The weights are the same for both.
        dtype: The type in which convolutions multiply.
        axis_name: The mapped axis over which training shares batch statistics. Training gives
            each batch's own statistics, and the loop averages them.
    """

    stride: int = 8
    dtype: str = "bfloat16"
    axis_name: str | None = None

    @nn.compact
    def __call__(
        self, x: Float[Array, "B H W 3"], train: bool = False
    ) -> Float[Array, "B h w 256"]:
        def layer(x: Array, conv: str, norm: str, features: int, size: int, stride: int) -> Array:
            x = Conv(features, size, stride, self.dtype, name=conv)(x)
            return nn.BatchNorm(not train, momentum=0, axis_name=self.axis_name, name=norm)(x)

        x = nn.relu(layer(x, "conv1", "bn1", 64, 7, 2))
        x = _max_pool(x)
        for stage, features in enumerate(WIDTHS, start=1):
            for block in range(2):
                name = f"layer{stage}.{block}"
                stride = self.stride // 4 if (stage, block) == (2, 0) else 1
                y = nn.relu(layer(x, f"{name}.conv1", f"{name}.bn1", features, 3, stride))
                y = layer(y, f"{name}.conv2", f"{name}.bn2", features, 3, 1)
                if x.shape[-1] != features:
                    shortcut = f"{name}.downsample"
                    x = layer(x, f"{shortcut}.0", f"{shortcut}.1", features, 1, stride)
                x = nn.relu(x + y)
        return x
