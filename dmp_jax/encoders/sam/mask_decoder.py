"""SAM 2.1's prompt encoder and mask decoder, under the published names."""

from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from dmp_jax.common.numerics import cell_centres, product
from dmp_jax.encoders.layers import Linear, attend, gelu
from dmp_jax.encoders.sam.hiera import Embedding

# What a token stands for. SAM ends every prompt with `END`. `UNUSED` only fills a static shape.
OUTSIDE, INSIDE, TOP_LEFT, BOTTOM_RIGHT, END, UNUSED = range(6)

_WIDTH, _HEADS, _LAYERS, _MASKS = 256, 8, 2, 4
_norm = partial(nn.LayerNorm, epsilon=1e-5)


class Prompt(NamedTuple):
    """One object's clicks and box corners, with the image spanning [0, 1], and an earlier mask."""

    xy: Float[Array, "N 2"]
    kinds: Int[Array, " N"]
    logits: Float[Array, "4h 4w"]
    has_logits: Bool[Array, ""]


class Mlp(nn.Module):
    """Dense layers with ReLU between them."""

    widths: tuple[int, ...]
    dtype: str

    @nn.compact
    def __call__(self, x: Float[Array, "... I"]) -> Float[Array, "... O"]:
        for name, width in zip(("proj_in", "layers.0"), self.widths[:-1], strict=False):
            x = nn.relu(Linear(width, self.dtype, name=name)(x))
        return Linear(self.widths[-1], self.dtype, name="proj_out")(x)


class Attention(nn.Module):
    """Attention at an inner `width`, to the keys that are `used`."""

    width: int
    dtype: str

    @nn.compact
    def __call__(
        self,
        q: Float[Array, "Q C"],
        k: Float[Array, "K C"],
        v: Float[Array, "K C"],
        used: Bool[Array, " K"] | None = None,
    ) -> Float[Array, "Q C"]:
        q, k, v = (
            Linear(self.width, self.dtype, name=f"{name}_proj")(x).reshape(1, len(x), _HEADS, -1)
            for name, x in zip("qkv", (q, k, v), strict=True)
        )
        mixed = attend(q, k, v, self.dtype, used).reshape(-1, self.width)
        return Linear(_WIDTH, self.dtype, name="o_proj")(mixed)


class TwoWayTransformer(nn.Module):
    """The prompt's tokens and the image's cells attend to each other in turn."""

    dtype: str

    @nn.compact
    def __call__(
        self,
        prompt: Float[Array, "N C"],
        used: Bool[Array, " N"],
        cells: Float[Array, "cells C"],
        places: Float[Array, "cells C"],
    ) -> tuple[Float[Array, "N C"], Float[Array, "cells C"]]:
        across, tokens = partial(Attention, _WIDTH // 2, self.dtype), prompt
        for index in range(_LAYERS):
            at = f"layers.{index}."
            q = tokens + prompt if index else tokens
            among = Attention(_WIDTH, self.dtype, name=at + "self_attn")(q, q, tokens, used)
            tokens = _norm(name=at + "layer_norm1")(tokens + among if index else among)
            placed = cells + places
            tokens += across(name=at + "cross_attn_token_to_image")(tokens + prompt, placed, cells)
            tokens = _norm(name=at + "layer_norm2")(tokens)
            tokens += Mlp((8 * _WIDTH, _WIDTH), self.dtype, name=at + "mlp")(tokens)
            tokens = _norm(name=at + "layer_norm3")(tokens)
            back = across(name=at + "cross_attn_image_to_token")
            cells += back(placed, tokens + prompt, tokens, used)
            cells = _norm(name=at + "layer_norm4")(cells)
        tokens += across(name="final_attn_token_to_image")(tokens + prompt, cells + places, cells)
        return _norm(name="layer_norm_final_attn")(tokens), cells


def _folded(x: Float[Array, "H W C"]) -> Float[Array, "h w 4C"]:
    """Each 2x2 block as one cell, so that a convolution of that size and stride is a product."""
    rows, columns = (n // 2 for n in x.shape[:2])
    return x.reshape(rows, 2, columns, -1).swapaxes(1, 2).reshape(rows, columns, -1)


def _unfolded(x: Float[Array, "h w 4C"]) -> Float[Array, "H W C"]:
    rows, columns = x.shape[:2]
    return x.reshape(rows, columns, 2, -1).swapaxes(1, 2).reshape(2 * rows, 2 * columns, -1)


class MaskDecoder(nn.Module):
    """Gives the logits of four masks at stride 4, and an estimate of the IoU of each.

    The first mask is for a prompt that leaves no doubt. The others are a whole, a part and a
    smaller part, for one that does.
    """

    dtype: str

    @nn.compact
    def __call__(
        self, image: Embedding, prompt: Prompt
    ) -> tuple[Float[Array, "4h 4w 4"], Float[Array, " 4"]]:
        linear, size = partial(Linear, dtype=self.dtype), image.coarse.shape[:2]

        def table(name: str, *shape: int) -> Array:
            return self.param(name, nn.initializers.zeros, shape)

        frequencies = 2 * jnp.pi * table("positional_embedding", 2, _WIDTH // 2)

        def placed(xy: Float[Array, "N 2"]) -> Float[Array, "N C"]:
            phase = (2 * xy[:, :1] - 1) * frequencies[0] + (2 * xy[:, 1:] - 1) * frequencies[1]
            return jnp.concatenate([jnp.sin(phase), jnp.cos(phase)], -1)

        marks = table("kinds", END + 1, _WIDTH)[jnp.minimum(prompt.kinds, END)]
        marks += placed(prompt.xy) * (prompt.kinds < END)[:, None]
        outputs = table("outputs", 2 + _MASKS, _WIDTH)
        used = jnp.pad(prompt.kinds != UNUSED, (len(outputs), 0), constant_values=True)

        earlier = prompt.logits[..., None]
        for index, width in enumerate((4, 16), 1):
            earlier = linear(width, name=f"mask_embed.conv{index}")(_folded(earlier))
            earlier = gelu(nn.LayerNorm(name=f"mask_embed.layer_norm{index}")(earlier))
        earlier = linear(_WIDTH, name="mask_embed.conv3")(earlier)
        cells = image.coarse + jnp.where(prompt.has_logits, earlier, table("no_mask", 1, _WIDTH))

        tokens, cells = TwoWayTransformer(self.dtype, name="transformer")(
            jnp.concatenate([outputs, marks]),
            used,
            cells.reshape(-1, _WIDTH),
            placed(cell_centres(*size)),
        )
        x = _unfolded(linear(4 * 64, name="upscale_conv1")(cells.reshape(*size, -1)))
        x = gelu(nn.LayerNorm(name="upscale_layer_norm")(x + image.middle))
        x = gelu(_unfolded(linear(4 * 32, name="upscale_conv2")(x)) + image.fine)

        def head(name: str, width: int, token: int) -> Array:
            return Mlp((_WIDTH, _WIDTH, width), self.dtype, name=name)(tokens[token])

        kernels = [head(f"output_hypernetworks_mlps.{i}", 32, 2 + i) for i in range(_MASKS)]
        quality = jax.nn.sigmoid(head("iou_prediction_head", _MASKS, 1))
        return product("hwc,mc->hwm", x, jnp.stack(kernels), self.dtype), quality
