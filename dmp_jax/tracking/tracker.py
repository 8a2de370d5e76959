"""The streaming tracker: frames of any size in, masks and points with the user's ids out."""

import contextlib
import dataclasses
import functools
import os
import threading
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Integer, UInt8

from dmp_jax.common import devices
from dmp_jax.common.config import PAPER_SETTINGS, Config, check_limits
from dmp_jax.common.errors import InputError, size_of
from dmp_jax.common.settings import differences
from dmp_jax.media import scaling
from dmp_jax.media.frames import checked_frame
from dmp_jax.media.indexed import ids_in
from dmp_jax.media.video import read_frames
from dmp_jax.prompts.boxes import Box, checked_boxes, stacked
from dmp_jax.prompts.clicks import Click, checked_clicks
from dmp_jax.prompts.masks import checked_mask
from dmp_jax.prompts.points import checked_points
from dmp_jax.tracking import migration, networks, snapshot
from dmp_jax.tracking.box_prompt import object_in_box
from dmp_jax.tracking.paper_objects import PaperObjects
from dmp_jax.tracking.point_tracker import Shot, point_tracker
from dmp_jax.tracking.result import Masks, Picture, Result
from dmp_jax.tracking.segmenter import Segmenter, shared_segmenter
from dmp_jax.tracking.windowed_objects import WindowedObjects

_SAME_FRAME = 3  # The mean difference in grey levels that two decoders may make.


