"""Exports stored results, without tracking again."""

import contextlib
import dataclasses
import importlib
import math
from collections.abc import Callable, Collection, Iterator
from fractions import Fraction
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from dmp_jax.common import manifest
from dmp_jax.common.errors import InputError
from dmp_jax.common.settings import check
from dmp_jax.common.staging import Destination, staged_file
from dmp_jax.common.threads import read_ahead
from dmp_jax.export import stored
from dmp_jax.export.formats import FOLDER, FORMATS, Format, Options
from dmp_jax.export.tracks import Tracks
from dmp_jax.export.writer import HEADERS, MASKS, OBJECTS
from dmp_jax.jobs.doubts import Doubts, Runs
from dmp_jax.media.indexed import ids_in
from dmp_jax.media.video import FOLDER_RATE, open_video
from dmp_jax.tracking.result import Result, Tracked

_IN_FOLDERS = (".png", ".jpg", ".txt", ".json", ".yaml", ".ini")  # What exports write there.


def open_results(folder: Path, source: str | None = None, rate: Fraction | None = None) -> Tracks:
    """What `dmp track` wrote into `folder`.

    Args:
        folder: The results.
        source: Their video, if it has moved or the folder does not say where it is.
        rate: The frames per second of a folder of frames, if not those that it was tracked at.
    """
    tables = [folder / name for name in HEADERS if (folder / name).is_file()]
    if not tables:
        raise InputError(f"{folder} holds no finished results of `dmp track`")
    for table in (table for table in tables if not next(stored.rows(table), None)):
        raise InputError(f"{table} is empty, or its header is not {','.join(HEADERS[table.name])}")
    sources = [run["source"] for run in manifest.read(folder).runs if "source" in run]
    noted = sources[-1] if sources else {}
    if not (source or noted):
        raise InputError(f"{folder} does not say which video it is of: name that with --video")
    if not (source or Path(noted["path"]).exists()):
        raise InputError(f"{noted['path']} is no longer there: give its new place with --video")
    video = open_video(source or noted["path"], rate or Fraction(noted.get("rate", FOLDER_RATE)))
    if noted and video.fingerprint() != noted["fingerprint"]:
        raise InputError(f"{video.path} is not the video that {folder} was tracked in")

    names = stored.names_in(stored.rows(folder / OBJECTS))

    def tracked() -> Tracked:
        for frame, rows in stored.by_frame(video, {x.name: stored.rows(x) for x in tables}):
            mask = stored.mask_of(folder, frame) if rows[OBJECTS] else None
            result = stored.result_of(frame, rows, mask)
            for number in ids_in(mask):  # The user may have painted it in.
                if number not in names:
                    path = folder / MASKS / f"{frame.name}.png"
                    raise InputError(f"{path} holds id {number}, which is not in {OBJECTS}")
                result.confidence[number] = result.confidence.get(number) or 1.0
            yield frame, result

    length = max(sum(1 for _ in groupby(row[0] for row in stored.rows(x))) for x in tables)
    return Tracks(video, names, tracked, [*tables, folder / MASKS], length)


def _checked_format(name: str, options: Options) -> Format:
    if name not in FORMATS:
        raise InputError(f"unknown format {name!r}: choose from {', '.join(FORMATS)}")
    check(options)
    for field in (x for x in dataclasses.fields(options) if x.name not in FORMATS[name].options):
        if (getattr(options, field.name) or None) != (field.default or None):
            raise InputError(f"--{field.name} does not apply to {name}")
    return FORMATS[name]


def _picked(tracks: Tracks, wanted: Collection[int | str]) -> dict[int, str]:
    """The names of the objects that have a `wanted` id or name; of all, if none is wanted."""
    picked: dict[int, str] = {}
    for key in (str(key).strip() for key in wanted):
        by_id = {k: name for k, name in tracks.names.items() if str(k) == key}
        if not (found := by_id or {k: name for k, name in tracks.names.items() if name == key}):
            listed = ", ".join(f"{k} {name}".strip() for k, name in tracks.names.items())
            raise InputError(f"there is no object {key!r}: the results have {listed or 'none'}")
        picked |= found
    return picked or dict(tracks.names)


