"""Follows one object: look in its window, search if it is missing, and remember what was seen.

`start` and `find` join a few jitted parts. Called plainly, as `Tracker` does, the networks compile
once for each size of window. They can also be traced as a whole.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt8

from dmp_jax.common.config import Config
from dmp_jax.common.numerics import cell_centres
from dmp_jax.common.weightfile import Variables
from dmp_jax.core.colour import brighten, to_lab
from dmp_jax.core.sampling import box_blur, resample
from dmp_jax.core.upsample import bilinear
from dmp_jax.core.windowed import cues, memory, placement, readout
from dmp_jax.core.windowed.memory import Memory, Reference, View
from dmp_jax.core.windowed.merging import CERTAIN
from dmp_jax.core.windowed.placement import Motion, Pair, Window
from dmp_jax.core.windowed.readout import Metric
from dmp_jax.encoders.adapter import Adapter, adapt
from dmp_jax.encoders.decoder import Decoder
from dmp_jax.encoders.features import Encoder, encode_window
from dmp_jax.tracking.networks import Model

T = TypeVar("T")
Frame = UInt8[Array, "H W 3"]

# Thresholds on the estimated IoU.
_LOST = 0.2  # Below it, the mask is dropped.
_DOUBTFUL = 0.35  # Below it, the object is searched for, and one that was lost stays so.
_CONVINCING = 0.6  # What a search needs to move an object that is still seen.

_PRIOR = 0.7  # Added to the logits: real objects show new parts more often than made-up ones do.
_NOVEL, _NOVELTY_PENALTY = 0.25, 40  # A fall in similarity, and the logits that it costs beyond.
_PATIENCE, _SEARCH_EVERY = 12, 3  # After many doubtful frames, only some are searched.
_FAMILIAR = 0.9  # The similarity to memory below which the scene has changed.


class Follower(NamedTuple):
    """One object between frames. Its shapes never change."""

    memory: Memory
    survey: Reference  # The drawn frame again, at the scale of a search.
    motion: Motion
    time: Int[Array, ""]
    doubts: Int[Array, ""]  # How many frames in a row were doubtful.
    yields: Bool[Array, ""]  # Whether the user gave its pixels to another object.

    @property
    def side(self) -> int:
        """The size at which its windows are seen."""
        return self.memory.previous.mask.shape[-1]


class Sighting(NamedTuple):
    """What one look at a frame found, before other objects are heard."""

    window: Window
    view: View
    logits: Float[Array, "S S"]
    quality: Float[Array, ""]  # The estimated IoU; 0 if nothing was found.
    familiarity: Float[Array, "n n"]


def window_side(config: Config, objects: int, length: float = math.inf) -> int:
    """The side at which a new object is seen, if it is `length` pixels long and one of `objects`.

    Beyond two objects windows get smaller, so that the time grows slowly with their number. A
    small object needs less too, since enlarging it further would show nothing more.
    """
    full = config.window * config.short_side
    needed = full if length > full / 2 else full * 5 / 6
    return max(96, 32 * round(min(needed, full * max(objects / 2, 1) ** -0.55) / 32))


def when(condition: Any, action: Callable[[], T], otherwise: T) -> T:
    """`lax.cond` while tracing, and a plain `if` elsewhere."""
    if isinstance(condition, jax.core.Tracer):
        return jax.lax.cond(condition, action, lambda: otherwise)
    return action() if condition else otherwise


def _size(frame: Array) -> Pair:
    return jnp.array(frame.shape[1::-1], jnp.float32)


def _metric(config: Config) -> Metric:
    return Metric(config.dino_share, config.dtype)


_cut = jax.jit(resample, static_argnums=2)
_forecast = jax.jit(placement.forecast)
_survey = jax.jit(placement.survey)


@partial(jax.jit, static_argnums=3)
def _see(encoder: Encoder, adapter: Adapter, rgb: Float[Array, "S S 3"], dtype: str) -> View:
    rgb = brighten(rgb)
    return View(to_lab(rgb), adapt(adapter, encode_window(encoder, rgb, dtype), dtype))


def _view(model: Model, frame: Frame, window: Window, side: int) -> View:
    return _see(model.encoder, model.adapter, _cut(frame, window, (side, side)), model.config.dtype)


@partial(jax.jit, static_argnums=1)
def _place(drawn: Bool[Array, "H W"], side: int) -> tuple[Motion, Array, Array]:
    """The object's first window and its survey, each with the mask that it shows."""
    motion, size = placement.start(drawn.astype(jnp.float32)), _size(drawn)
    windows = jnp.stack([placement.forecast(motion, size), placement.survey(motion, 0, size)])
    masks = jax.lax.map(lambda window: resample(drawn, window, (side, side)), windows)
    # A line that is thinner than the window's pixels is kept, one pixel wide.
    return motion, windows, masks / (masks.max((1, 2), keepdims=True) + 1e-9)


