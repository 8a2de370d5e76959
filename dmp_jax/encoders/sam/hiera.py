"""SAM 2.1's image encoder: the Hiera transformer and its neck, under the published names."""

import dataclasses
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from dmp_jax.encoders.layers import Linear, attend, bicubic, gelu

_PATCH_STRIDE = 4
_TOKENS_AT_ONCE = 2048  # So that a layer's output is still in the CPU's cache for the next.


@dataclasses.dataclass(frozen=True)
class HieraShape:
    """The architecture of one checkpoint. The first four have an entry for each stage."""

    blocks: tuple[int, ...]
    widths: tuple[int, ...]
    heads: tuple[int, ...]
    windows: tuple[int, ...]
    global_blocks: tuple[int, ...]
    positions: int


class Embedding(NamedTuple):
    """An image as the mask decoder reads it, at strides 4, 8 and 16."""

    fine: Float[Array, "4h 4w 32"]
    middle: Float[Array, "2h 2w 64"]
    coarse: Float[Array, "h w 256"]


def _pooled(x: Float[Array, "B H W C"]) -> Float[Array, "B h w C"]:
    return jnp.maximum(
        jnp.maximum(x[:, ::2, ::2], x[:, ::2, 1::2]), jnp.maximum(x[:, 1::2, ::2], x[:, 1::2, 1::2])
    )


def _in_windows(x: Float[Array, "H W C"], side: int) -> Float[Array, "B s s C"]:
    x = jnp.pad(x, ((0, -x.shape[0] % side), (0, -x.shape[1] % side), (0, 0)))
    grid = x.reshape(len(x) // side, side, -1, side, x.shape[-1])
    return grid.swapaxes(1, 2).reshape(-1, side, side, x.shape[-1])


def _joined(windows: Float[Array, "B s s C"], size: tuple[int, ...]) -> Float[Array, "H W C"]:
    side, channels = windows.shape[2:]
    rows = -(-size[0] // side)
    grid = windows.reshape(rows, -1, side, side, channels).swapaxes(1, 2)
    return grid.reshape(rows * side, -1, channels)[: size[0], : size[1]]


def _piecewise(module: type[nn.Module]) -> type[nn.Module]:
    return nn.scan(module, variable_broadcast="params", split_rngs={"params": False})


def _pieces(x: Float[Array, "B ... C"]) -> Float[Array, "pieces b ... C"]:
    most = max(1, _TOKENS_AT_ONCE * len(x) * x.shape[-1] // x.size)
    return x.reshape(-1, max(n for n in range(1, most + 1) if len(x) % n == 0), *x.shape[1:])


class WindowAttention(nn.Module):
    """Attention within each window. Where the width grows, queries are pooled to half the size."""

    width: int
    heads: int
    dtype: str

    @nn.compact
    def __call__(self, _: None, x: Float[Array, "B s s I"]) -> tuple[None, Float[Array, "B t t C"]]:
        q, k, v = jnp.split(Linear(3 * self.width, self.dtype, name="qkv")(x), 3, -1)
        q = q if self.width == x.shape[-1] else _pooled(q)
        heads = (a.reshape(len(a), -1, self.heads, self.width // self.heads) for a in (q, k, v))
        mixed = attend(*heads, self.dtype).reshape(q.shape)  # type: ignore[call-arg, arg-type]
        return None, Linear(self.width, self.dtype, name="proj")(mixed)


class Mlp(nn.Module):
    """The second half of a block, after its normalisation."""

    dtype: str

    @nn.compact
    def __call__(self, _: None, x: Float[Array, "... C"]) -> tuple[None, Float[Array, "... C"]]:
        hidden = gelu(Linear(4 * x.shape[-1], self.dtype, name="proj_in")(x))
        return None, Linear(x.shape[-1], self.dtype, name="proj_out")(hidden)


class Block(nn.Module):
    """One transformer block, with attention in windows of the side `window`; 0 is everywhere."""

    width: int
    heads: int
    window: int
    dtype: str

    @nn.compact
    def __call__(self, x: Float[Array, "H W I"]) -> Float[Array, "h w C"]:
        y = nn.LayerNorm(name="layer_norm1")(x)
        if self.width != x.shape[-1]:
            x = _pooled(Linear(self.width, self.dtype, name="proj")(y[None]))[0]
        attention = _piecewise(WindowAttention)(self.width, self.heads, self.dtype, name="attn")
        if self.window:
            _, y = attention(None, _pieces(_in_windows(y, self.window)))
            x += _joined(y.reshape(-1, *y.shape[2:]), x.shape)
        else:
            x += attention(None, y[None, None])[1][0, 0]
        y = _pieces(nn.LayerNorm(name="layer_norm2")(x))
        return x + _piecewise(Mlp)(self.dtype, name="mlp")(None, y)[1].reshape(x.shape)


class ImageEncoder(nn.Module):
    """Maps a normalised image, whose sides are multiples of 32, to its `Embedding`."""

    shape: HieraShape
    dtype: str

    @nn.compact
    def __call__(self, image: Float[Array, "H W 3"]) -> Embedding:
        shape, linear = self.shape, partial(Linear, dtype=self.dtype)
        rows, columns, width = *(n // _PATCH_STRIDE for n in image.shape[:2]), shape.widths[0]
        # The 7x7 convolution is a product with the four 4x4 blocks that each patch lies in.
        padded = jnp.pad(image, ((4, 0), (4, 0), (0, 0))).reshape(rows + 1, 4, -1, 12)
        blocks = padded.swapaxes(1, 2).reshape(rows + 1, -1, 48)
        patches = [blocks[y : y + rows, x : x + columns] for y in (0, 1) for x in (0, 1)]
        x = linear(width, name="patch_embed.projection")(jnp.concatenate(patches, -1))

        def table(name: str, count: int) -> Array:
            return self.param(name, nn.initializers.zeros, (count, count, width))

        x += bicubic(table("pos_embed", shape.positions), rows, columns)
        tile = table("pos_embed_window", shape.windows[0])
        x += jnp.tile(tile, (rows // len(tile), columns // len(tile), 1))

        stages, index = [], 0
        for stage, count in enumerate(shape.blocks):
            for block in range(count):
                # The block that begins a stage still has the windows of the stage before.
                window = shape.windows[stage - (stage > 0 and block == 0)]
                window = 0 if index in shape.global_blocks else window
                sizes = shape.widths[stage], shape.heads[stage], window
                x = Block(*sizes, self.dtype, name=f"blocks.{index}")(x)
                index += 1
            stages.append(x)

        top = linear(256, name="neck.convs.0")(stages[3]).repeat(2, 0).repeat(2, 1)
        return Embedding(
            linear(32, name="fine")(stages[0]),
            linear(64, name="middle")(stages[1]),
            linear(256, name="neck.convs.1")(stages[2]) + top,
        )
