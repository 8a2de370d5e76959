"""The results that a folder already holds: which files they are, and how a range joins them."""

import contextlib
import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from dmp_jax.common import atomic
from dmp_jax.common.errors import InputError
from dmp_jax.export import stored, writer
from dmp_jax.export.writer import CUTOUTS, HEADERS, MASKS, OBJECTS, OVERLAY, STATE
from dmp_jax.media.video import Video


def unlisted(out: Path, video: Video | None = None) -> list[Path]:
    """The files of `dmp track` in a folder without a manifest, known by the tables among them.

    `video` gives the names of the masks if they are not the frames' numbers.
    """
    frames = {name: {int(row[0]) for row in stored.rows(out / name)} for name in HEADERS}
    tables = [name for name in HEADERS if frames[name]]
    if not (tables and (out / OVERLAY).is_file()):
        return []
    stems = {f"{t:05d}" for t in frames[OBJECTS]}
    if video and video.images:
        stems |= {video.name(t) for t in frames[OBJECTS] if t < len(video.images)}
    pictures = (f"{folder}/{stem}.png" for folder in (MASKS, CUTOUTS) for stem in stems)
    return [out / name for name in (OVERLAY, STATE, *tables, *pictures)]


def frame_of(name: str, numbers: dict[str, int]) -> int | None:
    """The frame of a mask or cut-out. `numbers` has a folder's frames, and is empty for a file."""
    if not (match := re.fullmatch(rf"(?:{MASKS}|{CUTOUTS})/([^/]+)\.png", name)):
        return None
    if not numbers and match[1].isdecimal() and match[1] == f"{int(match[1]):05d}":
        return int(match[1])
    return numbers.get(match[1])


def join(stage: Path, out: Path, owned: Collection[str], video: Video, span: range) -> None:
    """Extends the tables and the overlay in `stage`, which cover `span`, by the frames in `out`.

    The overlay is drawn from the source again, so that the picture loses nothing with each redo.
    """

    def joined(name: str) -> Iterator[list[str]]:
        yield from (x for x in stored.rows(out / name) if name in owned and int(x[0]) < span.start)
        yield from stored.rows(stage / name)
        yield from (x for x in stored.rows(out / name) if name in owned and int(x[0]) >= span.stop)

    tables = [name for name in HEADERS if name in owned or (stage / name).exists()]
    names = stored.names_in(itertools.chain(joined(OBJECTS), stored.rows(stage / OBJECTS)))
    frames = stored.by_frame(video, {name: joined(name) for name in tables})
    first = next(frames)
    with atomic.scratch(stage) as scratch:
        with writer.result_files(scratch, video, first[0], tables, names) as write:
            for frame, rows in itertools.chain([first], frames):
                mask = None
                # Only points were tracked, or the user removed the mask.
                with contextlib.suppress(InputError):
                    mask = stored.mask_of(stage if frame.number in span else out, frame)
                write(frame, stored.result_of(frame, rows, mask), rows)
        for name in (OVERLAY, *tables):
            (scratch / name).replace(stage / name)
