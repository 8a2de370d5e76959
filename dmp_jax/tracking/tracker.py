"""The streaming tracker: frames of any size in, masks and points with the user's ids out."""

import copy
import dataclasses
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np
from jaxtyping import Array, Float, Integer, UInt8

from dmp_jax.common import devices, weightfile
from dmp_jax.common.config import Config, check_limits
from dmp_jax.common.errors import InputError, size_of
from dmp_jax.common.settings import differences
from dmp_jax.media import scaling
from dmp_jax.media.indexed import ids_in
from dmp_jax.prompts.boxes import checked_boxes, stacked
from dmp_jax.prompts.masks import checked_mask
from dmp_jax.prompts.points import checked_points
from dmp_jax.tracking import model, snapshot
from dmp_jax.tracking.box_prompt import object_in_box
from dmp_jax.tracking.object_tracker import ObjectTracker, room_for
from dmp_jax.tracking.point_tracker import PointTracker
from dmp_jax.tracking.result import Result

_SAME_FRAME = 3  # The mean difference in grey levels that two decoders may make.


class Tracker:
    """Follows objects and points forward through one video at a time, in fixed memory.

    Args:
        preset: "accurate", "fast" or "paper".
        **settings: Any field of `dmp_jax.Config`, such as `weights`.

    Attributes:
        frame: The number that the next frame gets.
    """

    def __init__(self, preset: str = "accurate", **settings: Any) -> None:
        devices.use_compilation_cache()
        self.model = model.load_model(preset, **settings)
        self.reset()

    @property
    def config(self) -> Config:
        """The settings in use."""
        return self.model.config

    @property
    def ids(self) -> tuple[int, ...]:
        """The objects that have been given."""
        return tuple(sorted(self._objects.ids))

    @property
    def point_ids(self) -> tuple[Hashable, ...]:
        """The points that have been given, in order."""
        return tuple(self._points.ids)

    def reset(self, frame: int = 0) -> None:
        """Forgets the video, ready for another that starts at the number `frame`."""
        self.frame = frame
        self._size: scaling.Size | None = None
        self._grey = np.zeros((0, 0), np.uint8)  # The last frame, as it was tracked.
        self._objects = ObjectTracker(self.model)
        self._points = PointTracker(self.config.stride)

    def copy(self, device: Any = None, config: Config | None = None) -> "Tracker":
        """A fresh tracker with the same weights: on `device`, or with other tracking settings."""
        other = copy.copy(self)
        other.model = model.Model(config or self.config, jax.device_put(self.model.encoder, device))
        other.reset()
        return other

    def encode(self, frame: UInt8[np.ndarray, "H W 3"]) -> Float[Array, "h w C"]:
        """A frame's features, which copies of this tracker can share through `step`."""
        return model.features(self.model, self._shrunk(frame))

    def step(
        self,
        frame: UInt8[np.ndarray, "H W 3"],
        mask: Integer[np.ndarray, "H W"] | None = None,
        points: Any = None,
        boxes: Any = None,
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
            boxes: A mapping from id to (x0, y0, x1, y1), or an (N, 4) array of new objects.
            features: What `encode` gave for this frame, if it is at hand.
        """
        small = self._shrunk(frame)
        size: scaling.Size = (np.shape(frame)[0], np.shape(frame)[1])
        zoom = np.divide(small.shape[:2], size)[::-1]
        placed = {} if points is None else checked_points(points, size, self._points.ids)
        mask = None if mask is None else checked_mask(mask, size)
        if boxes is not None:
            boxes = checked_boxes(boxes, size, {*self.ids, *ids_in(mask)})
            found = stacked(boxes, lambda box: object_in_box(self.model, np.asarray(frame), box))
            mask = found if mask is None else np.where(mask > 0, mask, found)
        has_objects = bool(mask is not None or self.ids)
        has_points = bool(placed or self._points.ids)
        if features is None and (has_objects or has_points):
            features = model.features(self.model, small)

        ids, grey = np.zeros(size, np.uint8), _to_grey(small)
        confidence: dict[int, float] = {}
        if features is not None and has_objects:
            ids, confidence = self._objects.step(small, features, mask, size)
        if features is not None and has_points:
            given = {name: (xy + 0.5) * zoom - 0.5 for name, xy in placed.items()}
            self._points.step(self._grey, grey, features, given)
        self._size, self._grey, self.frame = size, grey, self.frame + 1
        xy, visible, likeness = self._points.found()
        xy = (xy + 0.5) / zoom - 0.5
        return Result(self.frame - 1, ids, confidence, self.point_ids, xy, visible, likeness)

    def track(
        self,
        frames: Iterable[UInt8[np.ndarray, "H W 3"]],
        mask: Integer[np.ndarray, "H W"] | None = None,
        points: Any = None,
        boxes: Any = None,
    ) -> Iterator[Result]:
        """Yields a result for each frame, reading none ahead.

        With `mask`, `points` or `boxes`, which belong to the first frame, a new video begins.
        Without, the current one goes on.
        """
        if any(prompt is not None for prompt in (mask, points, boxes)):
            self.reset()
        elif not (self.ids or self.point_ids):
            raise InputError("there is nothing to track yet: give a mask, points or boxes")
        for frame in frames:
            yield self.step(frame, mask, points, boxes)
            mask = points = boxes = None

    def save(self, path: str | Path) -> None:
        """Writes all that the tracker remembers to a .safetensors file, for `restore`."""
        if not (self.ids or self.point_ids):
            raise InputError("there is nothing to save yet: give a mask, points or boxes")
        names = [x.item() if isinstance(x, np.generic) else x for x in self._points.ids]
        if not all(isinstance(name, str | int) for name in names):
            raise InputError("only points whose ids are strings or integers can be saved")
        header: snapshot.Header = {"settings": self._settings(), "size": self._size}
        header |= {"frame": int(self.frame), "objects": self._objects.ids, "points": names}
        arrays = {"grey": self._grey, "objects": self._objects.state, "points": self._points.tracks}
        snapshot.write(Path(path), header, arrays)

    def restore(self, path: str | Path) -> None:
        """Goes on from what `save` wrote. The settings and the weights must be the same."""

        def layout(header: snapshot.Header) -> dict[str, Any]:
            if changed := differences(header["settings"], self._settings()):
                raise InputError(f"{path} was saved with other settings: {changed}")
            working = scaling.working_size(tuple(header["size"]), self.config.short_side)
            room, channels = room_for(len(header["objects"])), self.model.channels
            state = model.empty_state.eval_shape(self.model, working, room)
            return {
                "grey": jax.ShapeDtypeStruct(working, np.uint8),
                "objects": state if header["objects"] else None,
                "points": self._points.layout(len(header["points"]), channels),
            }

        header, arrays = snapshot.read(Path(path), layout)
        self.reset(header["frame"])
        self._size, self._grey = tuple(header["size"]), arrays["grey"]
        self._objects.ids, self._objects.state = header["objects"], arrays["objects"]
        self._points.ids = {name: row for row, name in enumerate(header["points"])}
        self._points.tracks = arrays["points"]

    def ended_on(self, frame: UInt8[np.ndarray, "H W 3"]) -> bool:
        """Whether `frame` is the one that was tracked last, as it must be to resume a video."""
        if np.shape(frame)[:2] != self._size:
            return False
        return bool(cv2.absdiff(_to_grey(self._shrunk(frame)), self._grey).mean() < _SAME_FRAME)

    def _settings(self) -> dict[str, Any]:
        """What a saved state depends on. Weights count by their values, wherever they lie."""
        settings = dataclasses.asdict(self.config)
        del settings["dino"], settings["dtype"]
        return settings | {"weights": weightfile.digest(self.model.encoder)[:16]}

    def _shrunk(self, frame: np.ndarray) -> Any:
        """Checks a frame, and brings it to the size at which it is tracked."""
        frame = np.asarray(frame)
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
            raise InputError(
                f"a frame must be RGB uint8 of shape (H, W, 3), not {frame.dtype} {frame.shape}"
            )
        size = (frame.shape[0], frame.shape[1])
        if self._size and size != self._size:
            raise InputError(
                f"frame {self.frame} is {size_of(size)}, "
                f"but earlier frames are {size_of(self._size)}"
            )
        check_limits(size, 0)
        return scaling.resize_frame(frame, scaling.working_size(size, self.config.short_side))


def _to_grey(rgb: UInt8[np.ndarray, "H W 3"]) -> UInt8[np.ndarray, "H W"]:
    return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)
