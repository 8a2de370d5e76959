"""The folder of a tracked video: what a new run replaces there, and what it keeps."""

import contextlib
import sys
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from dmp_jax.common import manifest
from dmp_jax.common.errors import InputError
from dmp_jax.common.manifest import Run
from dmp_jax.common.staging import Destination
from dmp_jax.export import earlier, writer
from dmp_jax.media.indexed import open_mask
from dmp_jax.media.video import Video

WHOLE = range(sys.maxsize)


def source_of(video: Video) -> dict[str, str]:
    """What a manifest notes of the video, so that it can be found and recognised."""
    path = str(video.path.resolve())
    return {"path": path, "fingerprint": video.fingerprint(), "rate": str(video.rate)}


def runs_on(video: Video, out: Path) -> list[Run]:
    """The runs behind the results in `out`, if those are of this video."""
    runs, fingerprint = manifest.read(out).runs, video.fingerprint()
    return [run for run in runs if run.get("source", {}).get("fingerprint") == fingerprint]


class ResultFolder:
    """A run on a range of frames keeps the other frames of the same video. Any other replaces all.

    Args:
        out: The folder.
        video: The source.
        span: The frames to track.
        wanted: Which of `writer.NAMES` the run writes.
        overwrite: Whether earlier results may be replaced at all.
        inputs: The files that the run reads.
    """

    def __init__(
        self,
        out: Path,
        video: Video,
        span: range,
        wanted: Collection[str],
        overwrite: bool,
        inputs: Collection[Path],
    ) -> None:
        self._video, self._span, self._wanted = video, span, wanted
        self._numbers = {image.stem: t for t, image in enumerate(video.images)}
        self._destination = Destination(
            out,
            writer.NAMES,
            overwrite,
            partial(earlier.unlisted, video=video),
            inputs,
            writes=self._writes,
            keeps=self._keeps,
        )
        self._joins = overwrite and span != WHOLE and self._holds_this_video(out)
        self._destination.check()

    def _holds_this_video(self, out: Path) -> bool:
        if runs_on(self._video, out):
            return True
        if sources := [run["source"] for run in manifest.read(out).runs if "source" in run]:
            if sources[-1]["path"] == str(self._video.path.resolve()):
                raise InputError(
                    f"{self._video.path} has changed since {out} was written, so a range cannot "
                    "join those results: track all of it, or choose another --out"
                )
            return False
        # Without a manifest, only the masks' size speaks of their video.
        owned = self._destination.owned()
        masks = [name for name in owned if name.startswith(writer.MASKS)]
        size = next(self._video.frames()).rgb.shape[1::-1]
        return bool(owned) and all(open_mask(out / name).size == size for name in masks[:1])

    def _writes(self, name: str) -> bool:
        frame = earlier.frame_of(name, self._numbers)
        due = "/" not in name or (frame is not None and frame in self._span)
        return due and name.partition("/")[0] in self._wanted

    def _keeps(self, name: str) -> bool:
        frame = earlier.frame_of(name, self._numbers)
        return self._joins and (name == writer.STATE if frame is None else frame not in self._span)

    @contextlib.contextmanager
    def staged(self, run: Run) -> Iterator[Path]:
        """Gives a folder to write the range's results in. `run` says what else lies behind them."""
        video, span, out = self._video, self._span, self._destination.out
        source = source_of(video)
        frames = {"start": span.start, "end": None if span.stop == WHOLE.stop else span.stop}
        before = runs_on(video, out) if self._joins else []
        with self._destination.staged({"source": source, **frames, **run}, before) as stage:
            yield stage
            if self._joins:
                earlier.join(stage, out, self._destination.owned(), video, span)
