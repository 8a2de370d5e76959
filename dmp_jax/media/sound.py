"""Carries a video's sound into another file, through PyAV."""

import contextlib
import warnings
from collections.abc import Generator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import av.filter

from dmp_jax.common.errors import InputWarning
from dmp_jax.media.container import picture_stream

_RATE = 48000
_PIECE = 240  # Samples. The sound ends this close to the picture.
_BITS_PER_CHANNEL = 128_000


def _pieces(source: Path, index: int, origin: Fraction, layout: str) -> Generator[av.AudioFrame]:
    """A track from the time `origin`, with silence where it begins late or has a hole."""
    with picture_stream(source) as (container, _):
        track: Any = container.streams[index]
        graph = av.filter.Graph()
        graph.link_nodes(
            graph.add_abuffer(template=track),
            graph.add("asetpts", f"PTS-({float(origin)})/TB"),
            graph.add("atrim", "start=0"),
            graph.add("aresample", f"{_RATE}:async=1:min_hard_comp=0.02:first_pts=0"),
            graph.add("aformat", f"channel_layouts={layout}"),
            graph.add("asetnsamples", f"n={_PIECE}:p=0"),
            graph.add("abuffersink"),
        ).configure()
        for packet in container.demux(track):
            with contextlib.suppress(av.InvalidDataError):
                for sound in track.decode(packet):
                    graph.push(sound)
            if not packet.size:
                graph.push(None)
            with contextlib.suppress(av.BlockingIOError, av.EOFError):
                while True:
                    yield graph.pull()  # type: ignore[misc]


class Sound:
    """Every sound track of `source`, encoded anew into `output`, whose time 0 is `origin`.

    Nothing else of the source is copied: no tags, subtitles or data such as a camera's position.
    """

    def __init__(
        self, source: Path, origin: Fraction, output: av.container.OutputContainer, codec: str
    ) -> None:
        self._output, self._reached = output, 0
        self._tracks: list[tuple[Any, Generator[av.AudioFrame]]] = []
        with picture_stream(source) as (container, _):
            for track in container.streams.audio:
                if track.codec_context is None or not (channels := track.codec_context.channels):
                    message = f"{source}: stream {track.index} is sound that FFmpeg cannot decode"
                    warnings.warn(f"{message}, and is left out", InputWarning, stacklevel=2)
                    continue
                layout = av.AudioLayout(f"{channels}c").name
                stream: Any = output.add_stream(codec, _RATE, layout=layout)
                stream.codec_context.bit_rate = _BITS_PER_CHANNEL * channels
                self._tracks.append((stream, _pieces(source, track.index, origin, layout)))

    def write_until(self, seconds: Fraction) -> None:
        """Writes the sound up to a time of the output."""
        while self._reached + _PIECE / 2 < seconds * _RATE:
            self._reached += _PIECE
            for stream, pieces in self._tracks:
                if piece := next(pieces, None):
                    self._output.mux(stream.encode(piece))

    def close(self) -> None:
        """Writes what the encoders still hold."""
        for stream, pieces in self._tracks:
            pieces.close()
            self._output.mux(stream.encode())
