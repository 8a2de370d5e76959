"""The Inception-v1 I3D of Carreira and Zisserman, at any width and for any clip size."""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

from pathtracker_jax import flow
from pathtracker_jax.models import volume
from pathtracker_jax.models.answer import Answer
from pathtracker_jax.models.volume import Video

# The outputs of branches 0 to 3, then the bottlenecks of branches 1 and 2.
BLOCKS = {
    "Mixed_3b": (64, 128, 32, 32, 96, 16),
    "Mixed_3c": (128, 192, 96, 64, 128, 32),
    "Mixed_4b": (192, 208, 48, 64, 96, 16),
    "Mixed_4c": (160, 224, 64, 64, 112, 24),
    "Mixed_4d": (128, 256, 64, 64, 128, 24),
    "Mixed_4e": (112, 288, 64, 64, 144, 32),
    "Mixed_4f": (256, 320, 128, 128, 160, 32),
    "Mixed_5b": (256, 320, 128, 128, 160, 32),
    "Mixed_5c": (384, 384, 128, 128, 192, 48),
}
# The size and the stride of the pooling that comes before a layer.
POOLS = {
    "Conv3d_2b_1x1": ((1, 3, 3), (1, 2, 2)),
    "Mixed_3b": ((1, 3, 3), (1, 2, 2)),
    "Mixed_4b": ((3, 3, 3), (2, 2, 2)),
    "Mixed_5b": ((2, 2, 2), (2, 2, 2)),
}
_DROPOUT = 0.3


class Unit(nn.Module):
    """A convolution without bias, batch norm and ReLU. Training gives the batch's statistics."""

    features: int
    size: int
    scaled: bool
    dtype: str
    axis_name: str | None

    @nn.compact
    def __call__(self, x: Video, train: bool) -> Video:
        shape = (*(self.size,) * 3, x.shape[-1], self.features)
        x = volume.convolve(x, self.param("kernel", nn.initializers.he_normal(), shape), self.dtype)
        norm = partial(nn.BatchNorm, momentum=0, epsilon=1e-3, axis_name=self.axis_name, name="bn")
        return nn.relu(norm(not train, use_scale=self.scaled)(x))


class I3D(nn.Module):
    """Maps RGB videos to one logit.

    Attributes:
        width: Scales the channels of every layer but the last.
        inputs: "rgb", or "flow" for `flow.encode` of the video. Float input counts as encoded.
        kinetics: Whether the weights began as a Kinetics checkpoint. Those expect RGB in [-1, 1],
            and may scale their batch norms.
        dtype: The type in which convolutions multiply.
        axis_name: The mapped axis over which training shares batch statistics.
    """

    width: float = 1.0
    inputs: str = "rgb"
    kinetics: bool = False
    dtype: str = "float32"
    axis_name: str | None = None

    @nn.compact
    def __call__(self, videos: Shaped[Array, "B T H W 3"], train: bool = False) -> Answer:
        def unit(x: Video, name: str, features: int, size: int) -> Video:
            settings = size, self.kinetics, self.dtype, self.axis_name
            return Unit(round(features * self.width), *settings, name=name)(x, train)

        x = unit(self._scaled(videos), "Conv3d_1a_7x7", 64, 7)
        x = unit(volume.max_pool(x, *POOLS["Conv3d_2b_1x1"]), "Conv3d_2b_1x1", 64, 1)
        x = unit(x, "Conv3d_2c_3x3", 192, 3)
        for name, (out0, out1, out2, out3, neck1, neck2) in BLOCKS.items():
            x = volume.max_pool(x, *POOLS[name]) if name in POOLS else x
            # The 1x1x1 units that open branches 0, 1 and 2 read the same input, so they are one.
            entry = unit(x, f"{name}.entry", out0 + neck1 + neck2, 1)
            cuts = np.round(np.array([out0, out0 + neck1]) * self.width).astype(int)
            branches = jnp.split(entry, cuts, -1)
            branches[1] = unit(branches[1], f"{name}.branch1", out1, 3)
            branches[2] = unit(branches[2], f"{name}.branch2", out2, 3)
            pooled = volume.max_pool(x, (3, 3, 3), (1, 1, 1))
            x = jnp.concatenate([*branches, unit(pooled, f"{name}.branch3", out3, 1)], -1)
        x = nn.avg_pool(x, tuple(np.minimum((2, 7, 7), x.shape[1:4]).tolist()))
        x = nn.Dense(1, name="logits")(nn.Dropout(_DROPOUT, deterministic=not train)(x))
        votes = x.mean((1, 2, 3))
        return Answer(votes[:, 0], votes)

    @nn.nowrap
    def _scaled(self, videos: Shaped[Array, "B T H W 3"]) -> Float[Array, "B T H W 3"]:
        if videos.dtype != jnp.uint8:
            return videos.astype(jnp.float32)
        if self.inputs == "flow":
            return flow.encode(videos)
        return videos / 127.5 - 1 if self.kinetics else videos / 255
