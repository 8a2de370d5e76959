"""The refiner: a small network that finds a point in the next frame, and says how sure it is.

It searches around the forecast, and then aligns the point's patches in a few least-squares steps.
What it has learned is which samples move with the point, and which remembered patch to believe.
Channels are the first axis and points the last, as in `core.points`.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dmp_jax.common.numerics import product, quick_log, stored
from dmp_jax.common.weightfile import Variables
from dmp_jax.core.points import alignment, patches, search
from dmp_jax.core.points.alignment import LEVER, energy
from dmp_jax.core.points.memory import PREVIOUS, RECENT, Memory
from dmp_jax.core.points.patches import (
    LEVELS,
    SIDE,
    Patches,
    Pose,
    blurred,
    centre,
    joined,
    stacked,
)
from dmp_jax.encoders import weights

Look = Callable[[Pose, int], Patches]  # The new frame's patches of a given side, at poses.

STEPS = 3
_WIDTH, _FEATURES, _CONTEXT = 16, 8, 96
_TEMPLATES = 4  # One from each remembered patch, and a second from the previous one.
_RADIUS = np.hypot(*patches.offsets(SIDE))
_POOLS = np.exp(-((_RADIUS[..., 0] / np.array([[[1.5]], [[5]]], np.float32)) ** 2))
_POOLS /= _POOLS.sum((1, 2), keepdims=True)
_POOLED = len(_POOLS) * LEVELS * _WIDTH
_LAYERS = {
    "memory": (14, _WIDTH),
    "memory_context": (_POOLED + 5, _CONTEXT),
    "memory_bias": (_CONTEXT, LEVELS * _WIDTH),
    "memory_hidden": (_WIDTH, _WIDTH),
    "support": (_WIDTH, _TEMPLATES),
    "pixels": (27, 2 * _FEATURES),
    "features": (2 * _FEATURES, _FEATURES),
    "search_context": (_CONTEXT + 3 * _TEMPLATES * LEVELS, _CONTEXT),
    "search_bias": (_CONTEXT, LEVELS * (_WIDTH + _TEMPLATES)),
    "scores": (_TEMPLATES + 6, _WIDTH),
    "coarser": (_WIDTH, _WIDTH),
    "shift": (_WIDTH, 1),
    "found": (_CONTEXT + 4, _CONTEXT),
    "errors": (8, _WIDTH),
    "context": (_CONTEXT + _POOLED + 2, _CONTEXT),
    "context_hidden": (_CONTEXT, _CONTEXT),
    "bias": (_CONTEXT, LEVELS * (_WIDTH + 3)),
    "hidden": (_WIDTH, _WIDTH),
    "trust": (_WIDTH, 3),
    "heads": (_CONTEXT, 7),
}
_QUIET = ("support", "search_bias", "shift", "bias", "trust", "heads")  # These start near 0.


class Estimate(NamedTuple):
    """Where a point is. The variance of that is `kept` times the one before, plus `added`."""

    pose: Float[Array, "*B 4 P"]
    visible: Float[Array, "*B P"]  # The logit of its being in view and not lost.
    kept: Float[Array, "*B P"]
    added: Float[Array, "*B P"]


def init(key: Array) -> Variables:
    """Random weights."""

    def layer(name: str, key: Array) -> Variables:
        scale = (0.1 if name in _QUIET else 1.2) / np.sqrt(_LAYERS[name][0])
        kernel = scale * jax.random.normal(key, _LAYERS[name])
        return {"kernel": kernel, "bias": jnp.zeros(kernel.shape[1])}

    keys = jax.random.split(key, len(_LAYERS))
    return {"params": {name: layer(name, key) for name, key in zip(_LAYERS, keys, strict=True)}}


def _dense(layer: Variables, *inputs: Array) -> Array:
    """A linear map of the first axis of the `inputs`, joined."""
    x = joined(inputs)
    y = product("oi,in->on", layer["kernel"].T, x.reshape(len(x), -1), jnp.float32)
    return (y + layer["bias"][:, None]).reshape(-1, *x.shape[1:])


def _by_level(layer: Variables, context: Float[Array, "C P"]) -> Float[Array, "K levels 1 1 P"]:
    return _dense(layer, context).reshape(-1, LEVELS, 1, 1, context.shape[-1])


def _pooled(x: Float[Array, "C levels y x P"]) -> Float[Array, "pooled P"]:
    """The means over the middle of each patch, and over most of it."""
    return patches.pooled(_POOLS, x).reshape(_POOLED, -1)


def _level(energy: Array) -> Array:
    """A squared difference of grey levels, or of pixels, on a scale of about -1 to 1."""
    return quick_log(energy + 2) / 3 - 1.3


def _size(change: Pose) -> Float[Array, "2 P"]:
    """The `_level` of a shift, and of a turn and a scale."""
    return _level(((change * LEVER) ** 2).reshape(2, 2, -1).sum(1))


def _recall(
    params: Variables, memory: Memory, colour: Float[Array, "3 R 1 1 1 P"]
) -> tuple[Float[Array, "C levels y x P"], Float[Array, "C P"]]:
    """What the remembered patches say of each sample, and of the point as a whole."""
    rgb = memory.patches[:3]
    anchor, recent, previous = rgb.swapaxes(0, 1)
    unlike, texture = energy(rgb - colour), jnp.add(*map(energy, patches.gradients(recent)))
    aged, covered = energy(anchor - recent), energy(previous - recent)
    energies = joined([unlike, stacked(aged, covered, memory.change, texture)])
    place = stacked(_RADIUS / 4 - 1, memory.patches[3, RECENT] / 255 - 1)
    cues = _level(energies), _level(blurred(energies[PREVIOUS:])), place
    samples = jax.nn.relu(_dense(params["memory"], *cues))
    motion = _size(3 * memory.velocity)
    state = jnp.stack([*motion, 2 * memory.visible - 1, memory.fresh, _level(30 * memory.surprise)])
    context = jax.nn.relu(_dense(params["memory_context"], _pooled(samples), state))
    samples = _dense(params["memory_hidden"], samples) + _by_level(params["memory_bias"], context)
    return samples, context


def _features(params: Variables, x: Float[Array, "3 *B y x P"]) -> Float[Array, "C *B y-2 x-2 P"]:
    side = x.shape[-2] - 2
    taps = [x[..., i : i + side, j : j + side, :] for i in range(3) for j in range(3)]
    x = _dense(params["features"], jax.nn.relu(_dense(params["pixels"], *taps)))
    return x * stored(jax.lax.rsqrt(patches.total(x * x) + 1e-2))


def _search(
    params: Variables,
    memory: Memory,
    colour: Float[Array, "3 R 1 1 1 P"],
    samples: Float[Array, "C levels y x P"],
    context: Float[Array, "C P"],
    window: Patches,
    still: Float[Array, "2 P"],
) -> tuple[Float[Array, "levels grid grid P"], Float[Array, "C P"]]:
    """The log chance of each shift from the forecast. At `still`, the point has not moved."""
    remembered, origin = centre(memory.patches, search.TEMPLATE + 2), colour[:, RECENT]
    contrast = energy(remembered[:3, RECENT] - origin).mean((-3, -2), keepdims=True)

    def scaled(difference: Array) -> Array:
        x = difference * stored(jax.lax.rsqrt(contrast + 25))
        return stored(x * jax.lax.rsqrt(1 + x * x / 4))

    templates = _features(params, scaled(remembered[:3] - origin[:, None]))
    support = _dense(params["support"], jax.nn.relu(centre(samples, search.TEMPLATE)))
    support = jax.nn.softmax(2 * support - centre(_RADIUS, search.TEMPLATE) / 3, (-3, -2))
    templates = joined([templates, templates[:, PREVIOUS:]], 1) * support
    scores = search.correlate(templates, _features(params, scaled(window[:3] - origin)))

    peak, mean = scores.max((-3, -2), keepdims=True), scores.mean((-3, -2), keepdims=True)
    summary = jnp.concatenate([peak, mean, centre(scores, 1)]).reshape(-1, scores.shape[-1])
    context += jax.nn.relu(_dense(params["search_context"], context, 4 * summary - 2))
    gains, bias = jnp.split(_by_level(params["search_bias"], context), [len(scores)])
    middle = centre(window, search.GRID)
    cues = stacked(
        _level(9 * (search.SHIFTS**2).sum(0)),
        _level(9 * patches.total((search.SHIFTS - still[:, None, None, None]) ** 2)),
        *_level(energy(middle[:3, None] - colour)),
        middle[3] / 255 - 1,
    )
    scores = 6 * jnp.exp(gains) * (scores - 1) + 1
    local = _dense(params["scores"], scores, cues) + bias
    hidden, evidence = [jax.nn.relu(local[:, -1])], [scores[:, -1].mean(0, keepdims=True)]
    for level in reversed(range(LEVELS - 1)):
        coarse = search.refined(jnp.concatenate([evidence[0], hidden[0]]))
        hidden.insert(0, jax.nn.relu(local[:, level] + _dense(params["coarser"], coarse[1:])))
        evidence.insert(0, scores[:, level].mean(0, keepdims=True) + coarse[:1])
    logits = (
        jnp.concatenate(evidence)
        + 3 * _dense(params["shift"], joined((x[:, None] for x in hidden), 1))[0]
    )
    return search.log_chances(logits), context


def _align(
    params: Variables,
    memory: Memory,
    samples: Float[Array, "C levels y x P"],
    context: Float[Array, "C P"],
    seen: Patches,
    last: Pose,
) -> tuple[Pose, Float[Array, "C P"], Float[Array, "3 P"]]:
    """One step after the `last`: the change of pose, the new context, and the heads' outputs."""
    compared = alignment.compare(memory.patches, seen)
    cues = map(_level, (compared.error, compared.nearby, compared.texture[None]))
    samples = jax.nn.relu(samples + _dense(params["errors"], *cues, seen[3:] / 255 - 1))
    stride = _size(10 * last)
    hidden = jax.nn.relu(_dense(params["context"], context, _pooled(samples), stride))
    context = jax.nn.standardize(context + _dense(params["context_hidden"], hidden), 0)
    shares, bias = jnp.split(_by_level(params["bias"], context), [3])
    samples = jax.nn.relu(_dense(params["hidden"], samples) + bias)
    trust = 2 * (_dense(params["trust"], samples) + shares) - _RADIUS / 3
    heads = _dense(params["heads"], context)
    damping = jnp.exp(6 * jnp.tanh(heads[3:] / 3))
    change = alignment.solve(compared, jnp.exp(10 * jnp.tanh(trust / 10)), damping)
    limit = jnp.array([24, 24, 0.4, 0.15])[:, None]
    return limit * jnp.tanh(change / limit), context, heads[:3]


