"""Writes H.264, ProRes and VP9 video, through PyAV. Import this only where one is written."""

from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from jaxtyping import UInt8

from dmp_jax.common.errors import InputError, size_of
from dmp_jax.media.frames import Frame
from dmp_jax.media.sound import Sound

_MAX_SIDE = 16384  # The encoders'.


class _Encoding(NamedTuple):
    """`pixels` are those without alpha. `master` changes `options` for a file that is delivered."""

    codec: str
    pixels: str
    sound: str
    options: dict[str, str]
    master: dict[str, str]


_ENCODINGS = {
    # Without B-frames, the file's duration stays right when frames come at uneven times.
    "mp4": _Encoding(
        "libx264", "yuv420p", "aac", {"preset": "superfast", "crf": "21", "bf": "0"}, {"crf": "17"}
    ),
    # A fixed quantiser, of 3, is five times as fast as the search for a bit rate.
    "mov": _Encoding(
        "prores_ks",
        "yuv444p10le",
        "pcm_s24le",
        {"profile": "4444", "vendor": "apl0", "flags": "+qscale", "global_quality": "354"},
        {},
    ),
    "webm": _Encoding(
        "libvpx-vp9",
        "yuv420p",
        "libopus",
        {"deadline": "realtime", "cpu-used": "8", "row-mt": "1", "crf": "18", "b": "0"},
        {},
    ),
}


def check_size(size: tuple[int, ...]) -> None:
    """Refuses frames that the encoders cannot hold."""
    if max(size[:2]) > _MAX_SIDE:
        raise InputError(f"frames of {size_of(size)} exceed the limit of {_MAX_SIDE} pixels a side")


class VideoWriter:
    """A video whose frames keep their colour tags, and their times from the first. Close it.

    Args:
        path: Ends in .mov for ProRes 4444 or in .webm for VP9. Any other is an MP4 with H.264.
        first: The first frame. Its picture is grey, RGB or, but for H.264, RGBA.
        rate: Frames per second, on average.
        tick: The unit in which frame times are whole numbers, in seconds.
        source: A file whose sound goes with the frames.
        master: Whether the file is a product and not a preview, and so takes more bits.
    """

    def __init__(
        self,
        path: Path,
        first: Frame,
        rate: Fraction,
        tick: Fraction,
        source: Path | None = None,
        master: bool = False,
    ) -> None:
        check_size(first.rgb.shape)
        kind = {".mov": "mov", ".webm": "webm"}.get(path.suffix.lower(), "mp4")
        encoding, has_alpha = _ENCODINGS[kind], first.rgb.shape[2:] == (4,)
        flags = {"movflags": "faststart"} if kind == "mp4" else {}
        self._container = av.open(str(path.resolve()), "w", kind, flags)
        options = encoding.options | (encoding.master if master else {})
        self._stream: Any = self._container.add_stream(
            encoding.codec, rate.limit_denominator(65535), options
        )
        codec: Any = self._stream.codec_context
        self._even = kind == "mp4"  # Players want 4:2:0, for which H.264 needs even sides.
        codec.height, codec.width = (n + n % 2 * self._even for n in first.rgb.shape[:2])
        codec.pix_fmt = encoding.pixels.replace("yuv", "yuva" if has_alpha else "yuv")
        codec.time_base, codec.sample_aspect_ratio = tick, first.aspect
        codec.colorspace = first.tags.matrix
        codec.color_range = 1 + (first.tags.full_range and kind != "mov")  # ProRes has only one.
        codec.color_primaries, codec.color_trc = first.tags.primaries, first.tags.transfer
        self._origin, self._rate, self._tick, self._last = first.time, rate, tick, -1
        self._sound = source and Sound(source, first.time, self._container, encoding.sound)

    def write(self, image: UInt8[np.ndarray, "H W *C"], time: Fraction) -> None:
        """Appends a frame that is shown at `time`, in the source's seconds."""
        codec = self._stream.codec_context
        pixels: Any = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image
        if self._even:
            below, right = len(image) % 2, image.shape[1] % 2
            pixels = cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_REPLICATE)
        picture = av.VideoFrame.from_ndarray(pixels, "rgba" if pixels.shape[2] == 4 else "rgb24")
        picture = picture.reformat(
            format=codec.pix_fmt, dst_colorspace=codec.colorspace, dst_color_range=codec.color_range
        )
        picture.color_primaries, picture.color_trc = codec.color_primaries, codec.color_trc
        self._last = max(self._last + 1, round((time - self._origin) / self._tick))
        picture.pts, picture.time_base = self._last, self._tick
        self._container.mux(self._stream.encode(picture))
        if self._sound:
            self._sound.write_until(self._last * self._tick)

    def close(self) -> None:
        """Writes the frames that the encoder still holds, the last one's sound, and the index."""
        with self._container:
            self._container.mux(self._stream.encode())
            if self._sound:
                self._sound.write_until(self._last * self._tick + 1 / self._rate)
                self._sound.close()
