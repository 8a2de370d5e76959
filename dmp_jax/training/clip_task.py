"""What the two tasks that learn from made-up clips share: the encoder, and the clips it encodes."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from dmp_jax.common import devices, weightfile
from dmp_jax.common.config import EncoderConfig
from dmp_jax.common.errors import InputError
from dmp_jax.common.settings import check
from dmp_jax.core.colour import brighten
from dmp_jax.core.windowed.readout import Features
from dmp_jax.data import corpus
from dmp_jax.encoders import published
from dmp_jax.encoders.features import Dino, Encoder, encode_window, load_encoder
from dmp_jax.training.config import SHARED_SETTINGS, DecoderConfig, TaskConfig
from dmp_jax.training.step import Batch


def soft_iou(mask: Float[Array, "*B h w"], truth: Float[Array, "*B h w"]) -> Float[Array, "*B"]:
    """The IoU of two maps of probabilities; 1 if both are empty."""
    overlap = (mask * truth).sum((-2, -1))
    return (overlap + 1) / ((mask + truth).sum((-2, -1)) - overlap + 1)


def features_of(batch: Batch) -> Features:
    """The features that the samples of `data.episodes` hold."""
    return Features(*(batch[name].astype(jnp.float32) for name in Features._fields))


@partial(jax.jit, static_argnums=2)
def _encode(encoder: Encoder, rgb: UInt8[Array, "S S 3"], dtype: str) -> Features:
    return encode_window(encoder, brighten(rgb.astype(jnp.float32)), dtype)


class ClipTask:
    """The encoder stays as it is, so each clip is encoded once."""

    name: str

    def __init__(self, shared: TaskConfig, config: DecoderConfig) -> None:
        check(shared)
        check(config)
        if shared.crop % 32:
            raise InputError(f"crop must be a multiple of 32 for this task, not {shared.crop}")
        self.shared, self.config = shared, config
        self.dtype = devices.product_dtype(shared.dtype)
        self.encoder = load_encoder(EncoderConfig(weights=config.weights, dino=shared.teacher))

    def corpus(self, examples: Sequence[dict[str, Any]], folder: Path, seed: int) -> corpus.Corpus:
        """The made-up clips for a dataset's `examples`, kept under `folder`."""
        whole = Dino(*published.load_dino(self.shared.teacher, depth=1))
        tokens = partial(jax.jit(Dino.tokens, static_argnums=2), jax.device_put(whole))
        encoder = weightfile.digest(self.encoder)[:12]
        return corpus.Corpus(
            examples,
            folder / f"v{corpus.VERSION}-{encoder}-{self.shared.crop}-{seed}",
            self.config.clips,
            self.shared.crop,
            seed,
            lambda rgb: _encode(self.encoder, rgb, self.dtype),
            lambda rgb: tokens(rgb, self.dtype),
        )

    def settings(self) -> dict[str, object]:
        """What a resumed run must share with the first."""
        shared = {name: getattr(self.shared, name) for name in SHARED_SETTINGS}
        return {"task": self.name, **shared, **dataclasses.asdict(self.config)}
