"""Follows points with the refiner: pure, jitted steps on a fixed number of them.

A step reads nothing of other points but the `neighbours` that it is given. Lengths are in the
source's pixels. A point remembers `DEPTH` levels, and the refiner reads four of them in a row.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from dmp_jax.common.weightfile import Variables
from dmp_jax.core.points import memory, patches, recognition, ties
from dmp_jax.core.points.memory import Memory
from dmp_jax.core.points.patches import LEVELS, RATIO, SIDE, Patches, Pose
from dmp_jax.core.points.ties import Place, Ties
from dmp_jax.core.sampling import unit_features
from dmp_jax.encoders import refiner
from dmp_jax.media.pyramid import Pyramid

DEPTH = 6
TIES = 12
_LENIENCE = 0.7  # Added to the logit of being visible: real things change more than made-up ones.
_PLAIN = 2.0  # The deviation in grey levels below which a point's near surroundings show nothing.
_ERRATIC = 8.0  # The forecast's usual error in pixels, beyond which the finest level is left out.
_LARGE = 1500  # The length of a frame in which a lost point may have moved beyond reach.


class Tracks(NamedTuple):
    """The points between frames, a row for each. The first seven fields are those of a `Memory`."""

    pose: Float[Array, "P 4"]
    velocity: Float[Array, "P 4"]
    chance: Float[Array, " P"]
    fresh: Float[Array, " P"]
    surprise: Float[Array, " P"]
    patches: UInt8[Array, "P 4 3 depth y x"]
    change: Float[Array, "P depth y x"]
    variance: Float[Array, " P"]  # The expected squared error of the position.
    likeness: Float[Array, " P"]  # To the anchor, when features were last matched.
    anchor: Float[Array, "P C"]
    recent: Float[Array, "P C"]
    neighbours: Int[Array, "P ties"]  # The rows of the points that each is tied to.
    ties: Ties

    @property
    def xy(self) -> Float[Array, "P 2"]:
        """The positions."""
        return self.pose[:, :2]

    @property
    def place(self) -> Place:
        """The poses and their variances."""
        return Place(self.pose, self.variance)

    @property
    def visible(self) -> Bool[Array, " P"]:
        """Which are more likely in view than not."""
        return self.chance > 0.5

    @property
    def confidence(self) -> Float[Array, " P"]:
        """Falls as a point may have drifted, as it looks less like its anchor, and if hidden."""
        doubt = self.variance**0.5 * (1.02 - self.likeness)
        return (0.5 + 0.5 * self.chance) / (1 + doubt)


def _unpacked(tracks: Tracks) -> Memory:
    fields: Any = tracks[: len(Memory._fields)]
    return Memory(*(jnp.moveaxis(x, 0, -1).astype(jnp.float32) for x in fields))


def _packed(held: Memory) -> dict[str, Any]:
    small = held._replace(patches=held.patches.round().astype(jnp.uint8))
    return {name: jnp.moveaxis(x, -1, 0) for name, x in zip(Tracks._fields, small, strict=False)}


def _seen(pyramid: Pyramid, pose: Pose) -> Patches:
    return patches.sample(*pyramid, pose, SIDE, levels=DEPTH)


def _to_cells(xy: Float[Array, "P 2"], cell: Float[Array, " 2"]) -> Float[Array, "P 2"]:
    return (xy + 0.5) / cell - 0.5


def untied(count: int) -> dict[str, Any]:
    """The `neighbours` and `ties` of points that hold on to none."""
    slack: Any = np.full((count, TIES), ties.CUT, np.float32)
    offset: Any = np.zeros((*slack.shape, 3), np.float32)
    return {"neighbours": np.zeros(slack.shape, np.int32), "ties": Ties(offset, slack)}


@jax.jit
def start(
    pyramid: Pyramid,
    features: Float[Array, "h w C"],
    cell: Float[Array, " 2"],
    xy: Float[Array, "P 2"],
) -> Tracks:
    """Points as they are given. A cell of the `features` is `cell` pixels wide and high."""
    pose, feature = jnp.pad(xy.T, ((0, 2), (0, 0))), unit_features(features, _to_cells(xy, cell))
    held = _packed(memory.start(pose, _seen(pyramid, pose)))
    sure = jnp.ones(len(xy))
    return Tracks(
        **held, variance=0 * sure, likeness=sure, anchor=feature, recent=feature, **untied(len(xy))
    )


def _first_level(
    held: Memory, variance: Float[Array, " P"], size: Int[np.ndarray, " 2"]
) -> Int[Array, " P"]:
    """The finest level that each point is matched at. Coarser ones see and reach further."""
    near = held.patches[:3, memory.ANCHOR, 1]
    plain = near.var((1, 2)).mean(0) < _PLAIN**2
    outrun = ((1 - held.visible) * variance > _ERRATIC**2) & (size.max() > _LARGE)
    erratic = held.surprise > (_ERRATIC * RATIO ** jnp.arange(DEPTH - LEVELS)[:, None]) ** 2
    return jnp.maximum(plain | outrun, erratic.sum(0))


@jax.jit
def advance(variables: Variables, pyramid: Pyramid, tracks: Tracks) -> Tracks:
    """Finds the points in the next frame."""
    held = _unpacked(tracks)
    first = _first_level(held, tracks.variance, pyramid.sizes[0])
    pixel = RATIO**first
    unit = jnp.stack([pixel, pixel, jnp.ones_like(pixel), jnp.ones_like(pixel)])

    def look(pose: Pose, side: int) -> Patches:
        return patches.sample(*pyramid, pose * unit, side, first)

    def in_use(x: Float[Array, "*B depth y x P"]) -> Float[Array, "*B levels y x P"]:
        choices = [x[..., i : i + LEVELS, :, :, :] for i in range(DEPTH - LEVELS + 1)]
        return jax.lax.select_n(jnp.broadcast_to(first, choices[0].shape), *choices)

    part = held._replace(
        velocity=held.velocity / unit,
        surprise=held.surprise / pixel**2,
        patches=in_use(held.patches),
        change=in_use(held.change),
    )
    steps, _ = refiner.locate(variables, part, memory.forecast(held) / unit, look)
    found: refiner.Estimate = jax.tree.map(lambda x: x[-1], steps)

    def inside(pose: Pose) -> Bool[Array, " P"]:
        return ((pose[:2].T >= -0.5) & (pyramid.sizes[0] - 0.5 >= pose[:2].T)).all(1)

    chance = jax.nn.sigmoid(found.visible + _LENIENCE) * inside(found.pose * unit)
    pose = memory.bounded(memory.steadied(held, found.pose * unit, chance / (1 + found.added)))
    return tracks._replace(
        **_packed(memory.update(held, pose, chance * inside(pose), _seen(pyramid, pose))),
        variance=found.kept * tracks.variance + found.added * pixel**2,
    )


@jax.jit
def recognise(
    pyramid: Pyramid,
    features: Float[Array, "h w C"],
    cell: Float[Array, " 2"],
    tracks: Tracks,
    neighbours: Place,
) -> Tracks:
    """Corrects points by their `neighbours`, then by the features of the frame just advanced to."""
    pose, stretched = ties.pull(tracks.place, neighbours, tracks.ties)
    xy, area = _to_cells(pose[:, :2], cell), cell.prod()
    before = recognition.Belief(
        xy, tracks.variance / area, tracks.chance, pose[:, 2], tracks.anchor, tracks.recent
    )
    after, likeness = recognition.correct(features, before)
    pose = pose.at[:, :2].add((after.xy - xy) * cell).T
    return tracks._replace(
        **_packed(memory.displaced(_unpacked(tracks), pose, _seen(pyramid, pose))),
        variance=after.variance * area,
        likeness=likeness,
        recent=after.recent,
        ties=stretched,
    )
