"""Where an editor's pictures go: into a video with the source's sound, or a folder of PNGs."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import av

from dmp_jax.common.errors import InputError
from dmp_jax.common.threads import write_behind
from dmp_jax.media.frames import Frame
from dmp_jax.media.movie import VideoWriter
from dmp_jax.media.png import write_png
from dmp_jax.media.video import Video


def write_pictures(path: Path, video: Video, frames: Iterator[Frame], sound: bool) -> None:
    """Each frame's `rgb` is what to write, which may also be grey or RGBA."""
    if path.is_dir():
        with write_behind(write_png) as submit:
            for frame in frames:
                submit(path / f"{frame.name}.png", frame.rgb)
        return
    first = next(frames)
    source = video.path if sound and not (video.images or video.stack) else None
    try:
        movie = VideoWriter(path, first, video.rate, video.tick, source, master=True)
        with contextlib.closing(movie), write_behind(movie.write) as submit:
            for frame in itertools.chain([first], frames):
                submit(frame.rgb, frame.time)
    except av.FFmpegError as error:  # Such as more channels than the sound's codec has.
        hint = "; try --nosound or a .mov file" * (bool(source) and not isinstance(error, OSError))
        raise InputError(f"cannot encode {path.name}: {error.strerror}{hint}") from error