class Tracker:
    """Follows objects and points forward through one video at a time, in fixed memory.

    It serves one thread at a time. `copy` gives another one on the same weights.

    Args:
        preset: "accurate", "fast" or "paper".
        encoder: Your own backbone, in place of our ResNet and DINOv2: a function from an RGB uint8
            picture (H, W, 3) to features (h, w, C).
        **settings: Any field of `dmp_jax.Config`, such as `weights`.

    Attributes:
        frame: The number that the next frame gets.
    """

    def __init__(self, preset: str = "accurate", encoder: Any = None, **settings: Any) -> None:
        devices.use_compilation_cache()
        self._adopt(networks.load_model(preset, encoder, **settings))

    def _adopt(self, loaded: networks.Model) -> None:
        self._own_model, self._busy = loaded, threading.RLock()
        self.reset()

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        if not self._busy.acquire(blocking=False):
            raise InputError("another thread is using this tracker: give each one a `copy()`")
        try:
            yield
        finally:
            self._busy.release()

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
        with self._alone():
            self.model, self.frame = self._own_model, frame
            self._size: scaling.Size | None = None
            self._grey = np.zeros((0, 0), np.uint8)  # The last frame, at the working size.
            self._objects = (WindowedObjects if self.config.windowed else PaperObjects)(self.model)
            self._points = point_tracker(self.model, self.model.refiner is not None)
            self._reader: object = None  # Stands for the call of `track` that may go on.

    def copy(self, device: Any = None, config: Config | None = None) -> "Tracker":
        """A fresh tracker on `device`, or with other settings. It shares what weights it can."""
        other = object.__new__(type(self))
        config, *weights = networks.build_model(config or self.config, self.model)
        other._adopt(networks.Model(config, *jax.device_put(weights, device)))
        return other

    def fork(self) -> "Tracker":
        """A tracker that remembers all that this one does, and goes its own way from here."""
        other = object.__new__(type(self))
        other._adopt(self.model)
        other.rewind(self)
        return other

    def rewind(self, fork: "Tracker") -> None:
        """Goes back to what an earlier `fork` remembers. That one stays as it is."""
        if fork.model is not self.model:
            raise InputError("a tracker can rewind only to a `fork()` of itself")
        with self._alone(), fork._alone():
            self.frame, self._size, self._grey = fork.frame, fork._size, fork._grey
            self._objects, self._points = fork._objects.fork(), fork._points.fork()
            self._reader = None

    def remove(self, *ids: int, points: Iterable[Hashable] = ()) -> None:
        """Stops following these objects and `points`. Their ids are free again."""
        with self._alone():
            objects, names = self._known(ids), list(points)
            if unknown := [name for name in names if name not in self._points.ids]:
                raise InputError(f"there is no point {unknown[0]!r}")
            for number in {*objects}:
                self._objects.remove(number)
            if names:
                self._points.remove(names)

    def _known(self, ids: Iterable[Any]) -> list[int]:
        for number in (ids := list(ids)):
            if number not in self.ids:
                raise InputError(f"there is no object {number!r}: the ids are {list(self.ids)}")
        return [int(number) for number in ids]

    def segmenter(self, clicks: bool = False) -> Segmenter | None:
        """SAM 2.1, loaded on first use, if the settings ask for it. `clicks` cannot do without."""
        if self.config.segmenter == "sam":
            return shared_segmenter(self.config.sam, self.config.dtype)
        if clicks:
            raise InputError(
                "clicks need --segmenter sam, which downloads SAM 2.1 once; or give a box"
            )
        return None

    def segment(
        self,
        frame: UInt8[np.ndarray, "H W 3"],
        clicks: Sequence[Click] = (),
        box: Box | None = None,
        mask: Bool[np.ndarray, "H W"] | None = None,
    ) -> Bool[np.ndarray, "H W"]:
        """One object's pixels, as `Segmenter.segment` gives them, by the `segmenter` setting."""
        if sam := self.segmenter(clicks=bool(clicks) or box is None):
            return sam.segment(frame, clicks, box, mask)
        return object_in_box(self.model, frame, checked_boxes([box], frame.shape[:2])[1])

    def needs_features(self, points: bool) -> bool:
        """Whether every `step` reads what `encode` gives, in a job with or without new `points`."""
        matched = (points or bool(self.point_ids)) and not self._points.refined
        return matched or not self.config.windowed

    def encode(self, frame: UInt8[np.ndarray, "H W 3"]) -> Float[Array, "h w C"]:
        """A whole frame's features, which copies of this tracker can share through `step`.

        The paper's method reads them, and points do in one frame of `match_every`.
        """
        return networks.features(self.model, self._shrunk(frame))

    def step(
        self,
        frame: UInt8[np.ndarray, "H W 3"],
        mask: Integer[np.ndarray, "H W"] | None = None,
        points: Any = None,
        boxes: Any = None,
        clicks: Any = None,
        *,
        absent: Iterable[int] = (),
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
            clicks: A mapping from id to a list of (x, y) on the object and (x, y, 0) beside it, or
                a list of such lists for new objects. They mend the id's box, mask or tracked mask.
            absent: Known objects that are not in this frame. They are searched for again later.
            features: What `encode` gave for this frame, if it is at hand.
        """
        with self._alone():
            small = self._shrunk(frame)
            size: scaling.Size = (np.shape(frame)[0], np.shape(frame)[1])
            placed = {} if points is None else checked_points(points, size, self._points.ids)
            mask = self._drawn(np.asarray(frame), mask, boxes, clicks)
            if both := {*(absent := self._known(absent))} & {*ids_in(mask)}:
                raise InputError(f"object {min(both)} is both marked and absent")
            if features is not None:
                self._check_features(features, small)

            @functools.cache
            def encoded() -> Float[Array, "h w C"]:
                given = networks.features(self.model, small) if features is None else features
                return jax.device_put(given)

            masks, grey = Masks(np.zeros(size, np.uint8), {}, {}), _to_grey(small)
            if mask is not None or self.ids:
                whole = None if self.config.windowed else encoded()
                masks = self._objects.step(Picture(np.asarray(frame), small, whole), mask, absent)
                masks = masks if mask is None else _as_drawn(masks, mask)
            if placed or self._points.ids:
                shot = Shot(self.frame, np.asarray(frame), self._grey, grey, encoded)
                self._points.step(shot, placed)
            self._size, self._grey, self.frame = size, grey, self.frame + 1
            tracks = self.point_ids, *self._points.found(size)
            confidence = dict(sorted(masks.confidence.items()))
            return Result(self.frame - 1, masks.ids, confidence, *tracks, masks.patches)

    def _drawn(
        self, frame: UInt8[np.ndarray, "H W 3"], mask: Any, boxes: Any, clicks: Any
    ) -> UInt8[np.ndarray, "H W"] | None:
        """The checked mask, with the objects that boxes and clicks mark."""
        size = (frame.shape[0], frame.shape[1])
        mask = None if mask is None else checked_mask(mask, size)
        known = {*self.ids, *ids_in(mask)}
        check_limits(size, len(known))
        boxes = {} if boxes is None else checked_boxes(boxes, size, known)
        clicks = {} if clicks is None else checked_clicks(clicks, size, {*known, *boxes})
        if not (boxes or clicks):
            return mask
        earlier = {k: mask == k for k in ids_in(mask) if k in clicks and k not in boxes}
        if tracked := {*clicks} & {*self.ids} - {*earlier, *boxes}:
            guess = self.fork().step(frame).mask
            earlier |= {k: guess == k for k in tracked}
        found = {
            k: self.segment(frame, clicks.get(k, ()), boxes.get(k), earlier.get(k))
            for k in {*boxes, *clicks}
        }
        if empty := [k for k, pixels in found.items() if not pixels.any()]:
            raise InputError(f"the clicks leave nothing of object {empty[0]}")
        painted = 0 if mask is None else mask * ~np.isin(mask, list(clicks))
        return np.where(painted, painted, stacked(found)).astype(np.uint8)

    def _check_features(self, features: Any, small: UInt8[np.ndarray, "h w 3"]) -> None:
        shape = (*(-(-n // self.config.stride) for n in small.shape[:2]), self.model.channels)
        if np.shape(features) != shape:
            raise InputError(f"features must have the shape {shape}, not {np.shape(features)}")
        if not _has_unit_length(features):
            raise InputError("each cell's features must have length 1, as `encode` gives them")

    def track(
        self,
        frames: Iterable[UInt8[np.ndarray, "H W 3"]] | str | os.PathLike[str],
        mask: Integer[np.ndarray, "H W"] | None = None,
        points: Any = None,
        boxes: Any = None,
        clicks: Any = None,
    ) -> Iterator[Result]:
        """Yields a result for each frame, reading none ahead. `frames` may be a video's path.

        With a prompt, which belongs to the first frame, a new video begins. Without,
        the current one goes on. Either way, an earlier call cannot go on afterwards.
        """
        if isinstance(frames, str | os.PathLike):
            frames = read_frames(Path(frames))
        with self._alone():
            if any(prompt is not None for prompt in (mask, points, boxes, clicks)):
                self.reset()
            elif not (self.ids or self.point_ids):
                raise InputError("there is nothing to track yet: give a mask, points or boxes")
            self._reader = reader = object()
        for frame in frames:
            with self._alone():
                if self._reader is not reader:
                    raise InputError("this tracker has moved on to other frames: use a `copy()`")
                result = self.step(frame, mask, points, boxes, clicks)
            yield result
            mask = points = boxes = clicks = None

    def save(self, path: str | Path) -> None:
        """Writes all that the tracker remembers to a .safetensors file, for `restore`."""
        with self._alone():
            if not (self.ids or self.point_ids):
                raise InputError("there is nothing to save yet: give a mask, points or boxes")
            names = [x.item() if isinstance(x, np.generic) else x for x in self._points.ids]
            if not all(isinstance(name, str | int) for name in names):
                raise InputError("only points whose ids are strings or integers can be saved")
            header: dict[str, Any] = {
                "settings": _settings(self.model),
                "size": self._size,
                "frame": int(self.frame),
            }
            header |= {**self._objects.header(), "points": names, "refined": self._points.refined}
            arrays = {
                "grey": self._grey,
                "objects": self._objects.state,
                "points": self._points.tracks,
            }
            snapshot.write(Path(path), header, arrays)

    def restore(self, path: str | Path) -> None:
        """Goes on from what `save` wrote. The settings and the weights must be the same."""
        with self._alone(), snapshot.opened(Path(path)) as saved:
            header, model = saved.header, migration.model_for(saved.header, self._own_model)
            objects, stored = type(self._objects)(model), migration.settings(header, self.config)
            if changed := differences(stored, _settings(model, header["version"])):
                raise InputError(f"{path} was saved with other settings: {changed}")
            size, frame = tuple(header["size"]), int(header["frame"])
            working = scaling.working_size(size, self.config.short_side)
            grey = saved.load("grey", jax.ShapeDtypeStruct(working, np.uint8))
            points = migration.points(model, saved)
            objects.ids = header["objects"]
            if objects.ids and header["version"] == 1 and self.config.windowed:
                objects.state = migration.followers(model, saved, grey)
            elif objects.ids:
                objects.state = saved.load("objects", objects.layout(header))
            self.reset(frame)
            self.model, self._objects, self._points = model, objects, points
            self._size, self._grey = size, grey

    def ended_on(self, frame: UInt8[np.ndarray, "H W 3"]) -> bool:
        """Whether `frame` is the one that was tracked last, as it must be to resume a video."""
        if np.shape(frame)[:2] != self._size:
            return False
        return bool(cv2.absdiff(_to_grey(self._shrunk(frame)), self._grey).mean() < _SAME_FRAME)

    def _shrunk(self, frame: np.ndarray) -> Any:
        """Checks a frame, and brings it to the working size, at which whole frames are encoded."""
        frame = checked_frame(frame)
        size = (frame.shape[0], frame.shape[1])
        if self._size and size != self._size:
            raise InputError(
                f"frame {self.frame} is {size_of(size)}, "
                f"but earlier frames are {size_of(self._size)}"
            )
        check_limits(size, 0)
        return scaling.resize_frame(frame, scaling.working_size(size, self.config.short_side))


def _settings(model: networks.Model, version: int = snapshot.FORMAT_VERSION) -> dict[str, Any]:
    """What a saved state depends on. Weights count by their values, wherever they lie."""
    settings = dataclasses.asdict(model.config)
    idle = ["segmenter", "sam", *PAPER_SETTINGS * model.config.windowed]
    for name in ("dino", "adapter", "decoder", "refiner", "dtype", *idle):
        del settings[name]
    return settings | {"weights": migration.digest(model, version)}


def _to_grey(rgb: UInt8[np.ndarray, "H W 3"]) -> UInt8[np.ndarray, "H W"]:
    return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)


@jax.jit
def _has_unit_length(features: Float[Array, "h w C"]) -> Array:
    return (abs((features.astype("float32") ** 2).sum(-1) - 1) < 0.05).all()


def _as_drawn(masks: Masks, mask: UInt8[np.ndarray, "H W"]) -> Masks:
    """What the user drew comes back exactly, at whatever size it is tracked."""
    drawn = ids_in(mask)
    return Masks(
        np.where(np.isin(masks.ids, drawn) | (mask > 0), mask, masks.ids),
        masks.confidence | dict.fromkeys(drawn, 1.0),
        {number: patch for number, patch in masks.patches.items() if number not in drawn},
    )
