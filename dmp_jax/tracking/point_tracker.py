"""Follows any number of named points, at the size at which frames are tracked."""

import copy
from collections.abc import Callable, Hashable, Iterable

import cv2
import jax
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8

from dmp_jax.core import points
from dmp_jax.core.points import Tracks

_CHUNK = 128  # Points go through the core this many at a time, so one compilation serves all.
_ROUND_TRIP = 1.0  # Pixels by which flow there and back may miss its start.
_MISMATCH = 18.0  # The largest mean change of a patch, in grey levels.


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


def _in_chunks(function: Callable[..., Tracks], *arguments: object) -> Tracks:
    count = len(jax.tree.leaves(arguments)[0])

    def chunk(start: int) -> Tracks:
        rows = np.minimum(start + np.arange(_CHUNK), count - 1)
        return function(*jax.tree.map(lambda x: x[rows], arguments))

    parts = map(chunk, range(0, count, _CHUNK))
    return jax.tree.map(lambda *x: np.concatenate(x)[:count], *parts)


class PointTracker:
    """`tracks` has a row for each of `ids`, in the order in which they were first given."""

    def __init__(self, stride: int) -> None:
        self._stride = stride
        self.ids: dict[Hashable, int] = {}
        self.tracks: Tracks | None = None

    def found(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Copies of the positions, the visibilities and the confidences."""
        if self.tracks is None:
            return np.zeros((0, 2)), np.zeros(0, bool), np.zeros(0)
        tracks = self.tracks
        return np.array(tracks.xy), np.array(tracks.visible), np.array(tracks.confidence)

    def fork(self) -> "PointTracker":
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

    def layout(self, count: int, channels: int) -> Tracks | None:
        """The shapes and types of `tracks` for `count` points."""
        features, xy = (jax.ShapeDtypeStruct(x, "float32") for x in ((1, 1, channels), (count, 2)))
        return jax.eval_shape(points.start, features, self._stride, xy) if count else None

    def step(
        self,
        before: UInt8[np.ndarray, "H W"],
        grey: UInt8[np.ndarray, "H W"],
        features: Float[Array, "h w C"],
        given: dict[Hashable, Float[np.ndarray, " 2"]],
    ) -> None:
        """Moves the points to the next frame, then adds or corrects those that are `given`."""
        if self.tracks is not None:
            size = np.array(grey.shape[::-1], np.float32)
            self.tracks = _in_chunks(
                lambda *chunk: points.advance(features, self._stride, size, *chunk),
                self.tracks,
                *_flow(before, grey, np.asarray(self.tracks.xy)),
            )
        if given:
            xy = np.array(list(given.values()), np.float32)
            fresh = _in_chunks(lambda xy: points.start(features, self._stride, xy), xy)
            rows = [self.ids.setdefault(name, len(self.ids)) for name in given]

            def merge(new: np.ndarray, old: np.ndarray) -> np.ndarray:
                merged = np.resize(old, (len(self.ids), *old.shape[1:]))
                merged[rows] = new
                return merged

            self.tracks = jax.tree.map(merge, fresh, self.tracks or fresh)
