"""The streaming tracker: frames of any size in, masks with the user's ids out."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Integer, UInt8

from dmp_jax import model, runtime, scaling
from dmp_jax.config import Config, check_limits
from dmp_jax.core.propagation import State, with_room
from dmp_jax.errors import InputError, size_of
from dmp_jax.io.masks import checked_mask

_step_in_place = jax.jit(model.step, donate_argnames="state")


@dataclasses.dataclass(frozen=True)
class Result:
    """One tracked frame.

    Attributes:
        frame: Its number, counted from 0.
        mask: The id of the object at each pixel, or 0, at the frame's size.
        confidence: For each id given so far, the mean probability of that id within its mask.
            It is 1 in a frame where the user drew the object, and 0 where its mask is empty.
    """

    frame: int
    mask: UInt8[np.ndarray, "H W"]
    confidence: dict[int, float]


class Tracker:
    """Follows objects forward through one video at a time, in memory that does not grow.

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
        self._frame = 0

    def step(
        self, frame: UInt8[np.ndarray, "H W 3"], mask: Integer[np.ndarray, "H W"] | None = None
    ) -> Result:
        """Tracks the next RGB frame.

        `mask` holds ids from 1 to 255 on a background of 0. A new id starts an object, a known id
        corrects one, and objects that it leaves out carry on. Frames before the first mask give
        empty results. A call that is refused changes nothing.
        """
        frame = self._checked_frame(frame)
        size = (frame.shape[0], frame.shape[1])
        working = scaling.working_size(size, self.config.short_side)
        prompt = np.zeros(working, np.uint8)
        if mask is not None:
            mask = checked_mask(mask, size)
            prompt = scaling.resize_mask(self._admit(mask, working), working)
        self._size, self._frame = size, self._frame + 1
        if self._state is None:
            return Result(self._frame - 1, np.zeros(size, np.uint8), {})

        small = scaling.resize_frame(frame, working)
        self._state, output = _step_in_place(self.model, self._state, small, prompt)
        labels, confidence = jax.device_get(output)
        ids = np.array(self._ids, np.uint8).take(scaling.resize_mask(labels, size))
        confidences = dict(sorted(zip(self._ids[1:], confidence.tolist(), strict=False)))
        if mask is not None:  # What the user drew comes back exactly, whatever the working size.
            drawn = np.unique(mask[mask > 0])
            ids = np.where(np.isin(ids, drawn) | (mask > 0), mask, ids)
            confidences.update(dict.fromkeys(drawn.tolist(), 1.0))
        return Result(self._frame - 1, ids, confidences)

    def track(
        self,
        frames: Iterable[UInt8[np.ndarray, "H W 3"]],
        mask: Integer[np.ndarray, "H W"] | None = None,
    ) -> Iterator[Result]:
        """Yields a result for each frame, reading none ahead.

        With `mask`, which belongs to the first frame, a new video begins. Without, the current one
        goes on.
        """
        if mask is not None:
            self.reset()
        elif self._state is None:
            raise InputError("there is nothing to track yet: give a mask for the first frame")
        for frame in frames:
            yield self.step(frame, mask)
            mask = None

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
