"""The decoder: a small U-Net from an object's cues to its mask, and to that mask's IoU."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dmp_jax.common.weightfile import Variables
from dmp_jax.core.windowed import cues
from dmp_jax.core.windowed.cues import Cues, depth_to_space, space_to_depth
from dmp_jax.encoders import weights

WIDTHS = (16, 32, 48, 64, 64)  # At strides 2 to 32 of the window.


class Decoded(NamedTuple):
    """The logits of each pixel being the object, and of the IoU of those above 0."""

    logits: Float[Array, "*B S S"]
    quality: Float[Array, "*B"]


def blank_cues() -> Cues:
    """The smallest input, from which the weights get their shapes."""
    shapes = (16, 16, cues.PIXEL_CUES), (4, 4, cues.CELL_CUES), (4, 4)
    return Cues(*(jnp.zeros((1, *shape)) for shape in shapes))


def _conv(x: Array, features: int) -> Array:
    return nn.Conv(features, (3, 3))(x)


def _residual(x: Array) -> Array:
    y = nn.relu(_conv(nn.relu(x), x.shape[-1]))
    return x + nn.Conv(x.shape[-1], (3, 3), kernel_init=nn.initializers.zeros)(y)


def _weighted_mean(x: Float[Array, "B h w C"], weight: Float[Array, "B h w 1"]) -> Array:
    return (x * weight).sum((1, 2)) / (weight.sum((1, 2)) + 1e-2)


class Decoder(nn.Module):
    """Takes windows of any side that is a multiple of 32 pixels."""

    @nn.compact
    def __call__(self, given: Cues) -> Decoded:
        def down(x: Array, level: int) -> Array:
            return nn.Dense(WIDTHS[level])(space_to_depth(x))

        def up(x: Array, level: int) -> Array:
            return depth_to_space(nn.Dense(4 * WIDTHS[level])(nn.relu(x)))

        def grouped(x: Array) -> Array:
            """Shares evidence among the tokens that look alike, wherever they are."""
            values = nn.Dense(32)(nn.relu(x)).reshape(len(x), -1, 32)
            return x + nn.Dense(x.shape[-1])(given.grouping @ values).reshape(x.shape)

        x2 = nn.relu(nn.Dense(WIDTHS[0])(given.pixels))
        x2 += nn.relu(_conv(x2, WIDTHS[0]))
        x4 = nn.relu(_conv(nn.relu(down(x2, 1)), WIDTHS[1]))
        x8 = _residual(down(x4, 2) + nn.Dense(WIDTHS[2])(given.cells))
        x16 = _residual(grouped(down(nn.relu(x8), 3)))
        x32 = _residual(down(nn.relu(x16), 4))
        summary = jnp.concatenate([x32.mean((1, 2)), x32.max((1, 2))], -1)
        x32 += nn.Dense(WIDTHS[4])(nn.relu(nn.Dense(WIDTHS[4])(summary)))[:, None, None]
        x16 = grouped(_residual(x16 + up(x32, 3)))
        x8 = _residual(x8 + up(x16, 2))
        x4 = _residual(x4 + up(x8, 1))
        x2 += up(x4, 0)
        x2 += nn.relu(_conv(nn.relu(x2), WIDTHS[0]))
        logits = depth_to_space(nn.Dense(4)(x2) + nn.Dense(4, use_bias=False)(given.pixels))[..., 0]
        return Decoded(logits, self._quality(*jax.lax.stop_gradient((logits, x8, given.cells))))

    @nn.nowrap
    def _quality(self, logits: Array, hidden: Array, cells: Array) -> Float[Array, " B"]:
        """From the IoU that the logits expect of themselves, and from the evidence on each side."""
        inside, chance = logits > 0, nn.sigmoid(logits)
        overlap, union = (x.sum((1, 2)) + 1 for x in (chance * inside, jnp.maximum(chance, inside)))
        expected = jax.scipy.special.logit(jnp.clip(overlap / union, 0.01, 0.99))
        side = cells.shape[1]
        owned = inside.reshape(-1, side, 8, side, 8, 1).mean((2, 4))
        x = nn.relu(nn.Dense(32)(jnp.concatenate([nn.tanh(hidden / 4), cells], -1)))
        parts = [_weighted_mean(x, owned), _weighted_mean(x, 1 - owned), expected[:, None]]
        x = nn.relu(nn.Dense(32)(jnp.concatenate(parts, -1)))
        return expected + nn.Dense(1, kernel_init=nn.initializers.zeros)(x)[:, 0]


def serialise(variables: Variables) -> bytes:
    """The file that `load` reads."""
    return weights.serialise_part("decoder", {"params": variables["params"]})


def load(source: str) -> Variables:
    """Loads "shipped", a workdir of `dmp train --task decoder`, or the file that one holds."""
    return weights.load_part("decoder", source, lambda key: Decoder().init(key, blank_cues()))
