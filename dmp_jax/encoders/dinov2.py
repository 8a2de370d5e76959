"""DINOv2, with or without registers. Parameters have the names of the published checkpoints."""

import dataclasses
import math
from functools import partial

import cv2
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dmp_jax.common.numerics import pack, product, unpack

_QUERIES = 336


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


class Linear(nn.Module):
    """A dense layer with PyTorch's [out, in] weight that multiplies in `dtype`."""

    features: int
    dtype: str

    @nn.compact
    def __call__(self, x: Float[Array, "... I"]) -> Float[Array, "... O"]:
        weight = self.param("weight", nn.initializers.zeros, (self.features, x.shape[-1]))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return product("...i,oi->...o", x, weight, self.dtype) + bias


def _attend_in_cache(q: Array, k: Array, v: Array) -> Array:
    """One head and a few hundred queries at a time, so that the scores stay in the CPU's cache."""
    batch, tokens, heads, width = q.shape
    dtype, blocks = q.dtype, -(-tokens // _QUERIES)

    def head(qkv: tuple[Array, Array, Array]) -> Array:
        q, k, v = qkv
        k, v = unpack(k), jnp.pad(unpack(v), ((0, 0), (0, 1)), constant_values=1)

        def block(q: Array) -> Array:
            scores = product("qd,kd->qk", unpack(q), k, dtype)
            sums = product("qk,kd->qd", jnp.exp(scores - scores.max(-1, keepdims=True)), v, dtype)
            return sums[:, :-1] / sums[:, -1:]

        q = jnp.pad(q, ((0, -tokens % blocks), (0, 0))).reshape(blocks, -1, width)
        return jax.lax.map(block, q).reshape(-1, width)[:tokens]

    qkv = tuple(pack(x, dtype).swapaxes(1, 2).reshape(-1, tokens, width) for x in (q, k, v))
    return jax.lax.map(head, qkv).reshape(batch, heads, tokens, width).swapaxes(1, 2)


def _attend_at_once(q: Array, k: Array, v: Array) -> Array:
    """Not `jax.nn.dot_product_attention`: in bfloat16 it names an algorithm that a T4 lacks."""
    weights = jax.nn.softmax(product("bqhd,bkhd->bhqk", q, k, q.dtype))
    return product("bhqk,bkhd->bqhd", weights, v, q.dtype)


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
        q, k, v = (a.astype(self.dtype) for a in (q / math.sqrt(width // heads), k, v))
        y = jax.lax.platform_dependent(q, k, v, cpu=_attend_in_cache, default=_attend_at_once)
        x += scale("layer_scale1") * linear(width, name="attention.output.dense")(
            y.reshape(x.shape)
        )

        y = nn.LayerNorm(name="norm2")(x)
        if self.shape.swiglu:
            gate, y = jnp.split(linear(2 * self.shape.hidden, name="mlp.weights_in")(y), 2, -1)
            y = linear(width, name="mlp.weights_out")(nn.silu(gate) * y)
        else:
            y = linear(self.shape.hidden, name="mlp.fc1")(y)
            y = linear(width, name="mlp.fc2")(0.5 * y * (1 + jax.lax.erf(y * math.sqrt(0.5))))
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
        down, across = (
            cv2.resize(np.eye(side, dtype=np.float32), (side, n), interpolation=cv2.INTER_CUBIC)
            for n in (rows, columns)
        )
        return jnp.einsum("hy,wx,yxc->hwc", down, across, table, precision="highest")
