"""Layers that the published transformers share, as PyTorch computes them."""

import math

import cv2
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from dmp_jax.common.numerics import pack, product, unpack

_QUERIES = 336
_FEW_TOKENS = 100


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


def _attend_at_once(q: Array, k: Array, v: Array, keys: Array | None = None) -> Array:
    """Not `jax.nn.dot_product_attention`: in bfloat16 it names an algorithm that a T4 lacks."""
    weights = jax.nn.softmax(product("bqhd,bkhd->bhqk", q, k, q.dtype), where=keys)
    return product("bhqk,bkhd->bqhd", weights, v, q.dtype)


def attend(
    q: Float[Array, "B Q heads D"],
    k: Float[Array, "B K heads D"],
    v: Float[Array, "B K heads D"],
    dtype: str,
    keys: Bool[Array, " K"] | None = None,
) -> Float[Array, "B Q heads D"]:
    """Scaled dot-product attention, to all keys or to those that `keys` picks."""
    q, k, v = (x.astype(dtype) for x in (q / math.sqrt(q.shape[-1]), k, v))
    if keys is not None or q.shape != k.shape or q.shape[1] < _FEW_TOKENS:
        return _attend_at_once(q, k, v, keys)
    return jax.lax.platform_dependent(q, k, v, cpu=_attend_in_cache, default=_attend_at_once)


def gelu(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """The exact form. `jax.nn.gelu` has it too, through `erfc`, which is slower on CPU."""
    return 0.5 * x * (1 + jax.lax.erf(x * math.sqrt(0.5)))


def bicubic(table: Float[Array, "n n C"], rows: int, columns: int) -> Float[Array, "h w C"]:
    """Resizes with PyTorch's bicubic kernel, which is OpenCV's and not JAX's."""
    side = len(table)
    down, across = (
        cv2.resize(np.eye(side, dtype=np.float32), (side, n), interpolation=cv2.INTER_CUBIC)
        for n in (rows, columns)
    )
    return jnp.einsum("hy,wx,yxc->hwc", down, across, table, precision="highest")
