"""Reads a video file or a folder of images as one stream of frames."""

import dataclasses
import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import natsort
import numpy as np
from jaxtyping import UInt8

from dmp_jax.errors import InputError, size_of

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm"})
FOLDER_RATE = Fraction(24)

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


class Frame(NamedTuple):
    """One picture, with its number in the source, its name for outputs and its time in seconds.

    `aspect` is a pixel's width over its height.
    """

    number: int
    name: str
    time: Fraction
    rgb: UInt8[np.ndarray, "H W 3"]
    aspect: Fraction = Fraction(1)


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

    def _from_folder(self, start: int, end: int | None) -> Iterator[Frame]:
        for number, path in enumerate(self.images[start:end], start):
            yield Frame(number, path.stem, number / self.rate, decode_image(path.read_bytes(), path))

    def _from_file(self, start: int, end: int | None) -> Iterator[Frame]:
        number = -1
        try:
            with _container(self.path) as container:
                stream = _picture_stream(container, self.path)
                aspect = stream.sample_aspect_ratio or Fraction(1)
                for number, picture in enumerate(itertools.islice(container.decode(stream), end)):
                    if number < start:
                        continue
                    time = number / self.rate if picture.pts is None else picture.pts * self.tick
                    turns = round(picture.rotation / 90)
                    rgb = np.ascontiguousarray(np.rot90(picture.to_ndarray(format="rgb24"), turns))
                    yield Frame(number, f"{number:05d}", time, rgb, aspect ** (-1 if turns % 2 else 1))
        except av.FFmpegError as error:
            raise InputError(
                f"{self.path} is damaged at frame {number + 1}: {error.strerror}"
            ) from error


def decode_image(data: bytes, name: object) -> UInt8[np.ndarray, "H W 3"]:
    """Decodes any common image format to upright 8-bit RGB; `name` is for the error message."""
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB) if data else None
    if image is None:
        raise InputError(f"{name} is not a readable image")
    return image


def list_images(folder: Path) -> tuple[Path, ...]:
    """A folder's images in natural order (2 before 10), without hidden files."""
    paths = (p for p in folder.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES)
    visible = (p for p in paths if not p.name.startswith(".") and p.is_file())
    return tuple(natsort.natsorted(visible, key=lambda path: path.stem, alg=natsort.IGNORECASE))


def _container(path: Path) -> av.container.InputContainer:
    # An absolute path cannot be taken for a URL, and a playlist may name local files only.
    return av.open(
        str(path.resolve()), options={"protocol_whitelist": "file"}, metadata_errors="ignore"
    )


def _picture_stream(container: av.container.InputContainer, path: Path) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream):
        raise InputError(f"{path} has no video stream")
    return stream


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
    try:
        with _container(path) as container:
            stream = _picture_stream(container, path)
            rate = stream.average_rate or stream.guessed_rate or FOLDER_RATE
            return Video(path, rate, stream.time_base or 1 / rate, stream.frames or None)
    except av.FFmpegError as error:
        raise InputError(f"{path} is not a readable video: {error.strerror}") from error


def read_frames(path: str | Path) -> Iterator[UInt8[np.ndarray, "H W 3"]]:
    """The RGB frames of a video file or a folder of images, one at a time."""
    return (frame.rgb for frame in open_video(path).frames())
