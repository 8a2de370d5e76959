"""A tracker that follows a dot by its motion alone: label propagation with no appearance.

A belief starts on one marker and is pushed through the video, as DMP's equations 1 and 2 push a
label. The affinity of a step comes from a small network. It sees the path so far and, around it,
the other dots' past and every dot's future, so it can also ask whether a step would leave the other
dots with likely paths. Only the likeliest pixels are kept, so the cost does not depend on the dots.

Axis names: `K` pixels in the beam, `C` candidates for the next frame, `window` pixels around one.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8, UInt32

from dmp_jax.common.numerics import product
from pathtracker_jax.condition import SIZE
from pathtracker_jax.models.answer import Answer
from pathtracker_jax.stimuli.markers import dots, markers

_REACH = 4  # The longest step, in pixels along an axis.
_SIDE = SIZE + 2 * _REACH
_PAST, _FUTURE = 15, 16  # Frames in view. With the present, they are the 32 bits of a pixel.
_SPANS = (-15, -9, -5, -2, 0, 1, 2, 3, 5, 8, 12, 17)  # The network sees counts over these times.
_BRANCHES = 3
_UNLIT = 20.0  # The cost, in nats, of a step to a pixel that holds no dot.
_DOUBT = 1e-3  # No arrival is taken as certain, since the beam drops pixels.

_WINDOW = np.indices((2 * _REACH + 1,) * 2).reshape(2, -1)[::-1].T - _REACH
_MASKS = np.diff([1 << (t + _PAST) for t in _SPANS]).astype(np.uint32)
_INPUTS = len(_MASKS) * len(_WINDOW) + 4 * _PAST + 2


class _Beam(NamedTuple):
    """Where the dot may be. `trail` holds each guess's earlier places, relative to it."""

    place: Int[Array, "K 2"]
    trail: Int[Array, "K past 2"]
    belief: Float[Array, " K"]


def _look(
    beam: _Beam, film: UInt32[Array, "side side"], clock: Float[Array, " 2"]
) -> tuple[Float[Array, "K inputs"], Int[Array, "K 2 window"], Bool[Array, "K window"]]:
    """The network's input, the step behind each of its outputs, and which steps lead to a dot.

    Each view is mirrored so that the dot heads into the first octant: one lesson serves all eight.
    """
    heading = -beam.trail.sum(1)
    mirror = jnp.where(heading < 0, -1, 1)[:, None]
    swap = (abs(heading[:, 1]) > abs(heading[:, 0]))[:, None, None]
    steps = jnp.where(swap, _WINDOW.T[::-1], _WINDOW.T) * mirror.mT
    trail = jnp.where(swap, (beam.trail * mirror)[..., ::-1], beam.trail * mirror)

    pixels = beam.place[..., None] + steps + _REACH
    bits = film.ravel().at[pixels[:, 1] * _SIDE + pixels[:, 0]].get(mode="promise_in_bounds")
    code, window = trail @ jnp.array([1, 1024]), _WINDOW @ np.array([1, 1024])
    own = jnp.where(window == 0, np.uint32(1 << _PAST), np.uint32(0))
    for age in range(_PAST):
        own |= jnp.where(code[:, age, None] == window, np.uint32(1 << _PAST - 1 - age), 0)
    others = jax.lax.optimization_barrier(bits & ~own)
    counts = [
        jax.lax.population_count(others & mask).astype(jnp.int32) * (2 / mask.bit_count() ** 0.5)
        for mask in _MASKS
    ]
    parts = (*counts, trail / 4, jnp.diff(trail, axis=1, prepend=0))
    inputs = [x.reshape(len(x), -1) for x in (*parts, jnp.tile(clock, (len(trail), 1)))]
    return jnp.concatenate(inputs, axis=1), steps, (bits >> _PAST + 1 & 1) == 1


def _branch(scores: Float[Array, "K window"]) -> Bool[Array, "K branches window"]:
    """Marks each guess's best steps. An index in the low bits lets a plain maximum find them."""
    keys = jnp.round(jnp.clip(scores, -999, 999) * 1024).astype(jnp.int32) * 128
    keys += jnp.arange(len(_WINDOW))
    best = [keys.max(1, keepdims=True)]
    while len(best) < _BRANCHES:
        best.append(jnp.where(keys < best[-1], keys, -(2**31)).max(1, keepdims=True))
    return keys[:, None] == jnp.stack(best, 1)


def _prune(
    place: Int[Array, "C 2"], belief: Float[Array, " C"], size: int
) -> tuple[Int[Array, " K"], Float[Array, " K"]]:
    """The likeliest candidate on each of the `size` likeliest pixels, and each pixel's belief."""
    index = jnp.arange(len(belief))

    def beaten(x: Array) -> Bool[Array, "C C"]:
        return (x[:, None] < x) | ((x[:, None] == x) & (index[:, None] > index))

    code = place[:, 1] * _SIDE + place[:, 0]
    same = code[:, None] == code
    total = jnp.where((same & beaten(belief)).any(1), 0, (same * belief).sum(1))
    chosen = beaten(total).sum(1) == jnp.arange(size)[:, None]
    kept = (chosen * total).sum(1)
    return (chosen * index).sum(1), kept / kept.sum()


