"""One optimiser step over all devices, and what a task must supply for it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, UInt8

from dmp_jax.training.config import LoopConfig

AXIS = "devices"
_STATISTICS_RATE = 0.03
Batch = dict[str, Any]
Tree = Any


class Outcome(NamedTuple):
    """A task's loss on one device's examples, with this batch's own statistics."""

    loss: Float[Array, ""]
    batch_stats: Tree
    metrics: dict[str, Float[Array, ""]]
    pictures: dict[str, UInt8[Array, "H W 3"]]


class Task(Protocol):
    """Anything that the loop can train. Its batch norms share statistics over `AXIS`."""

    @property
    def frozen(self) -> Tree:
        """Arrays that the loss reads and that are neither trained nor saved."""

    def init(self, key: Array) -> dict[str, Tree]:
        """The first `params` and `batch_stats`."""

    def loss(self, variables: dict[str, Tree], frozen: Tree, batch: Batch, key: Array) -> Outcome:
        """The mean loss of one device's examples; `key` differs by step and device."""

    def export(self, variables: dict[str, Tree]) -> dict[str, bytes]:
        """Files to put beside each checkpoint."""

    def settings(self) -> dict[str, object]:
        """What a resumed run must share with the first."""


class TrainState(NamedTuple):
    """All that a checkpoint holds. It is the same on every device."""

    step: Int[Array, ""]
    params: Tree
    batch_stats: Tree
    optimiser: optax.OptState

    @property
    def variables(self) -> dict[str, Tree]:
        """The model's variables, as Flax takes them."""
        return {"params": self.params, "batch_stats": self.batch_stats}


class Report(NamedTuple):
    """What a step tells the hosts. `requests` counts the devices that raised each flag."""

    metrics: dict[str, Float[Array, ""]]
    requests: Int[Array, " flags"]


def make_optimiser(config: LoopConfig) -> optax.GradientTransformation:
    """Adam or Muon on a warmed-up cosine schedule. Only kernels decay."""
    warmup = int(config.warmup * config.steps)
    rate = optax.warmup_cosine_decay_schedule(0, config.learning_rate, warmup, config.steps)
    if config.optimiser == "adam":
        kernels = lambda params: jax.tree.map(lambda x: x.ndim > 1, params)  # noqa: E731
        return optax.adamw(rate, weight_decay=config.weight_decay, mask=kernels)

    def as_matrix(x: Array) -> optax.contrib.MuonDimensionNumbers | None:
        inputs = tuple(range(x.ndim - 1))
        return optax.contrib.MuonDimensionNumbers(inputs, x.ndim - 1) if inputs else None

    return optax.contrib.muon(
        rate,
        weight_decay=config.weight_decay,
        muon_weight_dimension_numbers=lambda params: jax.tree.map(as_matrix, params),
        consistent_rms=0.2,  # Steps the size of Adam's, so that one learning rate serves both.
    )


def initial_state(task: Task, optimiser: optax.GradientTransformation, seed: int) -> TrainState:
    """The state at step 0."""
    variables = task.init(jax.random.key(seed))
    params = variables["params"]
    return TrainState(
        jnp.int32(0), params, variables.get("batch_stats", {}), optimiser.init(params)
    )


def make_step(task: Task, optimiser: optax.GradientTransformation, seed: int) -> Callable:
    """The mapped step: (state, frozen, batch, flags) -> (state, report, pictures).

    `batch`, `flags` and `pictures` have a leading axis of local devices. The flags let one host ask
    all hosts to save or stop at the same step.
    """

    def step(
        state: TrainState, frozen: Tree, batch: Batch, flags: Array
    ) -> tuple[TrainState, Report, dict[str, Array]]:
        key = jax.random.fold_in(jax.random.key(seed), state.step)
        key = jax.random.fold_in(key, jax.lax.axis_index(AXIS))

        def objective(params: Tree) -> tuple[Array, Outcome]:
            outcome = task.loss(state._replace(params=params).variables, frozen, batch, key)
            return outcome.loss, outcome

        gradients, outcome = jax.grad(objective, has_aux=True)(state.params)
        gradients, metrics = jax.lax.pmean(
            (gradients, {"loss": outcome.loss, **outcome.metrics}), AXIS
        )
        updates, optimiser_state = optimiser.update(gradients, state.optimiser, state.params)
        params = optax.apply_updates(state.params, updates)
        metrics["gradient_norm"] = optax.tree.norm(gradients)
        # A plain mean at first, so that even a short run ends with usable statistics.
        rate = jnp.maximum(1 / (state.step + 1), _STATISTICS_RATE)
        statistics = optax.incremental_update(outcome.batch_stats, state.batch_stats, rate)
        state = TrainState(state.step + 1, params, statistics, optimiser_state)
        return state, Report(metrics, jax.lax.psum(flags, AXIS)), outcome.pictures

    return jax.pmap(
        step, AXIS, in_axes=(None, None, 0, 0), out_axes=(None, None, 0), donate_argnums=0
    )


def shard(batch: Batch) -> Batch:
    """Splits a host's batch over its devices."""
    return jax.tree.map(lambda x: x.reshape(jax.local_device_count(), -1, *x.shape[1:]), batch)


def replicate(tree: Tree) -> Tree:
    """Puts a copy on each local device, laid out as the step returns it, so it compiles once."""
    spread = jax.pmap(lambda tree, _: tree, AXIS, in_axes=(None, 0), out_axes=None)
    return spread(tree, jnp.zeros(jax.local_device_count()))
