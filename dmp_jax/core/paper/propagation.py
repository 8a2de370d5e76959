"""One frame of tracking, given its features: read memory, draw the mask, update memory."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt8

from dmp_jax.common.config import Config
from dmp_jax.common.numerics import block_mean, pack, pad_to_multiple
from dmp_jax.core import upsample
from dmp_jax.core.affinity import References
from dmp_jax.core.colour import to_lab
from dmp_jax.core.paper import frechet, gates, memory, prediction

CHROMA = 2  # A cell's values are its two chroma channels, then its label probabilities.


class State(NamedTuple):
    """The tracker between frames. Its shapes never change."""

    memory: memory.Memory
    time: Int[Array, ""]

    @property
    def objects(self) -> int:
        """How many objects there is room for."""
        return self.memory.short.values.shape[-1] - CHROMA - 1


class Found(NamedTuple):
    """Labels 1 to `objects` on a background of 0, and each label's mean probability in its mask."""

    mask: UInt8[Array, "H W"]
    confidence: Float[Array, " objects"]
    probabilities: Float[Array, "H/2 W/2 1+objects"]


def _entry(
    config: Config, features: Float[Array, "h w C"], values: Float[Array, "h w V"], time: Array
) -> memory.Bank:
    labels = values[..., CHROMA:]
    if config.position == "peak":
        position = gates.peak(features, labels.shape[-1] - 1)
    else:
        position = gates.centroids(labels)
    statistics = frechet.fit(features) if config.eviction == "fid" else None
    return memory.Bank(pack(features, config.dtype), values, time, position, statistics)


def empty_state(config: Config, features: tuple[int, ...], objects: int) -> State:
    """The state before any frame, for features of the given shape."""
    values = jnp.zeros((*features[:2], CHROMA + 1 + objects))
    entry = _entry(config, jnp.zeros(features), values, jnp.int32(0))
    return State(memory.allocate(config, entry), jnp.int32(0))


def _anchor(old: memory.Bank, new: memory.Bank, given: Bool[Array, " L"]) -> memory.Bank:
    """The annotated frame after a prompt. The objects that are not `given` keep their drawn cells.

    Their guessed cells in the new frame stay out as well, so that no guess passes for a drawing.
    """
    before, now = (x.values[..., CHROMA:] for x in (old, new))
    others = ((before + now)[..., 1:] * ~given[1:]).sum(-1) > 0
    kept = (others & ((now[..., 1:] * given[1:]).sum(-1) == 0))[..., None]
    keys, values = (jnp.where(kept, a, b) for a, b in zip(old[:2], new[:2], strict=True))
    return new._replace(keys=keys, values=values)


def advance(
    config: Config,
    state: State,
    features: Float[Array, "h w C"],
    rgb: UInt8[Array, "H W 3"],
    prompt: UInt8[Array, "H W"],
) -> tuple[State, Found]:
    """Tracks one frame.

    Each label that `prompt` holds is placed as drawn there, and the others carry on. An all-zero
    prompt says nothing.
    """
    count, (height, width) = state.objects + 1, prompt.shape
    prompt = pad_to_multiple(prompt, config.stride)
    lab = pad_to_multiple(to_lab(rgb), config.stride)
    chroma = block_mean(lab, config.stride)[..., 1:]

    here = gates.peak(features, state.objects) if config.position == "peak" else None
    short = memory.recent(config, state.memory.short, state.time, here)
    long = memory.distant(config, state.memory.long, state.time)
    copied = prediction.reconstruct(config, features, chroma, short, long)
    labels = copied.values[..., CHROMA:]
    # Copying blurs labels, which wears small things down. Memory keeps them without the gain.
    favoured = labels.at[..., 1:].multiply(config.foreground_gain)
    favoured /= jnp.maximum(favoured.sum(-1, keepdims=True), 1e-6)
    mask, chances = upsample.along_edges(favoured, lab)

    def prompted() -> tuple[Array, Array]:
        given = jnp.zeros(count, bool).at[prompt].set(True)
        return jnp.where(given[mask] | (prompt > 0), prompt, mask), given

    annotated = prompt.any()
    mask, given = jax.lax.cond(annotated, prompted, lambda: (mask, jnp.zeros(count, bool)))
    owned = block_mean(jax.nn.one_hot(mask, count), config.stride)
    confidence = (owned * labels).sum((0, 1)) / jnp.maximum(owned.sum((0, 1)), 1e-6)
    confidence = jnp.where(given, 1, jnp.clip(confidence, 0, 1))

    def agreement(candidate: References) -> Float[Array, ""]:
        votes = prediction.read(config, features, chroma, candidate)
        return gates.mean_iou(votes.mean()[..., CHROMA:], copied.short_term[..., CHROMA:])

    labels = jnp.where(annotated, owned, labels)
    current = _entry(config, features, jnp.concatenate([chroma, labels], -1), state.time)

    def anchor() -> memory.Bank:
        return _anchor(state.memory.long.entry(jnp.int32(0)), current, given)

    banks = memory.remember(config, state.memory, current, anchor, annotated, agreement)
    return State(banks, state.time + 1), Found(mask[:height, :width], confidence[1:], chances)


def _cleared(bank: memory.Bank, label: Int[Array, ""] | int, first: int = 0) -> memory.Bank:
    """From the slot `first` on, what was an object's is background."""
    lost = bank.values[..., CHROMA + label].at[:first].set(0)
    values = bank.values.at[..., CHROMA].add(lost).at[..., CHROMA + label].add(-lost)
    return bank._replace(values=values)


@jax.jit
def without_guesses(state: State, label: Int[Array, ""] | int) -> State:
    """The state in which only the annotated frame shows an object."""
    short, long, waiting = state.memory
    banks = _cleared(short, label), _cleared(long, label, 1), _cleared(waiting, label)
    return state._replace(memory=memory.Memory(*banks))


@jax.jit
def without(state: State, label: Int[Array, ""] | int) -> State:
    """The state without an object. The labels above it move down by one."""
    objects = jnp.arange(state.objects)
    order = jnp.where(objects + 1 < label, objects, objects + 1).at[-1].set(label - 1)
    channels = jnp.concatenate([jnp.arange(CHROMA + 1), CHROMA + 1 + order])

    def closed(bank: memory.Bank) -> memory.Bank:
        position = gates.Position(*(x[:, order] for x in bank.position))
        return bank._replace(values=_cleared(bank, label).values[..., channels], position=position)

    return state._replace(memory=memory.Memory(*map(closed, state.memory)))


def with_room(state: State, objects: int) -> State:
    """The same state with room for `objects` objects, which must not be fewer."""

    def grow(x: Array, axis: int) -> Array:
        return jnp.pad(x, [(0, (objects - state.objects) * (a == axis)) for a in range(x.ndim)])

    def widen(bank: memory.Bank) -> memory.Bank:
        position = gates.Position(*(grow(x, 1) for x in bank.position))
        return bank._replace(values=grow(bank.values, 3), position=position)

    return state._replace(memory=memory.Memory(*map(widen, state.memory)))