def _only(result: Result, ids: Collection[int]) -> Result:
    table = np.where(np.isin(range(256), list(ids)), range(256), 0).astype(np.uint8)
    mask = np.asarray(cv2.LUT(result.mask, table), np.uint8)
    confidence = {k: value for k, value in result.confidence.items() if k in ids}
    return dataclasses.replace(result, mask=mask, confidence=confidence)


@contextlib.contextmanager
def _staged(
    out: Path, kind: Format, options: Options, inputs: Collection[Path], overwrite: bool
) -> Iterator[Path]:
    """Gives the file or folder to write. Only on success does that become `out`."""
    suffix = out.suffix.lower()
    if out.is_dir() or (kind.suffixes == (FOLDER,) and suffix not in (*_IN_FOLDERS, ".zip")):
        suffix = FOLDER
    if suffix not in kind.suffixes:
        choices = ", ".join(f"a {x} file" if x else "a folder" for x in kind.suffixes)
        raise InputError(
            f"{kind.name} is written as {' or '.join(choices.rsplit(', ', 1))}, not as {out}"
        )
    for source in (x for x in inputs if out.resolve().is_relative_to(x.resolve())):
        raise InputError(f"the export would change {source}: choose another --out")
    if suffix != FOLDER:
        if out.name in manifest.read(out.parent).files:
            raise InputError(f"{out} belongs to the results beside it: choose another --out")
        with staged_file(out, suffix, overwrite) as path:
            yield path
        return
    if any(run.get("export") != kind.name for run in manifest.read(out).runs):
        raise InputError(f"{out} holds results of another kind: choose another --out")
    destination = Destination(
        out, kind.files, overwrite, inputs=inputs, writes=lambda name: name.endswith(_IN_FOLDERS)
    )
    with destination.staged({"export": kind.name, "options": dataclasses.asdict(options)}) as path:
        yield path


def export(
    tracks: Tracks,
    to: str,
    out: Path,
    options: Options | None = None,
    progress: Callable[[], object] = lambda: None,
    overwrite: bool = False,
) -> list[str]:
    """Writes `tracks` in one of `FORMATS`.

    Args:
        tracks: The results.
        to: The format's name.
        out: A file with one of the format's suffixes, or a folder.
        options: How to export.
        progress: Is called for each tracked frame. It may raise, to cancel the export.
        overwrite: Whether an earlier export at `out` may be replaced.

    Returns:
        Sentences for the user: what was written, and which frames to check.
    """
    options = options or Options()
    kind, names = _checked_format(to, options), _picked(tracks, options.objects)
    if not (names or "points" in kind.needs):
        raise InputError(f"{to} needs objects, but only points were tracked")
    if "objects" not in kind.needs and not any(x.point_ids for _, x in tracks.tracked()):
        raise InputError(f"{to} needs points, but only objects were tracked")
    doubts, done, gaps = Doubts(names, named=math.inf), Runs(math.inf), Runs(math.inf)

    def tracked() -> Tracked:
        for frame, result in read_ahead(tracks.tracked()):
            result = _only(result, names.keys()) if options.objects else result
            if frame.number > done.last:  # A writer may look at the first frame twice.
                for number in range(done.last + 1, frame.number) if done else ():
                    gaps.add(number)
                done.add(frame.number)
                doubts.add(frame.number, result)
                progress()
            yield frame, result
        if not done:
            raise InputError("no frame has been tracked yet")

    with _staged(out, kind, options, [tracks.video.path, *tracks.inputs], overwrite) as path:
        module = importlib.import_module(f"dmp_jax.export.{kind.name}")
        module.write(path, tracks._replace(names=names, tracked=tracked), options)
    lines = [f"Exported {done} to {out}"]
    lines += [f"Nothing was tracked in {gaps}."] * bool(gaps)
    if checks := list(doubts.lines()) * ("objects" in kind.needs):
        lines += ["Check these frames of the source:", *checks]
    return lines
