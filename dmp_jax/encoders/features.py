"""The features that the tracker matches: the ResNet's, DINOv2's, or both side by side."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, UInt8

from dmp_jax.common.config import EncoderConfig
from dmp_jax.common.numerics import pad_to_multiple, unit
from dmp_jax.common.weightfile import Variables
from dmp_jax.core.upsample import bilinear
from dmp_jax.core.windowed.readout import STRIDE, Features
from dmp_jax.encoders import published, weights
from dmp_jax.encoders.backbone import Backbone
from dmp_jax.encoders.dinov2 import DinoShape, DinoV2
from dmp_jax.encoders.embedder import Architecture, Embedder, standardise
from dmp_jax.encoders.resnet import WIDTHS

TOKEN = 16  # Frame pixels per DINOv2 token.
_MOST_TOKENS = 20  # Along the side of a window.


@struct.dataclass
class Dino:
    """A loaded DINOv2."""

    shape: DinoShape = struct.field(pytree_node=False)
    variables: Variables

    def tokens(
        self, rgb: UInt8[Array, "B H W 3"], dtype: str, grid: tuple[int, int] | None = None
    ) -> Float[Array, "B h w C"]:
        """Features of length 1 on a `grid`: by default, one for `TOKEN` x `TOKEN` pixels."""
        size = [
            n * self.shape.patch for n in grid or np.floor_divide(rgb.shape[1:3], TOKEN).tolist()
        ]
        images = jax.image.resize(standardise(rgb), (len(rgb), *size, 3), "cubic")
        return unit(jnp.asarray(DinoV2(self.shape, dtype).apply(self.variables, images)))


@struct.dataclass
class Encoder:
    """The loaded networks. A user's `backbone` takes the ResNet's place."""

    architecture: Architecture = struct.field(pytree_node=False)
    resnet: Variables
    dino: Dino | None
    backbone: Backbone | None = None

    def channels(self, config: EncoderConfig) -> int:
        """The width of the features that `encode` gives."""
        if self.backbone:
            return len(self.backbone.signature)
        resnet = (sum(self.architecture.heads) or WIDTHS[-1]) if config.dino_share < 1 else 0
        return resnet + (self.dino.shape.width if self.dino else 0)


def load_encoder(config: EncoderConfig) -> Encoder:
    """Reads the weights that `config` names, downloading DINOv2 on first use."""
    architecture, resnet = weights.load(config.weights)
    dino = Dino(*published.load_dino(config.dino, config.dino_depth)) if config.dino_share else None
    return jax.device_put(Encoder(architecture, resnet, dino))


def _cells(encoder: Encoder, rgb: Array, stride: int, dtype: str) -> Float[Array, "h w C"]:
    """The ResNet's heads side by side, at length 1."""
    if encoder.backbone:
        return encoder.backbone.cells(rgb, stride)
    heads: Any = Embedder(encoder.architecture, stride, dtype).apply(encoder.resnet, rgb[None])
    return jnp.concatenate(heads, -1)[0] / math.sqrt(len(heads))


@jax.named_scope("encode")
def encode_window(encoder: Encoder, rgb: Float[Array, "S S 3"], dtype: str) -> Features:
    """The features of an object's window, with the two networks' kept apart."""
    tokens = None
    if encoder.dino is not None:
        # DINOv2 is slow, and knows things rather than edges, so it may see fewer pixels.
        side, seen = len(rgb) // TOKEN, min(len(rgb) // TOKEN, _MOST_TOKENS)
        tokens = encoder.dino.tokens(rgb[None], dtype, (seen, seen))[0]
        tokens = unit(jax.image.resize(tokens, (side, side, tokens.shape[-1]), "cubic"))
    return Features(_cells(encoder, rgb, STRIDE, dtype), tokens)


@jax.named_scope("encode")
def encode(
    config: EncoderConfig, encoder: Encoder, rgb: UInt8[Array, "H W 3"]
) -> Float[Array, "h w C"]:
    """Features of length 1. The frame's last row and column are repeated to fill whole cells."""
    rgb, parts = pad_to_multiple(rgb, config.stride), []
    if config.dino_share < 1:
        cells = _cells(encoder, rgb, config.stride, config.dtype)
        parts.append(math.sqrt(1 - config.dino_share) * cells)
    if encoder.dino is not None:
        tokens = encoder.dino.tokens(pad_to_multiple(rgb, TOKEN)[None], config.dtype)[0]
        cells = bilinear(tokens, TOKEN // config.stride)
        cells = cells[: rgb.shape[0] // config.stride, : rgb.shape[1] // config.stride]
        parts.append(math.sqrt(config.dino_share) * unit(cells))
    return jnp.concatenate(parts, axis=-1)
