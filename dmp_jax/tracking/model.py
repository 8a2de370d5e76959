"""The tracker as two pure, jitted functions, which also work under `vmap` and `scan`."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Integer, UInt8

from dmp_jax.core.paper import propagation
from dmp_jax.core.windowed import merging
from dmp_jax.tracking import follower, networks
from dmp_jax.tracking.follower import Follower, Sighting
from dmp_jax.tracking.networks import Model


class Followers(NamedTuple):
    """A follower for each label, along a leading axis, and whether that label was given yet."""

    each: Follower
    active: Bool[Array, " objects"]

    @property
    def objects(self) -> int:
        """How many objects there is room for."""
        return self.active.shape[-1]


State = Followers | propagation.State


class Output(NamedTuple):
    """Labels 1 to `objects` on a background of 0, and the confidence in each label's mask."""

    mask: UInt8[Array, "H W"]
    confidence: Float[Array, " objects"]


def blank(model: Model, side: int) -> tuple[Follower, Sighting]:
    """A follower of nothing, and a sighting of nothing."""
    frame, drawn = jnp.zeros((side, side, 3), jnp.uint8), jnp.zeros((side, side), bool)
    shapes = jax.eval_shape(partial(follower.start, side=side), model, frame, drawn)
    nobody, nothing = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes)
    window = jnp.array([[-2.0, -2.0], [-1.0, -1.0]])
    return nobody, nothing._replace(window=window, logits=nothing.logits - merging.CERTAIN)


@partial(jax.jit, static_argnames=("size", "objects"))
def empty_state(model: Model, size: tuple[int, int], objects: int) -> Any:
    """The state before the first frame, for frames of `size` (height, width)."""
    config = model.config
    if not config.windowed:
        grid = [-(-n // config.stride) for n in size]
        return propagation.empty_state(config, (*grid, model.channels), objects)
    nobody, _ = blank(model, follower.window_side(config, objects))
    each = jax.tree.map(lambda x: jnp.broadcast_to(x, (objects, *x.shape)), nobody)
    return Followers(each, jnp.zeros(objects, bool))


def _follow(
    model: Model, state: Followers, frame: UInt8[Array, "H W 3"], mask: Integer[Array, "H W"] | None
) -> tuple[Followers, Output]:
    side, indices = state.each.side, jnp.arange(state.objects)
    given = jnp.zeros(state.objects + 1, bool).at[0 if mask is None else mask].set(True)[1:]

    def attend(slot: tuple[Follower, Array]) -> tuple[Follower, Sighting]:
        one, index = slot
        find = partial(follower.find, model, one, frame)
        found = follower.when(
            state.active[index] & ~given[index], find, (one, blank(model, side)[1])
        )
        if mask is None:
            return found
        found = follower.painted_over(*found, mask > 0), found[1]
        start = partial(follower.correct, model, one, frame, mask == index + 1)
        return follower.when(given[index], start, found)

    each, seen = jax.lax.map(attend, (state.each, indices))

    def settle(slot: tuple[Follower, Sighting, Array]) -> tuple[Follower, Array, Array]:
        one, sighting, index = slot
        margin = merging.margin(sighting.logits, index, seen.window, seen.logits, each.yields)
        remember = partial(follower.remember, one, sighting, margin, model.config.gamma)
        return follower.when(
            state.active[index] & ~given[index], remember, (one, margin, sighting.quality)
        )

    each, margins, confidence = jax.lax.map(settle, (each, seen, indices))
    labels = merging.paste(margins, seen.window, frame.shape[:2])
    if mask is not None:
        drawn = jnp.append(False, given)[labels] | (mask > 0)
        labels = jnp.where(drawn, mask.astype(jnp.uint8), labels)
    return Followers(each, state.active | given), Output(labels, confidence)


@jax.jit
def step(
    model: Model,
    state: State,
    frame: UInt8[Array, "H W 3"],
    mask: Integer[Array, "H W"] | None = None,
) -> tuple[State, Output]:
    """Tracks one RGB frame.

    `mask` holds labels from 1 to `state.objects`. It starts or corrects those that it holds.
    """
    if isinstance(state, Followers):
        return _follow(model, state, frame, None if mask is None else mask.astype(jnp.int32))
    prompt = jnp.zeros(frame.shape[:2], jnp.uint8) if mask is None else mask.astype(jnp.uint8)
    features = networks.features(model, frame)
    state, found = propagation.advance(model.config, state, features, frame, prompt)
    return state, Output(found.mask, found.confidence)


@partial(jax.jit, static_argnames="objects")
def init(
    model: Model, frame: UInt8[Array, "H W 3"], mask: Integer[Array, "H W"], objects: int = 3
) -> State:
    """The state after the first frame, whose `mask` holds labels from 1 to `objects`."""
    return step(model, empty_state(model, frame.shape[:2], objects), frame, mask)[0]
