"""Training of the features through the readout, on made-up clips, as a task for the loop."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dmp_jax.common.config import EncoderConfig
from dmp_jax.common.weightfile import WORKDIR_FILE, Variables
from dmp_jax.core.windowed import memory, readout
from dmp_jax.core.windowed.readout import Features, Metric
from dmp_jax.data.episodes import ANCHOR, PREVIOUS
from dmp_jax.encoders import adapter
from dmp_jax.encoders.features import encode_window
from dmp_jax.training.clip_task import ClipTask, features_of, soft_iou
from dmp_jax.training.step import Batch, Outcome

_FRAMES = slice(ANCHOR, None, PREVIOUS + 1 - ANCHOR)  # The anchor, and the first frame to track.
_CELL_WEIGHT = 2.0


class AdapterTask(ClipTask):
    """The anchor's votes should give the mask, both with DINOv2 and without."""

    name, frozen = "adapter", None

    def init(self, key: Array) -> Variables:
        """The identity."""
        del key
        like = jax.eval_shape(
            lambda x: encode_window(self.encoder, x, self.dtype), jnp.zeros((32, 32, 3))
        )
        return {"params": adapter.identity(like)}

    def _loss(self, features: Features, masks: Float[Array, "2 S S"]) -> Float[Array, ""]:
        keys, query = (jax.tree.map(lambda x, i=i: x[i], features) for i in range(2))  # type: ignore[misc]
        labels, truth = (memory.pooled(mask, readout.STRIDE) for mask in masks)
        total = jnp.zeros(())
        for share in (0.0, EncoderConfig.dino_share):
            weights = readout.affinity(Metric(share, "float32"), keys, readout.as_query(query))
            mass = readout.votes(weights, labels)[2:]
            # The quotient's derivative squares the divisor, so bring that near 1 first.
            mass /= jax.lax.stop_gradient(mass.sum(0) + 1e-30)
            vote = jnp.clip(mass[0] / (mass.sum(0) + 1e-6), 1e-3, 1 - 1e-3)
            entropy = -jnp.mean(truth * jnp.log(vote) + (1 - truth) * jnp.log1p(-vote))
            total += _CELL_WEIGHT * entropy + 1 - soft_iou(vote, truth)
        return total

    def loss(self, variables: Variables, frozen: None, batch: Batch, key: Array) -> Outcome:
        """The mean loss of this device's examples."""
        del frozen, key
        features = jax.tree.map(lambda x: x[:, _FRAMES], features_of(batch))
        features = adapter.adapt(variables["params"], features, "float32")
        return Outcome(
            jax.vmap(self._loss)(features, batch["masks"][:, _FRAMES]).mean(), {}, {}, {}
        )

    def export(self, variables: Variables) -> dict[str, bytes]:
        """The file that `--adapter` takes."""
        return {WORKDIR_FILE: adapter.serialise(variables["params"], self.encoder)}
