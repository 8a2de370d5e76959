"""Training of the points' refiner on made-up clips, as a task for the loop.

Each sample tracks three frames, and each frame starts from the refiner's own result in the last.
"""

from functools import partial

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from dmp_jax.common.settings import check
from dmp_jax.common.weightfile import WORKDIR_FILE, Variables
from dmp_jax.core.points import memory, patches, search
from dmp_jax.core.points.memory import Memory
from dmp_jax.core.points.patches import SIDE, Patches, Pose
from dmp_jax.data.tracks import POINTS, REMEMBERED
from dmp_jax.encoders import refiner
from dmp_jax.training.config import DecoderConfig
from dmp_jax.training.step import Batch, Outcome

_LOST = 12.0  # Pixels of error beyond which a point should not be called visible.
_HIDDEN_WEIGHT = 0.5
_WEIGHTS = {"position": 2, "turn": 2, "search": 0.5, "visibility": 0.5, "spread": 0.1}


def _flat(x: Float[Array, "B *A points"]) -> Float[Array, "*A P"]:
    """The points of all samples along one axis."""
    return jnp.moveaxis(x, 0, -2).reshape(*x.shape[1:-1], -1)


def _look(batch: Batch, frame: int | Array, pose: Pose, side: int) -> Patches:
    def one(pixels: Array, sizes: Array, pose: Pose) -> Patches:
        return patches.sample(pixels[frame], sizes, pose, side)

    return _flat(
        jax.vmap(one, (0, 0, 1))(batch["pixels"], batch["sizes"], pose.reshape(4, -1, POINTS))
    )


def _remembered(batch: Batch) -> Memory:
    held, fresh = _flat(batch["held"]), _flat(batch["fresh"])
    views = jax.lax.map(lambda t: _look(batch, t, held[t], SIDE), jnp.arange(REMEMBERED))
    past = memory.start(held[2], views[1])._replace(fresh=fresh)
    past = memory.update(past, held[2], _flat(batch["seen"]), views[2])
    return past._replace(
        velocity=_flat(batch["velocity"]),
        fresh=fresh,
        surprise=jnp.where(fresh, past.surprise, _flat(batch["surprise"])),
        patches=past.patches.at[:, memory.ANCHOR].set(views[0]),
    )


def _distance(a: Array, b: Array) -> Array:
    return jnp.sqrt(((a - b)[..., :2, :] ** 2).sum(-2) + 0.01)


def point_losses(
    estimates: refiner.Estimate,
    truth: Pose,
    visible: Bool[Array, " P"],
    error_before: Float[Array, " P"],
) -> dict[str, Float[Array, "steps P"]]:
    """The errors of the position and the turn, and those of the refiner's opinion of itself."""
    error, (angle, scale) = (
        _distance(estimates.pose, truth),
        (estimates.pose - truth).swapaxes(0, 1)[2:],
    )
    known = jax.lax.stop_gradient(error)
    spread = jnp.sqrt(estimates.kept * error_before**2 + estimates.added)
    right = (visible & (known < _LOST)).astype(jnp.float32)
    return {
        "position": jnp.sqrt(error + 0.3),
        "turn": jnp.sqrt(2 - 2 * jnp.cos(angle) + scale**2 + 1e-4) * (known < _LOST),
        "visibility": optax.sigmoid_binary_cross_entropy(estimates.visible, right),
        "spread": 2 * jnp.log(spread) + 2 * known / spread,  # Laplace's law in the plane.
    }


def _total(losses: dict[str, Array]) -> Array:
    return sum((weight * losses[name] for name, weight in _WEIGHTS.items()), jnp.zeros(()))


def _tracked(
    params: Variables, batch: Batch, frame: Array, past: Memory
) -> tuple[Array, tuple[Memory, dict[str, Array]]]:
    """The loss in one frame, the memory after it, and the parts of the loss."""
    poses, visible = _flat(batch["poses"]), _flat(batch["visible"])[frame]
    look, forecast, truth = partial(_look, batch, frame), memory.forecast(past), poses[frame]
    estimates, chances = refiner.locate({"params": params}, past, forecast, look, unroll=True)
    losses = point_losses(estimates, truth, visible, _distance(past.pose, poses[frame - 1]))
    target = search.around(patches.turned(-forecast, (truth - forecast)[:2]))
    losses["search"] = -(target * chances).sum((0, 1, 2)) / (target.sum((0, 1, 2)) + 1e-3)
    for name in ("position", "turn", "search"):
        losses[name] *= jnp.where(visible, 1, _HIDDEN_WEIGHT)
    last = jax.lax.stop_gradient(jax.tree.map(lambda x: x[-1], estimates))
    losses["within_2_pixels"] = (_distance(last.pose, truth) < 2).astype(jnp.float32)
    metrics, pose = jax.tree.map(jnp.mean, losses), memory.bounded(last.pose)
    now = memory.update(past, pose, jax.nn.sigmoid(last.visible), look(pose, SIDE))
    return _total(metrics), (now, metrics)


class RefinerTask:
    """Predicts the exact tracks of `data.puppets`."""

    frozen = None

    def __init__(self, config: DecoderConfig) -> None:
        check(config)
        self.config = config
        self.first = refiner.load(config.init) if config.init else None

    def init(self, key: Array) -> Variables:
        """Random weights, or those of `init`."""
        return self.first or refiner.init(key)

    def loss(self, variables: Variables, frozen: None, batch: Batch, key: Array) -> Outcome:
        """The mean loss of this device's examples."""
        del frozen, key  # The loader holds all the randomness.
        # No gradient flows between frames, so each frame's is taken at once, and its activations
        # are not kept. The loss that is returned has the mean of those gradients.
        params = jax.lax.stop_gradient(variables["params"])

        def step(past: Memory, frame: Array) -> tuple[Memory, tuple]:
            gradients, (now, metrics) = jax.grad(_tracked, has_aux=True)(params, batch, frame, past)
            return now, (gradients, metrics)

        frames = jnp.arange(REMEMBERED, batch["poses"].shape[1])
        parts = jax.lax.scan(step, _remembered(batch), frames)[1]
        gradients, metrics = jax.tree.map(lambda x: x.mean(0), parts)
        slope = optax.tree.vdot(gradients, optax.tree.sub(variables["params"], params))
        return Outcome(_total(metrics) + slope, {}, metrics, {})

    def export(self, variables: Variables) -> dict[str, bytes]:
        """The file that `--refiner` takes."""
        return {WORKDIR_FILE: refiner.serialise(variables)}

    def settings(self) -> dict[str, object]:
        """What a resumed run must share with the first."""
        return {"task": "refiner", "clips": self.config.clips, "init": self.config.init}
