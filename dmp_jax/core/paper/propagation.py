"""One frame of tracking, given its features: read memory, draw the mask, update memory."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt8

from dmp_jax.common.config import Config, MaskConfig
from dmp_jax.common.numerics import block_mean, pack
from dmp_jax.core import upsample
from dmp_jax.core.affinity import References, match_quality, readout
from dmp_jax.core.colour import to_lab
from dmp_jax.core.paper import frechet, gallery, gates, memory, motion, prediction

CHROMA = 2  # A cell's values are its two chroma channels, then its label probabilities.
_NOVEL, _CUT = 0.5, 0.25  # The fall in match quality that marks a new cell, and a new scene.


class State(NamedTuple):
    """The tracker between frames. Its shapes never change."""

    memory: memory.Memory
    motion: motion.Motion
    gallery: gallery.Gallery
    quality: Float[Array, ""]  # How well the last frame matched memory, on average.
    time: Int[Array, ""]

    @property
    def objects(self) -> int:
        """How many objects there is room for."""
        return self.memory.short.values.shape[-1] - CHROMA - 1


class Output(NamedTuple):
    """Labels 1 to `objects` on a background of 0, and each label's mean probability in its mask."""

    mask: UInt8[Array, "H W"]
    confidence: Float[Array, " objects"]


def _entry(
    config: Config,
    features: Float[Array, "h w C"],
    values: Float[Array, "h w V"],
    time: Array,
    centres: Float[Array, "objects 2"],
) -> memory.Bank:
    labels = values[..., CHROMA:]
    if config.position == "peak":
        position = gates.peak(features, labels.shape[-1] - 1)
    else:
        position = gates.centroids(labels)
    statistics = frechet.fit(features) if config.eviction == "fid" else None
    return memory.Bank(pack(features, config.dtype), values, time, position, centres, statistics)


def empty_state(config: Config, features: tuple[int, ...], objects: int) -> State:
    """The state before any frame, for features of the given shape."""
    values = jnp.zeros((*features[:2], CHROMA + 1 + objects))
    still = motion.allocate(objects)
    entry = _entry(config, jnp.zeros(features), values, jnp.int32(0), still.centre)
    samples = gallery.allocate(objects, features[-1], config.dtype)
    return State(memory.allocate(config, entry), still, samples, jnp.float32(0), jnp.int32(0))


def draw(
    config: MaskConfig, labels: Float[Array, "h w L"], lab: Float[Array, "H W 3"]
) -> UInt8[Array, "H W"]:
    """The most probable label of each pixel."""
    scores = labels.at[..., 1:].multiply(config.foreground_gain)
    if config.edge_aware:
        # Snapping at half resolution costs a quarter, and the last doubling smooths the outline.
        scores = upsample.bilateral(scores, block_mean(lab, 2), 2, 1.0, 0.1)
    return upsample.bilinear(scores, len(lab) // len(scores)).argmax(-1).astype(jnp.uint8)


def _forget_novel(
    labels: Float[Array, "h w L"], quality: Float[Array, "h w 1"], before: Float[Array, ""]
) -> Float[Array, "h w L"]:
    """Gives the background what matches far worse than the last frame did: all of it, at a cut."""
    known = jax.nn.sigmoid((quality - before + _NOVEL) / 0.02) * (quality.mean() > before - _CUT)
    return (known * labels).at[..., :1].add(1 - known)


def advance(
    config: Config,
    state: State,
    features: Float[Array, "h w C"],
    rgb: UInt8[Array, "H W 3"],
    prompt: UInt8[Array, "H W"],
) -> tuple[State, Output]:
    """Tracks one frame, whose sides are multiples of the stride.

    Each label that `prompt` holds is placed as drawn there, and the others carry on. An all-zero
    prompt says nothing.
    """
    count = state.objects + 1
    lab = to_lab(rgb)
    chroma = block_mean(lab, config.stride)[..., 1:]

    here = gates.peak(features, state.objects) if config.position == "peak" else None
    expected, twinned = motion.forecast(state.motion), gallery.twinned(state.gallery)

    def heading(references: References, bank: memory.Bank) -> References:
        course = motion.heading(expected, twinned, bank.centres, bank.values[..., CHROMA + 1 :])
        return references._replace(heading=course) if config.motion else references

    short = heading(memory.recent(config, state.memory.short, here), state.memory.short)
    long = heading(state.memory.long.references(), state.memory.long)
    copied = prediction.reconstruct(config, features, chroma, short, long)
    labels, cells = copied.values[..., CHROMA:], pack(features, config.dtype)
    quality = match_quality(copied.mass, config.temperature, config.rivalry)
    if config.novelty:
        labels = _forget_novel(labels, quality, state.quality)
    votes = labels[..., 1:]
    if config.motion:
        labels = motion.favour(expected, twinned, labels)
    if config.search:
        labels = gallery.search(state.gallery, expected, cells, labels)
    mask = draw(config, labels, lab)

    def shares(mask: UInt8[Array, "H W"]) -> Float[Array, "h w L"]:
        return block_mean(jax.nn.one_hot(mask, count), config.stride)

    def prompted() -> tuple[Array, ...]:
        given = jnp.zeros(count, bool).at[prompt].set(True)
        merged = jnp.where(given[mask] | (prompt > 0), prompt, mask)
        before, after = (jnp.bincount(x.ravel(), length=count) for x in (mask, merged))
        return merged, given, given | (2 * after < before)  # What is painted over is not sought.

    annotated = prompt.any()
    none = jnp.zeros(count, bool)
    mask, given, restarted = jax.lax.cond(annotated, prompted, lambda: (mask, none, none))
    owned = shares(mask)
    confidence = (owned * labels).sum((0, 1)) / jnp.maximum(owned.sum((0, 1)), 1e-6)
    confidence = jnp.where(given, 1, jnp.clip(confidence, 0, 1))

    def agreement(candidate: References) -> Float[Array, ""]:
        votes = readout(
            features, candidate, config.radius, config.temperature, None, config.rivalry
        )
        return gates.mean_iou(votes.mean()[..., CHROMA:], copied.short_term[..., CHROMA:])

    kept = labels + jnp.where(annotated, 1, config.feedback) * (owned - labels)
    owned, restarted, samples = owned[..., 1:], restarted[1:], state.gallery
    moved = motion.follow(expected, twinned, owned, votes, restarted)
    if config.search or config.motion:
        samples = gallery.renew(samples, cells, owned, expected.area, restarted, state.time)
    values = jnp.concatenate([chroma, kept], -1)
    current = _entry(config, features, values, state.time, moved.centre)
    banks = memory.remember(config, state.memory, current, annotated, agreement)
    state = State(banks, moved, samples, quality.mean(), state.time + 1)
    return state, Output(mask, confidence[1:])


def with_room(state: State, objects: int) -> State:
    """The same state with room for `objects` objects, which must not be fewer."""

    def grow(x: Array, axis: int) -> Array:
        return jnp.pad(x, [(0, (objects - state.objects) * (a == axis)) for a in range(x.ndim)])

    def widen(bank: memory.Bank) -> memory.Bank:
        position = gates.Position(*(grow(x, 1) for x in bank.position))
        values, centres = grow(bank.values, 3), grow(bank.centres, 1)
        return bank._replace(values=values, position=position, centres=centres)

    moved, samples = jax.tree.map(lambda x: grow(x, 0), (state.motion, state.gallery))
    banks = memory.Memory(*map(widen, state.memory))
    return state._replace(memory=banks, motion=moved, gallery=samples)
