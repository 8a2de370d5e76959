"""Reaches a frame of a video file from the intra frame before it. Import this only where needed.

Reading the packets, without decoding them, tells which timestamp each frame number has. Each
picture is then checked against that. Where the packets do not settle the numbers, as in a damaged
file, frames are counted by decoding from the beginning.
"""

import contextlib
import itertools
import sys
from collections.abc import Generator, Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from jaxtyping import Int

from dmp_jax.media import container
from dmp_jax.media.frames import Frame

_NEAR = 16  # Frames that are reached sooner without an index.
_REORDER = 64  # More than the packets by which a frame may be stored out of its turn.


class Index(NamedTuple):
    """Each frame's timestamp, and each intra frame's number and decoding timestamp."""

    stamps: Int[np.ndarray, " frames"]
    entries: Int[np.ndarray, " K"]
    entry_stamps: Int[np.ndarray, " K"]
    whole: bool


def _read_index(path: Path, rate: Fraction, tick: Fraction, limit: int) -> Index | None:
    """The index of the first `limit` frames or more, if each packet surely is one frame."""
    stamps, entries, whole = [], [], True
    with container.picture_stream(path) as (file, stream):
        if file.format.name == "avi" and stream.codec_context.has_b_frames:
            return None  # It stores no times.
        try:
            for packet in container.packets_of(file, stream, rate):
                if packet is None or (packet.size and packet.pts is None):
                    return None
                if packet.is_keyframe:
                    entries.append((packet.pts, packet.pts if packet.dts is None else packet.dts))
                if packet.pts is not None and not packet.is_discard:
                    stamps.append(packet.pts)
                if not (whole := len(stamps) < limit + _REORDER):
                    break
        except (EOFError, av.FFmpegError):
            return None
    times = np.sort(stamps)[: None if whole else limit]
    # A packet right after another is a hidden reference picture, or time has started again.
    if not entries or (np.diff(times) * float(tick * rate) < 0.1).any():
        return None
    shown, decoded = np.array(entries).T
    if (np.diff(shown) <= 0).any():
        return None
    # A file that was cut may begin with packets that give no picture, and one that is interlaced
    # may have a packet for each field.
    first = [frame.time for frame in container.decode(path, rate, tick, 0, 2)]
    if first != [stamp * tick for stamp in times[:2].tolist()]:
        return None
    return Index(times, times.searchsorted(np.asarray(shown)), decoded, whole)


class Seeker:
    """The frames of one file, by number. It reads only as much of the index as is needed."""

    def __init__(self, path: Path, rate: Fraction, tick: Fraction) -> None:
        self._file = path, rate, tick
        self._known: Index | None = Index(*np.zeros((3, 0), int), whole=False)  # type: ignore[misc]

    def _index(self, frame: int) -> Index | None:
        known = self._known
        if known and not known.whole and frame >= len(known.stamps):
            self._known = known = _read_index(*self._file, 2 * frame + _NEAR)
        return known

    def count(self) -> int:
        """The number of frames."""
        index = self._index(sys.maxsize)
        return len(index.stamps) if index else container.count_frames(*self._file)

    def entry(self, frame: int) -> int:
        """The frame at which decoding begins in order to reach `frame`."""
        index = self._index(frame) if frame > _NEAR else None
        return int(index.entries[index.entries <= frame].max(initial=0)) if index else 0

    def frames(self, start: int, end: int | None) -> Iterator[Frame]:
        """Frames `start` to `end`, exactly as decoding from the beginning gives them."""
        if start > _NEAR and (index := self._index(start)):
            if start >= len(index.stamps):
                return
            count = None if end is None else max(0, end - start)
            with contextlib.closing(self._sought(index, start)) as frames:
                for frame in itertools.islice(frames, count):
                    yield frame
                    start += 1
            known = self._known
            if start == end or (known and known.whole and start == len(known.stamps)):
                return
        yield from container.decode(*self._file, start, end)

    def _sought(self, index: Index, number: int) -> Generator[Frame, None, None]:
        """Ends early at anything that the index did not foresee."""
        path, _, tick = self._file
        if not (row := np.searchsorted(index.entries, number, "right")):
            return
        entry, wanted = int(index.entry_stamps[row - 1]), index.stamps[number]
        with container.picture_stream(path) as (file, stream), contextlib.suppress(av.FFmpegError):
            codec, aspect = stream.codec_context, container.pixel_aspect(stream)
            codec.thread_type = "AUTO"
            file.seek(entry, stream=stream)
            packets = itertools.dropwhile(
                lambda x: not (x.is_keyframe and (x.pts or 0) >= entry), file.demux(stream)
            )
            for packet in packets:
                if codec.name == "h264":  # Pictures on the way that no other refers to.
                    passing = packet.pts is not None and packet.pts < wanted
                    codec.skip_frame = "NONREF" if passing else "DEFAULT"
                for picture in stream.decode(packet):
                    if picture.is_corrupt or picture.pts is None:
                        return
                    if picture.pts >= wanted:
                        known = self._index(number)
                        if not known or picture.pts not in known.stamps[number : number + 1]:
                            return
                        yield container.as_shown(number, picture, picture.pts * tick, aspect)
                        number += 1