@partial(jax.jit, static_argnums=0)
def _begin(
    slots: int, motion: Motion, windows: Array, masks: Array, near: View, wide: View
) -> tuple[Follower, Sighting]:
    held, survey = memory.start(near, masks[0], slots), memory.reference(wide.features, masks[1])
    follower = Follower(held, survey, motion, jnp.int32(0), jnp.int32(0), jnp.bool_(False))
    logits, known = CERTAIN * (2 * masks[0] - 1), jnp.ones_like(survey.labels)
    return follower, Sighting(windows[0], near, logits, jnp.float32(1), known)


def start(
    model: Model, frame: Frame, drawn: Bool[Array, "H W"], side: int
) -> tuple[Follower, Sighting]:
    """An object as the user drew it. This is its anchor from now on."""
    motion, windows, masks = _place(drawn, side)
    near, wide = (_view(model, frame, window, side) for window in windows)
    slots = model.config.long_slots - 1 if model.config.long_term else 0
    return _begin(slots, motion, windows, masks, near, wide)


_inherit = jax.jit(memory.inherit)


def correct(
    model: Model, earlier: Follower, frame: Frame, drawn: Bool[Array, "H W"]
) -> tuple[Follower, Sighting]:
    """An object as the user drew it again."""
    follower, sighting = start(model, frame, drawn, earlier.side)
    return follower._replace(memory=_inherit(follower.memory, earlier.memory)), sighting


def _novelty(logits: Float[Array, "S S"], familiarity: Float[Array, "n n"]) -> Float[Array, "S S"]:
    """A penalty on what matches memory far worse than the object's best parts do: a newcomer.

    An object whose whole look changes pays nothing.
    """
    weight = memory.pooled(logits > 0, readout.STRIDE) * jnp.exp(10 * familiarity)
    usual = (weight * familiarity).sum() / (weight.sum() + 1e-9)
    excess = jax.nn.relu(usual - familiarity - _NOVEL)[..., None]
    return _NOVELTY_PENALTY * bilinear(excess, readout.STRIDE)[..., 0]


@partial(jax.jit, static_argnums=0)
def _decode(metric: Metric, decoder: Variables, held: Memory, view: View) -> tuple[Array, ...]:
    given, familiarity = cues.gather(metric, held, view)
    decoded: Any = Decoder().apply(decoder, jax.tree.map(lambda x: x[None], given))
    logits = decoded.logits[0] + _PRIOR - _novelty(decoded.logits[0], familiarity)
    logits = jnp.clip(logits, 4 - CERTAIN, CERTAIN - 4)
    # Windows keep the object's scale, so a lost one cannot fill far more of one than it first did.
    share = (logits > 0).mean()
    plausible = (share > 0) & (
        held.previous.seen | (share < 1.5 * held.anchor.labels.mean() + 0.05)
    )
    return logits, jax.nn.sigmoid(decoded.quality[0]) * plausible, familiarity


def _look(model: Model, held: Memory, frame: Frame, window: Window) -> Sighting:
    view = _view(model, frame, window, len(held.previous.mask))
    return Sighting(window, view, *_decode(_metric(model.config), model.decoder, held, view))


@partial(jax.jit, static_argnums=0)
def _propose(metric: Metric, follower: Follower, wide: View, area: Window, size: Pair) -> Window:
    """The window around the cells of `area` that vote most for the object."""
    keys, labels = follower.survey
    votes = readout.votes(readout.affinity(metric, keys, readout.as_query(wide.features)), labels)
    chance = box_blur(readout.share_of(votes[2:]), 1)
    places = area[0] + cell_centres(*chance.shape) * (area[1] - area[0])
    low, high = placement.elsewhere(follower.motion, places[chance.argmax()], size)
    # The best cell may be at the object's edge, so centre on all the good ones around it.
    weights = chance.ravel() ** 3 * ((places >= low) & (places <= high)).all(-1) + 1e-20
    centre = (weights[:, None] * places).sum(0) / weights.sum()
    return placement.elsewhere(follower.motion, centre, size)