@jax.named_scope("refiner")
def locate(
    variables: Variables, memory: Memory, forecast: Pose, look: Look, unroll: bool = False
) -> tuple[Estimate, Float[Array, "levels grid grid P"]]:
    """The estimate after each of `STEPS` steps, and the log chances of the search before them.

    Lengths are in the pixels of the finest level that `look` reads. `unroll` compiles slower, and
    makes gradients faster.
    """
    params = variables["params"]
    colour = centre(memory.patches[:3, :, :1], 3).mean((-3, -2), keepdims=True)
    samples, context = _recall(params, memory, colour)
    window = look(forecast, search.GRID + search.TEMPLATE + 1)
    still = patches.turned(-forecast, -memory.velocity[:2])
    chances, context = _search(params, memory, colour, samples, context, window, still)
    shift, spread = search.best(jnp.exp(jax.lax.stop_gradient(chances)))
    context = _dense(params["found"], context, spread, _level(9 * (shift**2).sum(0))[None])

    def step(carry: tuple[Pose, Pose, Array], _: None) -> tuple[tuple, Estimate]:
        pose, last = jax.lax.stop_gradient(carry[:2])
        change, context, heads = _align(params, memory, samples, carry[2], look(pose, SIDE), last)
        pose, added = patches.moved(pose, change), jnp.exp(8 * jnp.tanh(heads[2] / 4))
        estimate = Estimate(pose, 2 * heads[0], jax.nn.sigmoid(2 * heads[1]), added)
        return (pose, change, context), estimate

    start = patches.moved(forecast, jnp.pad(shift, ((0, 2), (0, 0))))
    carry = start, jnp.zeros_like(start), context
    return jax.lax.scan(step, carry, length=STEPS, unroll=unroll)[1], chances


def serialise(variables: Variables) -> bytes:
    """The file that `load` reads."""
    return weights.serialise_part("refiner", {"params": variables["params"]})


def load(source: str) -> Variables:
    """Loads "shipped", a workdir of `dmp train --task refiner`, or the file that one holds."""
    return weights.load_part("refiner", source, init)
