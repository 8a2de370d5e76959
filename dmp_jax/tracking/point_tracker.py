"""Follows any number of named points, with the refiner or by the paper's method."""

import abc
import copy
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, Self

import cv2
import jax
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8
from scipy.spatial import KDTree

from dmp_jax.core.paper import points
from dmp_jax.core.points import ties
from dmp_jax.media import pyramid, scaling
from dmp_jax.tracking import point_follower
from dmp_jax.tracking.networks import Model

Tracks = Any  # Arrays with a row for each point, which give `xy`, `visible` and `confidence`.
Start = Callable[[Float[np.ndarray, "P 2"]], Tracks]

_ROUND_TRIP = 1.0  # Pixels by which flow there and back may miss its start.
_MISMATCH = 18.0  # The largest mean change of a patch, in grey levels.


class Shot(NamedTuple):
    """A frame as points see it. The grey frames and the features are at the working size."""

    number: int
    rgb: UInt8[np.ndarray, "H W 3"]
    before: UInt8[np.ndarray, "h w"]
    grey: UInt8[np.ndarray, "h w"]
    features: Callable[[], Float[Array, "y x C"]]  # Encodes the frame when it is first called.


class PointTracker(abc.ABC):
    """`tracks` has a row for each of `ids`, in the order in which they were first given."""

    refined: bool
    chunk: int  # Points go through the core this many at a time, so one compilation serves all.

    def __init__(self, model: Model) -> None:
        self._model = model
        self.ids: dict[Hashable, int] = {}
        self.tracks: Tracks | None = None

    @abc.abstractmethod
    def layout(self, count: int, size: scaling.Size) -> Tracks:
        """The shapes and types of `tracks` for `count` points in frames of `size`."""

    @abc.abstractmethod
    def _advance(self, shot: Shot) -> Start:
        """Moves any `tracks` to the next frame, and returns what starts new ones there."""

    def _zoom(self, size: tuple[int, ...]) -> Float[np.ndarray, " 2"]:
        """The working size over the source's, across and down."""
        working = scaling.working_size((size[0], size[1]), self._model.config.short_side)
        return np.divide(working, size[:2])[::-1]

    def _positions(self, tracks: Tracks, size: scaling.Size) -> Float[np.ndarray, "P 2"]:
        """Where the points are, in the source's pixels."""
        return np.array(tracks.xy, float)

    def _features_layout(self) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((1, 1, self._model.channels), "float32")

    def _in_chunks(self, function: Callable[..., Tracks], *arguments: object) -> Tracks:
        count = len(jax.tree.leaves(arguments)[0])

        def chunk(start: int) -> Tracks:
            rows: Any = slice(start, start + self.chunk)
            if rows.stop > count:
                rows = np.minimum(np.arange(start, rows.stop), count - 1)
            return jax.device_get(function(*jax.tree.map(lambda x: x[rows], arguments)))

        # A chunk cannot keep all cores busy. The first goes alone, as it may compile or encode.
        with ThreadPoolExecutor(2 * (os.cpu_count() or 1)) as threads:
            parts = [chunk(0), *threads.map(chunk, range(self.chunk, count, self.chunk))]
        return jax.tree.map(lambda *x: np.concatenate(x)[:count], *parts)

    def found(self, size: scaling.Size) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Copies of the positions, the visibilities and the confidences."""
        if (tracks := self.tracks) is None:
            return np.zeros((0, 2)), np.zeros(0, bool), np.zeros(0)
        return self._positions(tracks, size), np.array(tracks.visible), np.array(tracks.confidence)

    def fork(self) -> Self:
        """A copy. It shares the tracks, which are replaced and never changed."""
        other = copy.copy(self)
        other.ids = dict(self.ids)
        return other

    def remove(self, names: Iterable[Hashable]) -> None:
        """Forgets points."""
        rows = [self.ids.pop(name) for name in {*names}]
        self.ids = {name: index for index, name in enumerate(self.ids)}
        self.tracks = (
            jax.tree.map(lambda x: np.delete(x, rows, 0), self.tracks) if self.ids else None
        )

    def step(self, shot: Shot, given: dict[Hashable, Float[np.ndarray, " 2"]]) -> None:
        """Moves the points to the next frame, then adds or corrects those that are `given`."""
        start = self._advance(shot)
        if given:
            fresh = self._in_chunks(start, np.array(list(given.values()), np.float32))
            rows = [self.ids.setdefault(name, len(self.ids)) for name in given]

            def merge(new: np.ndarray, old: np.ndarray) -> np.ndarray:
                merged = np.resize(old, (len(self.ids), *old.shape[1:]))
                merged[rows] = new
                return merged

            self.tracks = jax.tree.map(merge, fresh, self.tracks or fresh)


class RefinedPoints(PointTracker):
    """Matches patches in every frame, and the whole frame's features in one of `match_every`."""

    refined, chunk = True, 32

    def layout(self, count: int, size: scaling.Size) -> Tracks:
        """The shapes and types of `tracks` for `count` points in frames of `size`."""
        blank = pyramid.build(np.zeros((1, 1, 3), np.uint8), point_follower.DEPTH)
        xy = jax.ShapeDtypeStruct((count, 2), "float32")
        return point_follower.start.eval_shape(blank, self._features_layout(), np.ones(2), xy)

    def _advance(self, shot: Shot) -> Start:
        config, size = self._model.config, shot.rgb.shape
        frame = jax.device_put(pyramid.padded(pyramid.build(shot.rgb, point_follower.DEPTH)))
        cell = (config.stride / self._zoom(size)).astype(np.float32)

        def recognise(tracks: Tracks, neighbours: ties.Place) -> Tracks:
            return point_follower.recognise(frame, shot.features(), cell, tracks, neighbours)

        if self.tracks is not None:
            advance = partial(point_follower.advance, self._model.refiner, frame)
            self.tracks = self._in_chunks(advance, self.tracks)
            if shot.number % config.match_every == 0:
                self.tracks = self._in_chunks(recognise, self.tracks, _neighbours(self.tracks))
        return lambda xy: point_follower.start(frame, shot.features(), cell, xy)

    def step(self, shot: Shot, given: dict[Hashable, Float[np.ndarray, " 2"]]) -> None:
        """Moves the points to the next frame, then adds or corrects those that are `given`."""
        super().step(shot, given)
        if given:
            self.tie([self.ids[name] for name in given])

    def tie(self, rows: Sequence[int]) -> None:
        """Ties these points to the nearest ones, and renews the ties that others have to them."""
        tracks: Any = self.tracks
        own, ranks = np.arange(len(self.ids))[:, None], range(2, point_follower.TIES + 2)
        _, nearest = KDTree(tracks.xy).query(tracks.xy[rows], ranks)
        neighbours = tracks.neighbours.copy()
        neighbours[rows] = np.where(nearest < len(own), nearest, own[rows])
        tracks = tracks._replace(neighbours=neighbours)
        new = self._in_chunks(ties.tie, tracks.place, _neighbours(tracks))
        renewed = (np.isin(own, rows) | np.isin(neighbours, rows)) & (neighbours != own)
        offset = np.where(renewed[..., None], new.offset, tracks.ties.offset)
        slack = np.where(renewed, new.slack, tracks.ties.slack)
        self.tracks = tracks._replace(ties=ties.Ties(offset, slack))

    def remove(self, names: Iterable[Hashable]) -> None:
        """Forgets points, and cuts the ties to them."""
        before = dict(self.ids)
        super().remove(names)
        if (tracks := self.tracks) is not None:
            rows = np.array([self.ids.get(name, -1) for name in before])[tracks.neighbours]
            neighbours = np.where(rows < 0, np.arange(len(rows))[:, None], rows).astype(np.int32)
            cut = tracks.ties._replace(slack=np.where(rows < 0, ties.CUT, tracks.ties.slack))
            self.tracks = tracks._replace(neighbours=neighbours, ties=cut)


