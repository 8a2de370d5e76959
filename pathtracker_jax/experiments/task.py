"""Learning to answer yes or no, as a task for the shared loop."""

import dataclasses
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import optax
from flax import traverse_util
from jaxtyping import Array, Int

from dmp_jax.common import devices, weightfile
from dmp_jax.common.weightfile import WORKDIR_FILE, Variables
from dmp_jax.training.step import AXIS, Batch, Outcome
from pathtracker_jax.experiments.config import Run
from pathtracker_jax.models import kinetics
from pathtracker_jax.models.i3d import I3D
from pathtracker_jax.models.motion import MotionTracker
from pathtracker_jax.models.network import Module, Network, initial_variables
from pathtracker_jax.stimuli import generate

_MIXTURE: tuple[dict[str, Any], ...] = (
    {"speed": "normal", "encoding": "mixed", "variant": "original"},
    {"speed": "normal", "encoding": "engineered", "variant": "shortcut_free"},
    {"speed": "fast", "encoding": "engineered", "variant": "original"},
    {"speed": "very_fast", "encoding": "mixed", "variant": "original"},
)
# A positive says where the target ends. A negative rules out one dot, and teaches far less.
_NEGATIVE_EVERY = 16


class AnswerTask:
    """Cross-entropy against the label. A batch holds `videos` and `labels`, or just `numbers`."""

    frozen = None

    def __init__(self, run: Run) -> None:
        self.run = run
        task = run.task
        self.module: Module
        if task.model == "i3d":
            dtype = devices.product_dtype(task.dtype)
            self.module = I3D(task.width, task.inputs, bool(task.kinetics), dtype, AXIS)
        else:
            self.module = MotionTracker(round(MotionTracker.hidden * task.width))
        changes = _MIXTURE if task.mixture else ({},)
        self._conditions = [dataclasses.replace(run.condition, **change) for change in changes]
        self._pretrained = kinetics.load(Path(task.kinetics)) if task.kinetics else {}
        if self._pretrained:
            weightfile.check(task.kinetics, self._pretrained, self._trunk, "I3D")

    def _trunk(self, key: Array) -> Variables:
        variables = initial_variables(self.module, key)
        del variables["params"]["logits"]
        return variables

    def init(self, key: Array) -> Variables:
        """Random weights, or the checkpoint's under a new last layer."""
        fresh = initial_variables(self.module, key)
        return {kind: fresh[kind] | self._pretrained.get(kind, {}) for kind in fresh}

    def _generate(self, numbers: Int[Array, " B"]) -> tuple[Array, Array]:
        if self.run.task.mixture:
            numbers = 2 * numbers + (numbers % _NEGATIVE_EVERY == 0)
        shares = jnp.array_split(numbers, len(self._conditions))
        parts = [
            generate(condition, self.run.loop.seed, share)
            for condition, share in zip(self._conditions, shares, strict=True)
            if len(share)
        ]
        videos, labels, _ = map(jnp.concatenate, zip(*parts, strict=True))
        return videos, labels

    def loss(self, variables: Variables, frozen: None, batch: Batch, key: Array) -> Outcome:
        """The mean loss of this device's examples."""
        given = "videos" in batch
        videos, labels = (
            (batch["videos"], batch["labels"]) if given else self._generate(batch["numbers"])
        )
        answer, updates = self.module.apply(
            variables, videos, train=True, mutable="batch_stats", rngs={"dropout": key}
        )
        entropy = optax.sigmoid_binary_cross_entropy(answer.votes, labels[:, None]).mean()
        leaves = traverse_util.flatten_dict(variables["params"], sep="/")
        kernels = [x for name, x in leaves.items() if name.endswith("kernel")]
        penalty = self.run.task.l2 / 2 * optax.tree.norm(kernels, squared=True)
        metrics = {"entropy": entropy, "accuracy": jnp.mean((answer.logit > 0) == labels)}
        return Outcome(entropy + penalty, updates.get("batch_stats", {}), metrics, {})

    def export(self, variables: Variables) -> dict[str, bytes]:
        """The file that `--weights` takes."""
        variables = {kind: tree for kind, tree in variables.items() if tree}
        return {WORKDIR_FILE: Network(self.module, variables, self.run.settings()).serialise()}

    def settings(self) -> dict[str, object]:
        """What a resumed run must share with the first."""
        return dataclasses.asdict(self.run.condition) | dataclasses.asdict(self.run.task)
