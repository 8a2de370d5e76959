"""Stored results, as every exporter reads them."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from dmp_jax.media.frames import Frame
from dmp_jax.media.video import Video
from dmp_jax.tracking.result import Result, Tracked

UNNAMED = "object"  # The class of an object that has no name.


class Tracks(NamedTuple):
    """What was tracked in one video.

    Attributes:
        video: The source.
        names: Every object's name by its id; "" for one that has none.
        tracked: Gives the frames with their results afresh, in order. There may be gaps.
        inputs: The files and folders that `tracked` reads, which an export must not replace.
        length: How many frames were tracked, if that is known.
    """

    video: Video
    names: Mapping[int, str]
    tracked: Callable[[], Tracked]
    inputs: Collection[Path] = ()
    length: int | None = None

    def classes(self) -> tuple[list[str], dict[int, int]]:
        """The names in alphabetical order, and each object's place among them."""
        names = sorted({name or UNNAMED for name in self.names.values()})
        return names, {k: names.index(name or UNNAMED) for k, name in self.names.items()}

    def sampled(self, every: int) -> Tracked:
        """The first tracked frame, and one in `every` after it."""
        return itertools.islice(self.tracked(), None, None, every)

    def gapless(self) -> Iterator[tuple[Frame, Result | None]]:
        """Every frame from the first that was tracked to the last. Those in a gap have None."""
        due = None
        for frame, result in self.tracked():
            if due is not None and due < frame.number:
                yield from ((x, None) for x in self.video.frames(due, frame.number))
            yield frame, result
            due = frame.number + 1

    def image_name(self, frame: Frame) -> str:
        """A frame's name in a dataset, where it may come to lie beside those of other videos."""
        return frame.name if self.video.images else f"{self.video.path.stem}_{frame.name}"


def present(result: Result) -> Iterator[tuple[int, Bool[np.ndarray, "H W"]]]:
    """Each object that has pixels in a frame, with those pixels."""
    for number in result.confidence:
        if (inside := result.mask == number).any():
            yield number, inside
