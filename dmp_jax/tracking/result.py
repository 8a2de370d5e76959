"""What the tracker says about one frame."""

import dataclasses
from collections.abc import Hashable, Iterator

import numpy as np
from jaxtyping import Bool, Float, UInt8

from dmp_jax.media.frames import Frame


@dataclasses.dataclass(frozen=True)
class Result:
    """One tracked frame. Points keep the order in which they were first given.

    Attributes:
        frame: Its number, counted from 0.
        mask: The id of the object at each pixel, or 0, at the frame's size.
        confidence: For each id given so far, the mean probability of that id within its mask.
            It is 1 in a frame where the user drew the object, and 0 where its mask is empty.
        point_ids: The id of each point given so far.
        points: Where each is, as (x, y) in the frame's pixels. A guess, for one that is hidden.
        visible: Whether each is in view.
        point_confidence: How alike each looks to what was marked, halved while it is hidden.
    """

    frame: int
    mask: UInt8[np.ndarray, "H W"]
    confidence: dict[int, float]
    point_ids: tuple[Hashable, ...]
    points: Float[np.ndarray, "P 2"]
    visible: Bool[np.ndarray, " P"]
    point_confidence: Float[np.ndarray, " P"]


Tracked = Iterator[tuple[Frame, Result]]
