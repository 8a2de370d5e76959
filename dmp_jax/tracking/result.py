"""What the tracker says about one frame."""

import dataclasses
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from dmp_jax.common.errors import InputError
from dmp_jax.media.frames import Frame

DOUBTFUL = 0.6  # The confidence below which a mask needs a look.


class Picture(NamedTuple):
    """A frame as given, at the working size, and as that size's features if they are needed."""

    rgb: UInt8[np.ndarray, "H W 3"]
    small: UInt8[np.ndarray, "h w 3"]
    features: Any


class Patch(NamedTuple):
    """An object's logits in a window, whose corners are (x, y). Outside, the object is absent."""

    window: Float[np.ndarray, "2 2"]
    logits: Float[np.ndarray, "h w"]

    def enlarged(
        self, size: tuple[int, ...]
    ) -> tuple[tuple[slice, slice], Float[np.ndarray, "y x"]]:
        """The pixels that the window covers in a frame of `size`, and their logits."""
        low, high = np.clip(self.window.round().astype(int), 0, size[::-1])
        step = (self.window[1] - self.window[0]) / self.logits.shape[::-1]
        matrix = np.column_stack([np.diag(1 / step), (low + 0.5 - self.window[0]) / step - 0.5])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        extent = tuple((high - low).tolist())
        logits = cv2.warpAffine(self.logits, matrix, extent, None, flags, cv2.BORDER_REPLICATE)
        return np.s_[low[1] : high[1], low[0] : high[0]], logits


class Masks(NamedTuple):
    """The objects of one frame: each pixel's id, and each id's confidence and logits."""

    ids: UInt8[np.ndarray, "H W"]
    confidence: dict[int, float]
    patches: dict[int, Patch]


@dataclasses.dataclass(frozen=True)
class Result:
    """One tracked frame. Points keep the order in which they were first given.

    Attributes:
        frame: Its number, counted from 0.
        mask: The id of the object at each pixel, or 0, at the frame's size.
        confidence: For each id given so far, an estimate of its mask's IoU with the truth. It is 1
            in a frame where the user drew the object, and 0 where its mask is empty.
        point_ids: The id of each point given so far.
        points: Where each is, as (x, y) in the frame's pixels. A guess, for one that is hidden.
        visible: Whether each is in view.
        point_confidence: From 0 to 1. It falls as a point may have drifted, and while it is hidden.
        patches: What `probability` reads. An object that was drawn in this frame has none.
    """

    frame: int
    mask: UInt8[np.ndarray, "H W"]
    confidence: dict[int, float]
    point_ids: tuple[Hashable, ...]
    points: Float[np.ndarray, "P 2"]
    visible: Bool[np.ndarray, " P"]
    point_confidence: Float[np.ndarray, " P"]
    patches: dict[int, Patch] = dataclasses.field(default_factory=dict, repr=False)

    def probability(self, id: int) -> Float[np.ndarray, "H W"]:
        """How likely each pixel is to belong to an object, as float32 at the frame's size."""
        if id not in self.confidence:
            raise InputError(f"there is no object {id}: the ids are {list(self.confidence)}")
        if id not in self.patches:
            return (self.mask == id).astype(np.float32)
        chances = np.zeros(self.mask.shape, np.float32)
        place, logits = self.patches[id].enlarged(self.mask.shape)
        chances[place] = 1 / (1 + np.exp(-logits))
        return chances


Tracked = Iterator[tuple[Frame, Result]]
