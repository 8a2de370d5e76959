"""Video files, through PyAV. Import this only where one is read or written."""

import contextlib
import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from jaxtyping import UInt8

from dmp_jax.common.errors import InputError
from dmp_jax.media.frames import Frame

_SLACK = 0.25  # Seconds by which a whole file may fall short of its header.
# PyAV 18, the last for Python 3.11, must be told to accept tags that are not UTF-8.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__ < "19" else {}


@contextlib.contextmanager
def _picture_stream(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    # An absolute path cannot be taken for a URL, and a playlist may name local files only.
    options = {"protocol_whitelist": "file"}
    try:
        with av.open(str(path.resolve()), options=options, **_ANY_TAGS) as container:
            if not container.streams.video:
                raise InputError(f"{path} has no video stream")
            yield container, container.streams.video[0]
    except av.FFmpegError as error:
        raise InputError(f"{path} is not a readable video: {error.strerror}") from error


def _fraction(rational: Any) -> Fraction:
    return Fraction(rational.numerator, rational.denominator)


def read_header(path: Path, usual_rate: Fraction) -> tuple[Fraction, Fraction, int | None]:
    """The frame rate, the unit of time and, if the header has it, the number of frames."""
    with _picture_stream(path) as (_, stream):
        rate = _fraction(stream.average_rate or stream.guessed_rate or usual_rate)
        return rate, _fraction(stream.time_base or 1 / rate), stream.frames or None


def _pictures(
    path: Path, container: av.container.InputContainer, stream: av.VideoStream, rate: Fraction
) -> Iterator[av.VideoFrame]:
    """FFmpeg ends a truncated file without a word, so its end is checked against its header."""
    indexed = container.format.name.startswith(("mov", "matroska", "avi"))
    promised, reached, count = (container.duration or 0) / av.time_base, 0.0, 0
    for packet in container.demux():
        if indexed and packet.is_corrupt:
            break
        if packet.pts is not None and packet.time_base:
            reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream is stream:
            pictures = stream.decode(packet)
            count += len(pictures)
            yield from pictures
    else:
        if not indexed or reached > promised - max(3 / float(rate), _SLACK):
            return
    raise InputError(f"{path} is truncated: it breaks off after {count} frames")


def decode(
    path: Path, rate: Fraction, tick: Fraction, start: int, end: int | None
) -> Iterator[Frame]:
    """Frames `start` to `end`, turned as a player would turn them."""
    with _picture_stream(path) as (container, stream):
        aspect = _fraction(stream.sample_aspect_ratio or 1)
        pictures = enumerate(_pictures(path, container, stream, rate))
        for number, picture in itertools.islice(pictures, start, end):
            time = number / rate if picture.pts is None else picture.pts * tick
            turns = round(picture.rotation / 90)
            rgb = np.ascontiguousarray(np.rot90(picture.to_ndarray(format="rgb24"), turns))
            yield Frame(number, f"{number:05d}", time, rgb, 1 / aspect if turns % 2 else aspect)


class VideoWriter:
    """An H.264 MP4 whose frames keep their times, counted from the first. Closing finishes it."""

    def __init__(self, path: Path, first: Frame, rate: Fraction, tick: Fraction) -> None:
        self._container = av.open(str(path.resolve()), "w", "mp4", {"movflags": "faststart"})
        # Without B-frames, the file's duration stays right when frames come at uneven times.
        options = {"preset": "superfast", "crf": "21", "bf": "0"}
        self._stream = self._container.add_stream("libx264", rate.limit_denominator(65535), options)
        codec = self._stream.codec_context
        # Players want 4:2:0, which needs even sides.
        codec.height, codec.width = (n + n % 2 for n in first.rgb.shape[:2])
        codec.pix_fmt, codec.time_base, codec.sample_aspect_ratio = "yuv420p", tick, first.aspect
        codec.colorspace, codec.color_range = 6, 1  # BT.601, limited range: what OpenCV gives.
        self._origin, self._tick, self._last = first.time, tick, -1

    def write(self, rgb: UInt8[np.ndarray, "H W 3"], time: Fraction) -> None:
        """Appends a frame that is shown at `time`, in the source's seconds."""
        rgb = cv2.copyMakeBorder(rgb, 0, len(rgb) % 2, 0, rgb.shape[1] % 2, cv2.BORDER_REPLICATE)
        planes = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420), np.uint8)
        picture = av.VideoFrame.from_ndarray(planes, "yuv420p")
        self._last = max(self._last + 1, round((time - self._origin) / self._tick))
        picture.pts, picture.time_base = self._last, self._tick
        self._container.mux(self._stream.encode(picture))

    def close(self) -> None:
        """Writes the frames that the encoder still holds, and the index."""
        with self._container:
            self._container.mux(self._stream.encode())
