"""The trainable encoder: a ResNet-18 with linear heads, from RGB frames to features."""

import dataclasses

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from dmp_jax.common.numerics import unit
from dmp_jax.core.colour import to_lab
from dmp_jax.encoders.resnet import Conv, ResNet18


@dataclasses.dataclass(frozen=True)
class Architecture:
    """What a weights file must say beyond its tensors.

    Attributes:
        colour: The network's input, "lab" or ImageNet-standardised "rgb".
        heads: The width of each linear head. With none, the trunk's output is the feature.
    """

    colour: str
    heads: tuple[int, ...]


def standardise(rgb: UInt8[Array, "... 3"]) -> Float[Array, "... 3"]:
    """The input scaling of ImageNet models and of DINOv2."""
    mean, deviation = jnp.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    return (rgb / 255 - mean) / deviation


class Embedder(nn.Module):
    """Gives each head's features, of length 1, with each cell centred on its block of pixels."""

    architecture: Architecture
    stride: int = 8
    dtype: str = "bfloat16"
    axis_name: str | None = None

    @nn.compact
    def __call__(
        self,
        rgb: UInt8[Array, "B H W 3"],
        gains: Float[Array, "B 3"] | None = None,
        train: bool = False,
    ) -> list[Float[Array, "B h w C"]]:
        """`gains` scales the input's channels, and is how training hides one."""
        half = self.stride // 2  # The trunk centres a cell on the first pixel of its block.
        rgb = jnp.pad(rgb[:, half:, half:], ((0, 0), (0, half), (0, half), (0, 0)), mode="edge")
        x = to_lab(rgb) if self.architecture.colour == "lab" else standardise(rgb)
        if gains is not None:
            x *= gains[:, None, None]
        x = ResNet18(self.stride, self.dtype, self.axis_name, name="trunk")(x, train)
        heads = [
            nn.BatchNorm(not train, momentum=0, axis_name=self.axis_name, name=f"head{i}.bn")(
                Conv(width, 1, 1, self.dtype, name=f"head{i}.conv")(x)
            )
            for i, width in enumerate(self.architecture.heads)
        ]
        return [unit(features) for features in heads or [x]]
