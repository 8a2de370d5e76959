"""Self-supervised training of the ResNet (section 4.1), as a task for the loop."""

import dataclasses
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from dmp_jax.common import devices, weightfile
from dmp_jax.common.config import EncoderConfig, MatchingConfig
from dmp_jax.common.errors import InputError
from dmp_jax.common.settings import check
from dmp_jax.common.weightfile import WORKDIR_FILE, Variables
from dmp_jax.core.colour import to_lab
from dmp_jax.encoders import published, weights
from dmp_jax.encoders.embedder import Architecture, Embedder
from dmp_jax.encoders.features import TOKEN, Dino
from dmp_jax.training import losses
from dmp_jax.training.config import TaskConfig
from dmp_jax.training.step import AXIS, Batch, Outcome


class ReconstructionTask:
    """Predicts a hidden chroma channel and, with a teacher, DINOv2's matches too.

    `init` names weights to fine-tune, whose heads then take the place of those in `config`.
    """

    def __init__(self, config: TaskConfig, init: str = "") -> None:
        check(config)
        if config.crop % TOKEN:
            raise InputError(f"crop must be a multiple of {TOKEN}, not {config.crop}")
        if config.min_gap > config.max_gap:
            raise InputError(f"min_gap ({config.min_gap}) exceeds max_gap ({config.max_gap})")
        self.config = config
        self.dtype = devices.product_dtype(config.dtype)
        heads = (config.width, config.distil_width) if config.distil else (config.width,)
        self._first: Variables | None
        architecture, self._first = _start(init) if init else (Architecture("lab", heads), None)
        self.embedder = Embedder(architecture, config.stride, self.dtype, AXIS)
        self.matching = MatchingConfig(
            radius=config.radius,
            temperature=config.temperature,
            rivalry=0.0,
            forward_prediction=config.two_branch,
            backward_prediction=config.two_branch,
        )
        self.frozen = None
        if config.distil and len(architecture.heads) > 1:
            self.frozen = Dino(*published.load_dino(config.teacher, EncoderConfig.dino_depth))

    def init(self, key: Array) -> Variables:
        """Random weights, or those to fine-tune."""
        return self._first or dict(self.embedder.init(key, jnp.zeros((1, 16, 16, 3), jnp.uint8)))

    def loss(self, variables: Variables, frozen: Dino | None, batch: Batch, key: Array) -> Outcome:
        """The mean loss of this device's examples."""
        del key  # The loader holds all the randomness.
        frames = batch["frames"]

        def flat(x: Array) -> Array:
            return x.reshape(-1, *x.shape[2:])

        def clips(x: Array) -> Array:
            return x.reshape(len(frames), -1, *x.shape[1:])

        heads, updates = self.embedder.apply(
            variables, flat(frames), flat(batch["gains"]), train=True, mutable="batch_stats"
        )
        lab = to_lab(frames)
        hidden = batch["hidden"].reshape(-1, 1, 1, 1, 1)
        chroma = jnp.select([hidden == k for k in range(3)], jnp.split(lab, 3, -1))
        # Encoding costs far more than matching, so each clip is matched backwards in time too.
        features, chroma = (jnp.concatenate([x, x[:, ::-1]]) for x in (clips(heads[0]), chroma))
        reconstruct = jax.vmap(partial(losses.reconstruct_chroma, self.matching))
        copied = reconstruct(features.astype(self.dtype), chroma)
        errors = jax.vmap(losses.chroma_loss)(copied, chroma[:, -1]).reshape(2, -1)
        total = jnp.mean(errors * batch["weight"]) / (1 - self.config.full_colour)
        metrics = {"reconstruction": total}
        if frozen is not None:
            ends = np.array([0, -1])
            tokens = clips(frozen.tokens(flat(frames[:, ends]), self.dtype))
            distil = jax.vmap(partial(losses.distillation_loss, dtype=self.dtype))
            metrics["distillation"] = distil(clips(heads[1]), tokens, lab[:, ends]).mean()
            total += self.config.distil * metrics["distillation"]
        pictures = {"reconstruction": _picture(frames[0], chroma[0], copied[0])}
        return Outcome(total, updates["batch_stats"], metrics, pictures)

    def export(self, variables: Variables) -> dict[str, bytes]:
        """The file that `--weights` takes."""
        return {WORKDIR_FILE: weights.serialise(self.embedder.architecture, variables)}

    def settings(self) -> dict[str, object]:
        """What a resumed run must share with the first."""
        first = weightfile.digest(self._first)[:16] if self._first else "random"
        return dataclasses.asdict(self.config) | {"init": first}


def _start(source: str) -> tuple[Architecture, Variables]:
    """The network to fine-tune."""
    architecture, variables = weights.load("distilled" if source == "shipped" else source)
    if architecture.colour != "lab":
        raise InputError(
            f"{source} sees RGB, but training hides a channel of Lab: start from "
            f"{', '.join(weights.SHIPPED)} or weights that `dmp train` wrote"
        )
    return architecture, variables


def _picture(
    frames: UInt8[Array, "T H W 3"], chroma: Float[Array, "T H W 1"], copied: Float[Array, "H W 1"]
) -> UInt8[Array, "H 4*W 3"]:
    """A reference, the target, its hidden channel, and the reconstruction of that channel."""
    grey = jnp.clip(128 + 160 * jnp.concatenate([chroma[-1], copied], axis=1), 0, 255)
    return jnp.concatenate([frames[0], frames[-1], jnp.tile(grey.astype(jnp.uint8), 3)], axis=1)
