"""The streaming tracker: frames of any size in, masks and points with the user's ids out."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Integer, UInt8

from dmp_jax import model, runtime, scaling
from dmp_jax.config import Config, check_limits
from dmp_jax.core.propagation import Output, State, with_room
from dmp_jax.errors import InputError, size_of
from dmp_jax.io.masks import checked_mask
from dmp_jax.io.points import checked_points
from dmp_jax.point_tracker import PointTracker
from dmp_jax.result import Result

_propagate_in_place = jax.jit(model.propagate, donate_argnames="state")


class Tracker:
    """Follows objects and points forward through one video at a time, in fixed memory.

    Args:
        preset: "accurate", "fast" or "paper".
        **settings: Any field of `dmp_jax.Config`, such as `weights`.
    """

    def __init__(self, preset: str = "accurate", **settings: Any) -> None:
        runtime.use_compilation_cache()
        self.model = model.load_model(preset, **settings)
        self.reset()

    @property
    def config(self) -> Config:
        """The settings in use."""
        return self.model.config

    def reset(self) -> None:
        """Forgets the video, ready for another."""
        self._state: State | None = None
        self._size: scaling.Size | None = None
        self._ids = [0]  # The user's id for each of the core's labels.
        self._points = PointTracker(self.config.stride)
        self._frame = 0

    def copy(self, device: Any = None, config: Config | None = None) -> "Tracker":
        """A fresh tracker with the same weights: on `device`, or with other tracking settings."""
        other = copy.copy(self)
        other.model = model.Model(config or self.config, jax.device_put(self.model.encoder, device))
        other.reset()
        return other

    def encode(self, frame: UInt8[np.ndarray, "H W 3"]) -> Float[Array, "h w C"]:
        """A frame's features, which copies of this tracker can share through `step`."""
        return model.features(self.model, self._shrunk(self._checked_frame(frame)))

    def step(
        self,
        frame: UInt8[np.ndarray, "H W 3"],
        mask: Integer[np.ndarray, "H W"] | None = None,
        points: Any = None,
        *,
        features: Float[Array, "h w C"] | None = None,
    ) -> Result:
        """Tracks the next RGB frame. Frames before the first prompt give empty results.

        A new id starts an object or a point, a known id corrects it, and those that are left out
        carry on. A call that is refused changes nothing.

        Args:
            frame: An image of the same size as the earlier ones.
            mask: Ids from 1 to 255 on a background of 0.
            points: A mapping from id to (x, y), or an (N, 2) array of new points.
            features: What `encode` gave for this frame, if it is at hand.
        """
        frame = self._checked_frame(frame)
        size = (frame.shape[0], frame.shape[1])
        working = scaling.working_size(size, self.config.short_side)
        zoom = np.divide(working, size)[::-1]
        placed = {} if points is None else checked_points(points, size, self._points.ids)
        prompt = np.zeros(working, np.uint8)
        if mask is not None:
            mask = checked_mask(mask, size)
            prompt = scaling.resize_mask(self._admit(mask, working), working)
        self._size, self._frame = size, self._frame + 1

        ids = np.zeros(size, np.uint8)
        confidence: dict[int, float] = {}
        if self._state is not None or placed or self._points.ids:
            small = self._shrunk(frame)
            features = model.features(self.model, small) if features is None else features
            if self._state is not None:
                self._state, output = _propagate_in_place(
                    self.config, self._state, features, small, prompt
                )
                ids, confidence = self._in_user_ids(output, mask, size)
            if placed or self._points.ids:
                given = {name: (xy + 0.5) * zoom - 0.5 for name, xy in placed.items()}
                self._points.step(small, features, given)
        xy, visible, likeness = self._points.found()
        names = tuple(self._points.ids)
        return Result(
            self._frame - 1, ids, confidence, names, (xy + 0.5) / zoom - 0.5, visible, likeness
        )

    def track(
        self,
        frames: Iterable[UInt8[np.ndarray, "H W 3"]],
        mask: Integer[np.ndarray, "H W"] | None = None,
        points: Any = None,
    ) -> Iterator[Result]:
        """Yields a result for each frame, reading none ahead.

        With `mask` or `points`, which belong to the first frame, a new video begins. Without, the
        current one goes on.
        """
        if mask is not None or points is not None:
            self.reset()
        elif self._state is None and not self._points.ids:
            raise InputError("there is nothing to track yet: give a mask or points")
        for frame in frames:
            yield self.step(frame, mask, points)
            mask = points = None

    def _shrunk(self, frame: UInt8[np.ndarray, "H W 3"]) -> Any:
        size = (frame.shape[0], frame.shape[1])
        return scaling.resize_frame(frame, scaling.working_size(size, self.config.short_side))

    def _in_user_ids(
        self, output: Output, mask: UInt8[np.ndarray, "H W"] | None, size: scaling.Size
    ) -> tuple[UInt8[np.ndarray, "H W"], dict[int, float]]:
        labels, confidence = jax.device_get(output)
        ids = np.array(self._ids, np.uint8).take(scaling.resize_mask(labels, size))
        confidences = dict(sorted(zip(self._ids[1:], confidence.tolist(), strict=False)))
        if mask is not None:  # What the user drew comes back exactly, whatever the working size.
            drawn = np.unique(mask[mask > 0])
            ids = np.where(np.isin(ids, drawn) | (mask > 0), mask, ids)
            confidences.update(dict.fromkeys(drawn.tolist(), 1.0))
        return ids, confidences

    def _checked_frame(self, frame: np.ndarray) -> UInt8[np.ndarray, "H W 3"]:
        frame = np.asarray(frame)
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
            raise InputError(
                f"a frame must be RGB uint8 of shape (H, W, 3), not {frame.dtype} {frame.shape}"
            )
        if self._size and frame.shape[:2] != self._size:
            raise InputError(
                f"frame {self._frame} is {size_of(frame.shape)}, "
                f"but earlier frames are {size_of(self._size)}"
            )
        check_limits(frame.shape, 0)
        return frame

    def _admit(self, mask: UInt8[np.ndarray, "H W"], working: scaling.Size) -> np.ndarray:
        """Makes room for the mask's new ids, and returns it in the core's labels."""
        ids = self._ids + [i for i in np.unique(mask).tolist() if i not in self._ids]
        check_limits(mask.shape, len(ids) - 1)
        # Room for 3, 7, 15, ... objects, so that one compilation serves many counts.
        room = 2 ** max(2, (len(ids) - 1).bit_length()) - 1
        if self._state is None:
            self._state = model.empty_state(self.model, working, room)
        elif room > self._state.objects:
            self._state = with_room(self._state, room)
        self._ids = ids
        labels = np.zeros(256, np.uint8)
        labels[ids] = np.arange(len(ids))
        return labels.take(mask)