def _neighbours(tracks: point_follower.Tracks) -> ties.Place:
    return ties.Place(*(x[tracks.neighbours] for x in tracks.place))


def _flow(
    before: UInt8[np.ndarray, "H W"], after: UInt8[np.ndarray, "H W"], xy: Float[np.ndarray, "P 2"]
) -> tuple[Float[np.ndarray, "P 2"], Bool[np.ndarray, " P"]]:
    """Pyramidal Lucas-Kanade, and which of its answers hold both ways."""

    def once(a: np.ndarray, b: np.ndarray, xy: np.ndarray) -> tuple:
        return cv2.calcOpticalFlowPyrLK(a, b, xy, xy.copy(), winSize=(15, 15), maxLevel=3)

    there, found, mismatch = once(before, after, xy)
    back, _, _ = once(after, before, there)
    returned = np.linalg.norm(back - xy, axis=1) < _ROUND_TRIP
    return there, returned & (found[:, 0] == 1) & (mismatch[:, 0] < _MISMATCH)


class PaperPoints(PointTracker):
    """Matches the features of every frame. Its tracks are in pixels of the working size."""

    refined, chunk = False, 128

    def layout(self, count: int, size: scaling.Size) -> Tracks:
        """The shapes and types of `tracks` for `count` points in frames of any size."""
        xy = jax.ShapeDtypeStruct((count, 2), "float32")
        return points.start.eval_shape(self._features_layout(), self._model.config.stride, xy)

    def _positions(self, tracks: Tracks, size: scaling.Size) -> Float[np.ndarray, "P 2"]:
        return (tracks.xy + 0.5) / self._zoom(size) - 0.5

    def _advance(self, shot: Shot) -> Start:
        features, stride = shot.features(), self._model.config.stride
        if self.tracks is not None:
            size = np.array(shot.grey.shape[::-1], np.float32)
            self.tracks = self._in_chunks(
                partial(points.advance, features, stride, size),
                self.tracks,
                *_flow(shot.before, shot.grey, np.asarray(self.tracks.xy)),
            )
        zoom = self._zoom(shot.rgb.shape)
        return lambda xy: points.start(features, stride, (xy + 0.5) * zoom - 0.5)


def point_tracker(model: Model, refined: bool) -> PointTracker:
    """A tracker with no points yet, of either kind."""
    return RefinedPoints(model) if refined else PaperPoints(model)
