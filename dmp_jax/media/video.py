"""Reads a video file, a TIFF stack or a folder of images as one stream of frames."""

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import UInt8

from dmp_jax.common.errors import InputError, size_of
from dmp_jax.common.spool import reversed_on_disk
from dmp_jax.media import stills
from dmp_jax.media.frames import Frame, decode_image, encode_jpeg, list_images

if TYPE_CHECKING:
    from dmp_jax.media.seeking import Seeker

FOLDER_RATE = Fraction(24)

_BYTES_HELD = 2**28  # Of the frames of one block, on the way backwards.
_REDECODED = 32  # Frames that are more blocks than this from an intra frame wait on disk instead.


@dataclasses.dataclass(frozen=True)
class Video:
    """A source of frames, decoded as they are asked for.

    Attributes:
        path: The file or folder.
        rate: Frames per second, on average.
        tick: The unit in which frame times are whole numbers, in seconds.
        count: The number of frames, if it is known without decoding.
        images: A folder's frames, in order. Empty for a file.
        stack: Whether the frames are the pages of a TIFF.
    """

    path: Path
    rate: Fraction
    tick: Fraction
    count: int | None
    images: tuple[Path, ...] = ()
    stack: bool = False

    def name(self, number: int) -> str:
        """What a frame's outputs are called."""
        return self.images[number].stem if self.images else f"{number:05d}"

    def fingerprint(self) -> str:
        """Tells this video from another, wherever it lies: by its first file's size and start."""
        path = self.images[0] if self.images else self.path
        with path.open("rb") as file:
            return hashlib.sha256(b"%d " % path.stat().st_size + file.read(2**20)).hexdigest()[:16]

    def frames(self, start: int = 0, end: int | None = None) -> Iterator[Frame]:
        """Frames `start` to `end`, without `end`, upright and all of one size."""
        size = None
        source = self._stills if self.images or self.stack else self._seeker.frames
        for frame in source(start, end):
            size = size or frame.rgb.shape
            if frame.rgb.shape != size:
                raise InputError(
                    f"frame {frame.name} of {self.path} is {size_of(frame.rgb.shape)}, "
                    f"but earlier frames are {size_of(size)}"
                )
            yield frame
        if size is None:
            raise InputError(f"{self.path} has no frame {start}")

    def length(self) -> int:
        """The exact number of frames. For a file, that takes a pass over its packets."""
        return (self.count or 0) if self.images or self.stack else self._seeker.count()

    def entry(self, frame: int) -> int:
        """The frame at which decoding begins in order to reach `frame`."""
        return frame if self.images or self.stack else self._seeker.entry(frame)

    def backwards(self, start: int, end: int) -> Iterator[Frame]:
        """The same frames, last first. A file decodes only forwards, so they come in blocks."""
        block, most = 1, 1
        while end > start:
            entry = max(start, self.entry(end - 1))
            if end - self.entry(end - 1) > _REDECODED * most > _REDECODED:
                begin = entry
                yield from self._spooled(begin, end)
            else:
                begin = max(start, end - block) if self.stack else max(entry, end - block)
                frames = list(self.frames(begin, end))
                most = max(2, _BYTES_HELD // frames[0].rgb.nbytes)
                while frames:
                    yield frames.pop()
            end, block = begin, min(most, 8 * block)

    def _spooled(self, start: int, end: int) -> Iterator[Frame]:
        packed = (
            (x._replace(rgb=x.rgb[:0]), encode_jpeg(x.rgb, 98)) for x in self.frames(start, end)
        )
        for frame, jpeg in reversed_on_disk(packed):
            yield frame._replace(rgb=decode_image(jpeg, self.path))

    def _as_stored(self, numbers: range) -> Iterator[stills.Pixels]:
        if self.stack:
            return stills.read_pages(self.path, numbers)
        return (stills.read_image(self.images[number]) for number in numbers)

    @functools.cached_property
    def _range_in_use(self) -> tuple[float, float]:
        return stills.range_in_use(self._as_stored(range(self.count or 0)))

    def _stills(self, start: int, end: int | None) -> Iterator[Frame]:
        numbers = range(self.count or 0)[start:end]
        for number, image in zip(numbers, self._as_stored(numbers), strict=True):
            if image.dtype != np.uint8:
                image = stills.stretched(image, *self._range_in_use)
            yield Frame(number, self.name(number), number / self.rate, stills.to_rgb(image))

    @functools.cached_property
    def _seeker(self) -> "Seeker":
        from dmp_jax.media.seeking import Seeker

        return Seeker(self.path, self.rate, self.tick)


def open_video(path: str | Path, folder_rate: Fraction = FOLDER_RATE) -> Video:
    """Checks that `path` is a video file, a TIFF or a folder of frames, and reads its header."""
    path = Path(path)
    if path.is_dir():
        images = list_images(path)
        if not images:
            raise InputError(f"{path} holds no images")
        for a, b in itertools.pairwise(images):
            if a.stem == b.stem:
                raise InputError(f"{path} has two frames of one name: {a.name} and {b.name}")
        pages = stills.read_pages(images[0], range(min(2, stills.count_pages(images[0]))))
        if len(shapes := [page.shape for page in pages]) > len(set(shapes)):
            raise InputError(f"{images[0]} is a stack of frames: give that file, not its folder")
        return Video(path, folder_rate, 1 / folder_rate, len(images), images=images)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty")
    if count := stills.count_pages(path):
        return Video(path, folder_rate, 1 / folder_rate, count, stack=True)
    from dmp_jax.media import container

    return Video(path, *container.read_header(path, folder_rate))


def read_frames(
    path: str | Path, start: int = 0, end: int | None = None
) -> Iterator[UInt8[np.ndarray, "H W 3"]]:
    """The RGB frames of a video file, a TIFF stack or a folder of images, one at a time.

    `start` and `end` pick a range. A file is not decoded from its beginning to get there.
    """
    if start < 0 or (end is not None and end <= start):
        raise InputError(f"there are no frames from {start} to {end}")
    return (frame.rgb for frame in open_video(path).frames(start, end))
