"""ResNet-18 up to its third stage, at stride 8 or 4. Layers are padded and named as in PyTorch."""

import math
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dmp_jax.common import convolution, winograd
from dmp_jax.common.numerics import product

WIDTHS = (64, 128, 256)


def _winograd_pays(shape: tuple[int, ...]) -> bool:
    """On narrow or small inputs its transforms cost more than they save."""
    return shape[-1] >= 64 and math.prod(shape[:-1]) >= 512


def _max_pool(x: Float[Array, "B H W C"]) -> Float[Array, "B h w C"]:
    """3x3 at stride 2, as shifted maxima, whose gradient is far quicker on CPU. Needs x >= 0."""
    x = jax.lax.optimization_barrier(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))))
    for axis in (1, 2):
        a, b, c = (jax.lax.slice_in_dim(x, i, x.shape[axis] - 2 + i, 2, axis) for i in range(3))
        x = jnp.maximum(jnp.maximum(a, b), c)
    return x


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
                return winograd.convolve(x, kernel)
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
