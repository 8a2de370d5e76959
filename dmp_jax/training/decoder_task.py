"""Training of the decoder on made-up clips, as a task for the loop.

Each sample tracks two frames. The second reads the decoder's own mask of the first, so that it
meets its own mistakes, as it will in a real video.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from dmp_jax.common.config import EncoderConfig
from dmp_jax.common.weightfile import WORKDIR_FILE, Variables
from dmp_jax.core.colour import brighten, to_lab
from dmp_jax.core.windowed import cues, memory
from dmp_jax.core.windowed.readout import Metric
from dmp_jax.data.episodes import ANCHOR, BANK, PREVIOUS
from dmp_jax.encoders import adapter, decoder
from dmp_jax.training.clip_task import ClipTask, features_of, soft_iou
from dmp_jax.training.config import DecoderConfig, TaskConfig
from dmp_jax.training.step import Batch, Outcome

_PIXEL_WEIGHT = 3.0
_QUALITY_WEIGHT = 0.3


def mask_losses(decoded: decoder.Decoded, truth: Float[Array, "B S S"]) -> dict[str, Array]:
    """Cross-entropy, the soft Jaccard loss, the error of the estimated IoU, and the true IoU."""
    truth, found = (truth > 0.5).astype(jnp.float32), (decoded.logits > 0).astype(jnp.float32)
    real = soft_iou(found, truth)
    errors = optax.sigmoid_binary_cross_entropy(decoded.quality, real)
    return {
        "pixels": optax.sigmoid_binary_cross_entropy(decoded.logits, truth).mean(),
        "jaccard": jnp.mean(
            (1 - soft_iou(jax.nn.sigmoid(decoded.logits), truth)) * truth.max((1, 2))
        ),
        "quality": jnp.mean(errors * found.max((1, 2))),
        "iou": real.mean(),
    }


class DecoderTask(ClipTask):
    """Predicts an object's exact mask from its cues."""

    name = "decoder"

    def __init__(self, shared: TaskConfig, config: DecoderConfig) -> None:
        super().__init__(shared, config)
        self.frozen = adapter.load(config.adapter, self.encoder)
        self.first = decoder.load(config.init) if config.init else None

    def init(self, key: Array) -> Variables:
        """Random weights, or those of `init`."""
        return self.first or dict(decoder.Decoder().init(key, decoder.blank_cues()))

    def _cues(self, frame: int, sample: Batch) -> cues.Cues:
        """The cues for `frame`, given the mask of the frame `before` it."""

        def view(frame: int) -> memory.View:
            return jax.tree.map(lambda x: x[frame], sample["views"])

        held = memory.start(view(ANCHOR), sample["masks"][ANCHOR], 1)
        entry = memory.reference(view(BANK).features, sample["masks"][BANK])
        held = memory.write(held, entry, jnp.int32(0), sample["banked"])
        held = held._replace(previous=memory.previous(view(frame - 1), sample["before"]))
        metric = Metric(EncoderConfig.dino_share * sample["dino"], self.dtype)
        return cues.gather(metric, held, view(frame))[0]

    def loss(
        self, variables: Variables, frozen: adapter.Adapter, batch: Batch, key: Array
    ) -> Outcome:
        """The mean loss of this device's examples."""
        del key  # The loader holds all the randomness.
        lab = to_lab(jax.vmap(jax.vmap(brighten))(batch["rgb"].astype(jnp.float32)))
        views = memory.View(lab, adapter.adapt(frozen, features_of(batch), self.dtype))
        samples = {"views": views} | {name: batch[name] for name in ("masks", "banked", "dino")}
        masks, found, parts = batch["masks"], [batch["masks"][:, PREVIOUS]], []
        for frame in (PREVIOUS + 1, PREVIOUS + 2):
            given = jax.lax.map(partial(self._cues, frame), samples | {"before": found[-1]})
            decoded: Any = decoder.Decoder().apply({"params": variables["params"]}, given)
            parts.append(mask_losses(decoded, masks[:, frame]))
            found.append((decoded.logits > 0).astype(jnp.float32))
        metrics = jax.tree.map(lambda a, b: (a + b) / 2, *parts)
        total = _PIXEL_WEIGHT * metrics["pixels"] + metrics["jaccard"]
        total += _QUALITY_WEIGHT * metrics["quality"]
        shown = jnp.stack([masks[0, ANCHOR], masks[0, BANK], *(x[0] for x in found)])
        tinted = batch["rgb"][0] // 2 + (127 * shown[..., None] * jnp.eye(3)[1]).astype(jnp.uint8)
        return Outcome(total, {}, metrics, {"decoder": jnp.concatenate(tinted, axis=1)})

    def export(self, variables: Variables) -> dict[str, bytes]:
        """The file that `--decoder` takes."""
        return {WORKDIR_FILE: decoder.serialise(variables)}
