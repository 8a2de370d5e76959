"""Reads a video file or a folder of images as one stream of frames."""

import dataclasses
import itertools
import tempfile
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np
from jaxtyping import UInt8

from dmp_jax.common.errors import InputError, size_of
from dmp_jax.media.frames import Frame, decode_image, encode_jpeg, list_images

FOLDER_RATE = Fraction(24)


@dataclasses.dataclass(frozen=True)
class Video:
    """A source of frames, decoded as they are asked for.

    Attributes:
        path: The file or folder.
        rate: Frames per second, on average.
        tick: The unit in which frame times are whole numbers, in seconds.
        count: The number of frames, if it is known without decoding.
        images: A folder's frames, in order. Empty for a video file.
    """

    path: Path
    rate: Fraction
    tick: Fraction
    count: int | None
    images: tuple[Path, ...] = ()

    def frames(self, start: int = 0, end: int | None = None) -> Iterator[Frame]:
        """Frames `start` to `end`, without `end`, upright and all of one size."""
        size = None
        for frame in (self._from_folder if self.images else self._from_file)(start, end):
            size = size or frame.rgb.shape
            if frame.rgb.shape != size:
                raise InputError(
                    f"frame {frame.name} of {self.path} is {size_of(frame.rgb.shape)}, "
                    f"but earlier frames are {size_of(size)}"
                )
            yield frame
        if size is None:
            raise InputError(f"{self.path} has no frame {start}")

    def backwards(self, start: int, end: int) -> Iterator[Frame]:
        """The same frames, last first. A file decodes only forwards, so it is spooled to disk."""
        if self.images:
            yield from (next(self.frames(number)) for number in reversed(range(start, end)))
            return
        with tempfile.TemporaryDirectory(prefix="dmp-") as scratch:
            frames = []
            for frame in self.frames(start, end):
                Path(scratch, frame.name).write_bytes(encode_jpeg(frame.rgb, 98))
                frames.append(frame._replace(rgb=np.empty(0, np.uint8)))
            for frame in reversed(frames):
                yield frame._replace(rgb=decode_image(Path(scratch, frame.name).read_bytes(), ""))

    def _from_folder(self, start: int, end: int | None) -> Iterator[Frame]:
        for number in range(len(self.images))[start:end]:
            path = self.images[number]
            yield Frame(
                number, path.stem, number / self.rate, decode_image(path.read_bytes(), path)
            )

    def _from_file(self, start: int, end: int | None) -> Iterator[Frame]:
        from dmp_jax.media import container

        return container.decode(self.path, self.rate, self.tick, start, end)


def open_video(path: str | Path, folder_rate: Fraction = FOLDER_RATE) -> Video:
    """Checks that `path` is a video file or a folder of frames, and reads its header."""
    path = Path(path)
    if path.is_dir():
        images = list_images(path)
        if not images:
            raise InputError(f"{path} holds no images")
        for a, b in itertools.pairwise(images):
            if a.stem == b.stem:
                raise InputError(f"{path} has two frames of one name: {a.name} and {b.name}")
        return Video(path, folder_rate, 1 / folder_rate, len(images), images=images)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty")
    from dmp_jax.media import container

    return Video(path, *container.read_header(path, folder_rate))


def read_frames(path: str | Path) -> Iterator[UInt8[np.ndarray, "H W 3"]]:
    """The RGB frames of a video file or a folder of images, one at a time."""
    return (frame.rgb for frame in open_video(path).frames())
