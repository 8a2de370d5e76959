"""Reads video files as a player shows them, through PyAV. Import this only where one is read."""

import contextlib
import itertools
import warnings
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from dmp_jax.common.errors import InputError, InputWarning
from dmp_jax.media.frames import ColourTags, Frame

_SLACK = 0.25  # Seconds by which a whole file may fall short of its header.
_MAX_RATE = 240  # A header that says more is checked against the frames' times.
_REORDER = 32  # Pictures that a decoder may still hold when damage reaches it, and more.
_MATRICES = (1, 4, 5, 6, 7, 9)  # Those that FFmpeg converts both ways.
# PyAV before 19 must be told to accept tags that are not UTF-8.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__ < "19" else {}


def _may_be_still(stream: av.VideoStream) -> bool:
    return stream.frames == 1 or stream.codec_context.name in ("mjpeg", "png")


@contextlib.contextmanager
def picture_stream(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    """Opens a file, and picks the stream that a player would show."""
    # An absolute path cannot be taken for a URL, and a playlist may name local files only.
    options = {"protocol_whitelist": "file"}
    if path.suffix.lower() == ".avi":
        options["fflags"] = "+sortdts"  # Reads by the index. Counting goes wrong after damage.
    try:
        with av.open(str(path.resolve()), options=options, **_ANY_TAGS) as container:
            cover = av.stream.Disposition.attached_pic
            streams = [x for x in container.streams.video if not x.disposition & cover]
            if not streams:
                raise InputError(f"{path} has no video stream")
            yield container, min(streams, key=_may_be_still)
    except av.FFmpegError as error:
        raise InputError(f"{path} is not a readable video: {error.strerror}") from error


def _fraction(rational: Any) -> Fraction:
    return Fraction(rational.numerator, rational.denominator)


def pixel_aspect(stream: av.VideoStream) -> Fraction:
    """A pixel's width over its height."""
    return _fraction(stream.sample_aspect_ratio or 1)


def read_header(path: Path, usual_rate: Fraction) -> tuple[Fraction, Fraction, int | None]:
    """The frame rate, the unit of time and, if the header has it, the number of frames."""
    with picture_stream(path) as (container, stream):
        rate = _fraction(stream.average_rate or stream.guessed_rate or usual_rate)
        tick = _fraction(stream.time_base or 1 / rate)
        if not stream.average_rate or rate > _MAX_RATE:
            packets = itertools.islice(container.demux(stream), 256)
            if len(times := {packet.pts for packet in packets if packet.pts is not None}) > 1:
                rate = ((len(times) - 1) / tick / (max(times) - min(times))).limit_denominator(1001)
        return rate, tick, stream.frames or None


def packets_of(
    container: av.container.InputContainer, stream: av.VideoStream, rate: Fraction
) -> Iterator[av.Packet | None]:
    """The stream's packets, with None wherever the file shows signs of damage.

    FFmpeg passes over damage in Matroska without a word, which leaves a gap between the places of
    two packets. It is as silent at the end of a truncated file, so that is checked against the
    header, and raises `EOFError`.
    """
    indexed = container.format.name.startswith(("mov", "matroska", "avi"))
    contiguous = container.format.name.startswith("matroska")
    promised, reached = (container.duration or 0) / av.time_base, 0.0
    place, cut = None, False
    for packet in container.demux():
        if packet.size:
            cut = indexed and packet.is_corrupt
            if packet.is_corrupt:
                yield None
            if contiguous and packet.pos is not None:
                if place and packet.pos > place + 128:  # More than the containers' own headers.
                    yield None
                extra = sum(data.data_size for data in packet.iter_sidedata())
                place = max(place or 0, packet.pos + packet.size + extra)
        if packet.pts is not None and packet.time_base:
            reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream is stream and not (cut and packet.size):
            yield packet
    if cut or (indexed and reached <= promised - max(3 / float(rate), _SLACK)):
        raise EOFError


def _pictures(
    container: av.container.InputContainer, stream: av.VideoStream, rate: Fraction
) -> Iterator[av.VideoFrame | None]:
    for packet in packets_of(container, stream, rate):
        try:
            yield from [None] if packet is None else stream.decode(packet)
        except av.FFmpegError:
            yield None


def _timed(
    path: Path, rate: Fraction, tick: Fraction, start: int
) -> Iterator[tuple[av.VideoFrame, Fraction, Fraction]]:
    """Each frame's picture, time and pixel aspect. Times only rise.

    A frame that damage has taken repeats the one before it, so later ones keep their numbers.
    """

    def warn(first: int, last: int, outcome: str) -> None:
        frames = f"frame {first}" if first == last else f"frames {first} to {last}"
        if last >= start:
            warnings.warn(f"{path} is damaged at {frames}, {outcome}", InputWarning, stacklevel=1)

    with picture_stream(path) as (container, stream):
        aspect = pixel_aspect(stream)
        by_order = container.format.name == "avi"  # It stores no times; FFmpeg's guesses are off.
        length = Fraction(container.duration or 60 * av.time_base, av.time_base)
        held, time, count, suspect = None, -1 / rate, 0, 0
        try:
            for picture in _pictures(container, stream, rate):
                if picture is None:
                    suspect = _REORDER
                    continue
                stamp = picture.dts if by_order or picture.pts is None else picture.pts
                if held is None and stamp is not None:
                    origin = stream.start_time if suspect else None
                    time = (stamp if origin is None else origin) * tick - 1 / rate
                step = Fraction(0) if stamp is None else stamp * tick - time
                if suspect and step <= length and (lost := round(step * rate) - 1) > 0:
                    warn(count, count + lost - 1, "which a neighbouring frame stands in for")
                    for k in range(lost):
                        yield held or picture, time + (k + 1) / rate, aspect
                    count += lost
                if picture.is_corrupt:
                    warn(count, count, "which is tracked as it decodes")
                time += step if step > 0 else 1 / rate
                yield picture, time, aspect
                held, count, suspect = picture, count + 1, max(0, suspect - 1)
        except (EOFError, av.FFmpegError):
            raise InputError(f"{path} is truncated: it breaks off after {count} frames") from None
        if suspect == _REORDER or (suspect and count < stream.frames):
            warn(count, max(count, stream.frames - 1), "where it ends early")


def _tags(picture: av.VideoFrame) -> ColourTags:
    """Without a tag, players take HD for BT.709 and anything smaller for BT.601."""
    matrix = picture.colorspace
    if matrix not in _MATRICES:
        matrix = 1 if picture.width >= 1280 or picture.height > 576 else 6
    full = picture.color_range == 2 and not picture.format.is_rgb
    return ColourTags(matrix, full, picture.color_primaries, picture.color_trc)


def as_shown(number: int, picture: av.VideoFrame, time: Fraction, aspect: Fraction) -> Frame:
    """A picture in RGB, turned and flipped as the display matrix says."""
    tags = _tags(picture)
    untagged = picture.colorspace == 2 and not picture.format.is_rgb
    rgb = picture.to_ndarray(format="rgb24", src_colorspace=tags.matrix if untagged else None)
    if (matrix := picture.side_data.get("DISPLAYMATRIX")) is not None:
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5]
        if abs(b) > abs(a):
            rgb, aspect, a, d = rgb.swapaxes(0, 1), 1 / aspect, c, b
        rgb = rgb[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return Frame(number, f"{number:05d}", time, np.ascontiguousarray(rgb), aspect, tags)


def decode(
    path: Path, rate: Fraction, tick: Fraction, start: int, end: int | None
) -> Iterator[Frame]:
    """Frames `start` to `end`, counted by decoding the file from its beginning."""
    for number, timed in itertools.islice(enumerate(_timed(path, rate, tick, start)), start, end):
        yield as_shown(number, *timed)


def count_frames(path: Path, rate: Fraction, tick: Fraction) -> int:
    """How many frames `decode` gives."""
    return sum(1 for _ in _timed(path, rate, tick, 0))
