"""Writes H.264 video, through PyAV. Import this only where one is written."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from jaxtyping import UInt8

from dmp_jax.common.errors import InputError, size_of
from dmp_jax.media.frames import Frame

_MAX_SIDE = 16384  # The encoder's.


def check_size(size: tuple[int, ...]) -> None:
    """Refuses frames that H.264 cannot hold."""
    if max(size[:2]) > _MAX_SIDE:
        raise InputError(f"frames of {size_of(size)} exceed the limit of {_MAX_SIDE} pixels a side")


class VideoWriter:
    """An MP4 whose frames keep their colour tags, and their times from the first. Close it."""

    def __init__(self, path: Path, first: Frame, rate: Fraction, tick: Fraction) -> None:
        check_size(first.rgb.shape)
        self._container = av.open(str(path.resolve()), "w", "mp4", {"movflags": "faststart"})
        # Without B-frames, the file's duration stays right when frames come at uneven times.
        options = {"preset": "superfast", "crf": "21", "bf": "0"}
        self._stream = self._container.add_stream("libx264", rate.limit_denominator(65535), options)
        codec = self._stream.codec_context
        # Players want 4:2:0, which needs even sides.
        codec.height, codec.width = (n + n % 2 for n in first.rgb.shape[:2])
        codec.pix_fmt, codec.time_base, codec.sample_aspect_ratio = "yuv420p", tick, first.aspect
        self._matrix, self._range = first.tags.matrix, 1 + first.tags.full_range
        codec.colorspace, codec.color_range = self._matrix, self._range
        codec.color_primaries, codec.color_trc = first.tags.primaries, first.tags.transfer
        self._origin, self._tick, self._last = first.time, tick, -1

    def write(self, rgb: UInt8[np.ndarray, "H W 3"], time: Fraction) -> None:
        """Appends a frame that is shown at `time`, in the source's seconds."""
        rgb = cv2.copyMakeBorder(rgb, 0, len(rgb) % 2, 0, rgb.shape[1] % 2, cv2.BORDER_REPLICATE)
        picture = av.VideoFrame.from_ndarray(np.asarray(rgb, np.uint8), "rgb24").reformat(
            format="yuv420p", dst_colorspace=self._matrix, dst_color_range=self._range
        )
        self._last = max(self._last + 1, round((time - self._origin) / self._tick))
        picture.pts, picture.time_base = self._last, self._tick
        self._container.mux(self._stream.encode(picture))

    def close(self) -> None:
        """Writes the frames that the encoder still holds, and the index."""
        with self._container:
            self._container.mux(self._stream.encode())
