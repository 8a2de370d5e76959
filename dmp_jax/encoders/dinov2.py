"""DINOv2, with or without registers. Parameters have the names of the published checkpoints."""

import dataclasses
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dmp_jax.encoders.layers import Linear, attend, bicubic, gelu


@dataclasses.dataclass(frozen=True)
class DinoShape:
    """The architecture of one checkpoint; `layers` counts only the blocks that are run."""

    width: int
    heads: int
    layers: int
    hidden: int
    patch: int
    positions: int
    registers: int
    swiglu: bool


class Block(nn.Module):
    """One transformer block, in the form that `nn.scan` takes."""

    shape: DinoShape
    dtype: str

    @nn.compact
    def __call__(self, x: Float[Array, "B N C"], _: None) -> tuple[Float[Array, "B N C"], None]:
        width, heads = self.shape.width, self.shape.heads
        linear = partial(Linear, dtype=self.dtype)

        def scale(name: str) -> Array:
            return self.param(f"{name}.lambda1", nn.initializers.ones, (width,))

        y = nn.LayerNorm(name="norm1")(x)
        q, k, v = (
            linear(width, name=f"attention.attention.{name}")(y).reshape(*y.shape[:2], heads, -1)
            for name in ("query", "key", "value")
        )
        y = attend(q, k, v, self.dtype)
        x += scale("layer_scale1") * linear(width, name="attention.output.dense")(
            y.reshape(x.shape)
        )

        y = nn.LayerNorm(name="norm2")(x)
        if self.shape.swiglu:
            gate, y = jnp.split(linear(2 * self.shape.hidden, name="mlp.weights_in")(y), 2, -1)
            y = linear(width, name="mlp.weights_out")(nn.silu(gate) * y)
        else:
            y = linear(self.shape.hidden, name="mlp.fc1")(y)
            y = linear(width, name="mlp.fc2")(gelu(y))
        return x + scale("layer_scale2") * y, None


class DinoV2(nn.Module):
    """Maps images, whose sides are multiples of the patch, to layer-normalised patch tokens."""

    shape: DinoShape
    dtype: str = "bfloat16"

    @nn.compact
    def __call__(self, images: Float[Array, "B H W 3"]) -> Float[Array, "B h w C"]:
        shape, patch = self.shape, self.shape.patch
        batch, rows, columns = len(images), images.shape[1] // patch, images.shape[2] // patch

        def tokens(name: str, count: int) -> Array:
            return self.param(name, nn.initializers.zeros, (1, count, shape.width))[0]

        patches = images.reshape(batch, rows, patch, columns, patch, 3).transpose(0, 1, 3, 5, 2, 4)
        x = Linear(shape.width, self.dtype, name="patch_embeddings.projection")(
            patches.reshape(batch, rows * columns, -1)
        )
        positions = tokens("position_embeddings", 1 + shape.positions**2)
        x += self._resize_positions(positions[1:], rows, columns).reshape(-1, shape.width)
        prefix = tokens("cls_token", 1) + positions[:1]
        if shape.registers:
            prefix = jnp.concatenate([prefix, tokens("register_tokens", shape.registers)])
        x = jnp.concatenate([jnp.broadcast_to(prefix, (batch, *prefix.shape)), x], axis=1)

        blocks = nn.scan(
            Block, variable_axes={"params": 0}, split_rngs={"params": True}, length=shape.layers
        )
        x, _ = blocks(shape, self.dtype, name="blocks")(x, None)
        x = nn.LayerNorm(name="layernorm")(x[:, len(prefix) :])
        return x.reshape(batch, rows, columns, shape.width)

    @nn.nowrap
    def _resize_positions(self, table: Array, rows: int, columns: int) -> Float[Array, "h w C"]:
        """The two families were published with different bicubic kernels."""
        side = self.shape.positions
        table = table.reshape(side, side, -1)
        if self.shape.registers:
            return jax.image.resize(table, (rows, columns, self.shape.width), "cubic")
        return bicubic(table, rows, columns)
