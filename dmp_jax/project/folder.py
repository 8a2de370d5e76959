"""A project's files: its document, its drawn masks, its results and its lock."""

import contextlib
import hashlib
import io
import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from jaxtyping import Bool
from PIL import Image

from dmp_jax.common import atomic
from dmp_jax.common.config import check_limits, make_config
from dmp_jax.common.errors import InputError, blaming
from dmp_jax.jobs.findings import Findings, Found, Place, Region
from dmp_jax.media.indexed import read_ids
from dmp_jax.media.video import Video, open_video
from dmp_jax.project import document as documents
from dmp_jax.project.document import Document, Keyframe, Source

KEYFRAMES, RESULTS = "keyframes", "results.sqlite"
_HASH = 24


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    try:
        held = filelock.FileLock(path / ".lock", timeout=0, thread_local=False).acquire()
    except filelock.Timeout:
        raise InputError(f"{path} is open in another process: stop that first") from None
    with held:
        yield


def _noted(path: Path, video: Video) -> Source:
    place, home = video.path.resolve(), path.resolve()
    place = place.relative_to(home) if place.is_relative_to(home) else place
    if re.search("[\ud800-\udfff]", str(place)):
        raise InputError(f"the path {str(place)!r} is not UTF-8: rename it")
    return Source(
        path=str(place), fingerprint=video.fingerprint(), rate=video.rate.as_integer_ratio()
    )


def _video(path: Path, noted: Source, moved: str | Path | None) -> Video:
    """Where the caller says that it is, or where it was, or beside the project."""
    places = [path / noted.path, path.resolve().parent / Path(noted.path).name]
    if not (place := moved or next((x for x in places if x.exists()), None)):
        raise InputError(f"{noted.path} is no longer there: give the video's new place")
    video = open_video(place, Fraction(*noted.rate))
    if video.fingerprint() != noted.fingerprint:
        raise InputError(f"{place} is not the video of the project {path}")
    return video


def create(path: Path, video: Video, preset: str, settings: dict[str, Any]) -> None:
    """Begins a project in a folder that is new, or empty, or holds only the video."""
    make_config(preset, **settings)
    check_limits(next(video.frames()).rgb.shape, 0)
    if any(not file.samefile(video.path) for file in path.glob("[!.]*")):
        raise InputError(f"{path} is not empty: choose a new folder for the project")
    blank = Document(
        video=_noted(path, video), preset=preset, settings=settings, end=video.length()
    )
    path.mkdir(parents=True, exist_ok=True)
    with _locked(path):
        if not documents.exists(path):
            documents.write(path, blank)


class Folder:
    """An open project. One that is `read_only` takes no lock, and has temporary results."""

    def __init__(self, path: Path, moved: str | Path | None, read_only: bool) -> None:
        self.path, self.read_only = path, read_only
        documents.read(path)  # So that no lock file is left in a folder that is not a project.
        with contextlib.ExitStack() as stack:
            if not read_only:
                stack.enter_context(_locked(path))
            self.document = documents.read(path)
            self.video = _video(path, self.document.video, moved)
            self.length, self.size = self.video.length(), next(self.video.frames()).rgb.shape[:2]
            with blaming(path / documents.NAME):
                self._check()
            findings = Findings(None if read_only else path / RESULTS)
            self.findings = stack.enter_context(contextlib.closing(findings))
            if not read_only:
                self.save(self.document.model_copy(update={"video": _noted(path, self.video)}))
                self._drop_unused_masks()
            self.close = stack.pop_all().close

    def check_range(self, start: int, end: int) -> None:
        """Refuses frames that the video does not have."""
        if not 0 <= start < end <= self.length:
            frames = f"frame {start}" if end == start + 1 else f"frames {start} to {end - 1}"
            raise InputError(f"the video has frames 0 to {self.length - 1}, and no {frames}")

    def _check(self) -> None:
        self.check_range(self.document.start, self.document.end)
        for item in self.document.items:
            for frame, keyframe in item.keyframes.items():
                self.check_range(frame, frame + 1)
                if (keyframe.xy is None) == (item.kind == "point"):
                    raise InputError(f"frame {frame} of {item.kind} {item.id} is of another kind")

    def _drop_unused_masks(self) -> None:
        """They were kept for undoing."""
        used = {x.mask for item in self.document.items for x in item.keyframes.values()}
        for path in (self.path / KEYFRAMES).glob("[0-9a-f]" * _HASH + ".png"):
            if path.stem not in used:
                path.unlink()

    def save(self, document: Document) -> None:
        """Makes `document` the present one."""
        if not self.read_only:
            documents.write(self.path, document)
        self.document = document

    def store(self, pixels: Bool[np.ndarray, "H W"]) -> str:
        """Writes a mask, and gives the name by which a keyframe refers to it."""
        if self.read_only:
            raise InputError(f"{self.path} is open for reading only")
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", compress_level=1)
        name = hashlib.sha256(file.getvalue()).hexdigest()[:_HASH]
        atomic.write_bytes(self.path / KEYFRAMES / f"{name}.png", file.getvalue())
        return name

    def marked(self, keyframe: Keyframe) -> Found:
        """What a keyframe says."""
        if keyframe.xy:
            return Place(*keyframe.xy, True, 1.0)
        if not keyframe.mask:
            return Region(0, 0, np.zeros((0, 0), bool), 0.0)
        if (
            mask := read_ids(path := self.path / KEYFRAMES / f"{keyframe.mask}.png")
        ).shape != self.size:
            raise InputError(f"{path} does not have the video's size")
        return Region.of(mask > 0, 1.0)