def _follow(
    score: Callable[[Array], Array], size: int, lit: Bool[Array, "T 32 32"], ends: Int[Array, "2 2"]
) -> tuple[Float[Array, ""], Int[Array, "T 2"]]:
    """The belief that the dot on `ends[0]` arrives on `ends[1]`, and that dot's likeliest path."""
    frames = len(lit)
    lit = jnp.pad(lit, ((0, _FUTURE), (0, 0), (0, 0)))

    def roll(film: Array, frame: Array) -> Array:
        return film >> 1 | jnp.pad(frame.astype(jnp.uint32) << 31, _REACH)

    def step(carry: tuple[_Beam, Array], t: Array) -> tuple[tuple[_Beam, Array], tuple]:
        beam, film = carry[0], roll(carry[1], lit[t + _FUTURE])
        clock = 1 - jnp.minimum(jnp.stack([t, frames - 1 - t]), _FUTURE) / _FUTURE
        inputs, steps, on_dot = _look(beam, film, clock)
        scores = score(inputs) - np.hypot(*_WINDOW.T).astype(np.float32) - _UNLIT * ~on_dot
        taken = _branch(scores)
        moves = (taken[:, :, None] * steps[:, None]).sum(-1).reshape(-1, 2)
        # One softmax over all guesses, so that a guess with no likely step loses its belief.
        scores = (taken * scores[:, None]).sum(-1) + jnp.log(beam.belief + 1e-12)[:, None]
        places = jnp.clip(beam.place.repeat(_BRANCHES, 0) + moves, 0, SIZE - 1)
        kept, belief = _prune(places, jax.nn.softmax(scores.ravel()), size)
        parents = kept // _BRANCHES
        trail = jnp.pad(beam.trail[parents, :-1], ((0, 0), (1, 0), (0, 0))) - moves[kept, None]
        return (_Beam(places[kept], trail, belief), film), (places[kept], parents)

    def retrace(slot: Array, links: tuple[Array, Array]) -> tuple[Array, Array]:
        return links[1][slot], links[0][slot]

    trail = jnp.zeros((size, _PAST, 2), jnp.int32)
    beam = _Beam(jnp.tile(ends[0], (size, 1)), trail, jnp.eye(size)[0])
    film = jnp.zeros((_SIDE, _SIDE), jnp.uint32)
    film = jax.lax.fori_loop(0, _FUTURE, lambda t, film: roll(film, lit[t]), film)
    (beam, _), links = jax.lax.scan(step, (beam, film), jnp.arange(frames - 1))
    _, path = jax.lax.scan(retrace, jnp.int32(0), links, reverse=True)
    arrival = (beam.belief * (beam.place == ends[1]).all(1)).sum()
    return _DOUBT + (1 - 2 * _DOUBT) * arrival, jnp.concatenate([ends[:1], path])


class MotionTracker(nn.Module):
    """Follows red's dot forwards and blue's dot backwards, with the same network.

    Attributes:
        hidden: The width of the network's three hidden layers.
        beam: How many pixels a belief is kept on. The weights suit any number.
    """

    hidden: int = 128
    beam: int = 4

    @nn.compact
    def __call__(self, videos: UInt8[Array, "B T 32 32 3"], train: bool = False) -> Answer:
        del train  # It has no batch statistics and no dropout.
        widths = (_INPUTS, self.hidden, self.hidden, self.hidden, len(_WINDOW))
        layers = []
        for i in range(4):
            first = nn.initializers.zeros if i == 3 else nn.initializers.lecun_normal()
            kernel = self.param(f"layer{i}.kernel", first, widths[i : i + 2])
            layers.append(
                (kernel, self.param(f"layer{i}.bias", nn.initializers.zeros, widths[i + 1]))
            )

        def score(x: Array) -> Array:
            for i, (kernel, bias) in enumerate(layers):
                y = product("ki,io->ko", x, kernel, jnp.float32) + bias
                x = y if i == 3 else nn.relu(y) + (x if i else 0)
            return x

        lit, ends = dots(videos), jax.vmap(markers)(videos)
        lit_both, ends_both = (jnp.concatenate([x, x[:, ::-1]]) for x in (lit, ends))
        arrivals, paths = jax.vmap(partial(_follow, score, self.beam))(lit_both, ends_both)
        votes = jax.scipy.special.logit(arrivals.reshape(2, -1).T)
        # Bayes' rule: in a negative video, blue is on any one of the other dots.
        others = jnp.maximum(lit[:, jnp.array([0, -1])].sum((2, 3)).max(1) - 1, 1)
        return Answer(votes.mean(1) + jnp.log(others), votes, paths[: len(videos)])