@jax.jit
def _needs_search(follower: Follower, sighting: Sighting) -> tuple[Array, Array]:
    """Whether to search this frame, and the number of the attempt."""
    attempt, phase = jnp.divmod(follower.doubts, _SEARCH_EVERY)
    return (sighting.quality < _DOUBTFUL) & ((follower.doubts < _PATIENCE) | (phase == 0)), attempt


def find(model: Model, follower: Follower, frame: Frame) -> tuple[Follower, Sighting]:
    """Looks where the object should be and, if that leaves doubt, where a search suggests."""
    size = _size(frame)
    here = _look(model, follower.memory, frame, _forecast(follower.motion, size))
    due, attempt = _needs_search(follower, here)

    def search() -> tuple[Follower, Sighting]:
        area = _survey(follower.motion, attempt, size)
        wide = _view(model, frame, area, follower.side)
        lost = follower._replace(memory=memory.without_previous(follower.memory))
        there = _look(
            model, lost.memory, frame, _propose(_metric(model.config), follower, wide, area, size)
        )
        # Even a glimpse of a lost object shows where to look next.
        bar = jnp.where(follower.memory.previous.seen, _CONVINCING, here.quality)
        return when(there.quality > bar, lambda: (lost, there), (follower, here))

    return when(due, search, (follower, here))


@jax.jit
def remember(
    follower: Follower,
    sighting: Sighting,
    margin: Float[Array, "S S"],
    gamma: Float[Array, ""] | float,
) -> tuple[Follower, Float[Array, "S S"], Float[Array, ""]]:
    """The follower after a frame, the object's final margins, and its confidence.

    A frame enters the bank if its estimated IoU exceeds `gamma`, as in equation 6, and if it shows
    something that memory does not. So time alone, or a higher frame rate, changes nothing.
    """
    held, claimed = follower.memory, (sighting.logits > 0).sum()
    kept = ((margin > 0) & (sighting.logits > 0)).sum()
    quality = sighting.quality * kept / jnp.maximum(claimed, 1)
    glimpse = ((margin > 0) & (quality > _LOST)).astype(jnp.float32)
    accepted = quality > jnp.where(held.previous.seen, _LOST, _DOUBTFUL)
    margin = jnp.where(accepted, margin, jnp.minimum(margin, -1))
    mask = (margin > 0).astype(jnp.float32)
    quality *= mask.max()

    entry = memory.reference(sighting.view.features, mask)
    weight = entry.labels / (entry.labels.sum() + 1e-6) + 1 / entry.labels.size
    changed = (weight * sighting.familiarity).sum() / 2 < _FAMILIAR
    motion = placement.follow(follower.motion, glimpse, sighting.window, follower.doubts == 0)
    held = memory.write(held, entry, follower.time, changed & (quality > gamma))
    follower = follower._replace(
        memory=held._replace(previous=memory.previous(sighting.view, mask)),
        motion=motion,
        time=follower.time + 1,
        doubts=jnp.where(quality < _DOUBTFUL, follower.doubts + 1, 0),
        yields=follower.yields & (quality < _CONVINCING),
    )
    return follower, margin, quality


@jax.jit
def deny(follower: Follower, sighting: Sighting) -> tuple[Follower, Sighting]:
    """The user says that the object is not in this frame, so what led to a sighting is doubted."""
    nothing = jnp.full_like(sighting.logits, -CERTAIN)
    follower = follower._replace(memory=memory.without_guesses(follower.memory))
    return follower, sighting._replace(logits=nothing, quality=jnp.float32(0))


@jax.jit
def painted_over(follower: Follower, sighting: Sighting, drawn: Bool[Array, "H W"]) -> Follower:
    """Notes whether the user has just given most of this object's pixels to others."""
    claimed = sighting.logits > 0
    taken = resample(drawn, sighting.window, claimed.shape) > 0.5
    return follower._replace(yields=follower.yields | (2 * (claimed & taken).sum() > claimed.sum()))
