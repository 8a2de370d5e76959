"""Finds or makes the project for a video, and holds the one that is open."""

import contextlib
import dataclasses
import itertools
import re
import threading
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

from dmp_jax.common import atomic
from dmp_jax.common.errors import InputError
from dmp_jax.data import demo
from dmp_jax.media.video import Video, open_video
from dmp_jax.project import document
from dmp_jax.project.project import Project
from dmp_jax.studio.session import Session


@dataclasses.dataclass
class Workspace:
    """Close it.

    Attributes:
        folder: The project's folder. Without one, it is named after the video, in `home`.
        preset: The tracker, if it is not to be the project's or the default.
        settings: Changes to it.
        rate: Frames per second, for a folder of images.
        home: Where projects go.
    """

    folder: Path | None
    preset: str | None
    settings: dict[str, Any]
    rate: Fraction
    home: Path = Path()
    _session: Session | None = None
    _lock: threading.RLock = dataclasses.field(default_factory=threading.RLock)

    @property
    def is_open(self) -> bool:
        """Whether there is a project yet."""
        return self._session is not None

    @property
    def session(self) -> Session:
        """The open project."""
        if not self._session:
            raise InputError("no video is open yet")
        return self._session

    def close(self) -> None:
        """Closes the project, if one is open."""
        if self._session:
            self._session.close()

    def _folder_for(self, video: Video) -> Path:
        """The first of `clip.dmp`, `clip-2.dmp`, ... that is free, or is this video's project."""
        stem = video.path.resolve().stem
        for count in itertools.count(1):
            folder = self.home / f"{stem}{f'-{count}' * (count > 1)}.dmp"
            if not folder.exists():
                break
            if document.exists(folder) and (
                document.read(folder).video.fingerprint == video.fingerprint()
            ):
                break
        return folder

    def open(self, path: str | Path | None, take: bool = False) -> None:
        """Opens a video's project, or without a `path` the one in `folder`.

        With `take`, the file is moved into the project.
        """
        with self._lock:
            if self._session:
                raise InputError("a video is open already: reload the page")
            if path is None:
                project = Project(self.folder or self.home)
            else:
                project = self._project_of(open_video(path, self.rate), take)
            with contextlib.ExitStack() as stack:
                stack.callback(project.close)
                stored = project.document
                settings = {"segmenter": "sam"} | stored.settings | self.settings
                project.configure(self.preset or stored.preset, **settings)
                self._session = Session(project)
                stack.pop_all()

    def _project_of(self, video: Video, take: bool) -> Project:
        folder = self.folder or self._folder_for(video)
        known = document.exists(folder)
        if take and known:
            with contextlib.suppress(InputError):  # It needs the new copy only if its own is gone.
                return Project(folder)
        if take:
            video.length()  # A file that cannot be read to its end leaves no folder behind.
            if (folder / video.path.name).exists() or (not known and any(folder.glob("[!.]*"))):
                raise InputError(f"{folder} is not empty: choose a new folder for the project")
            folder.mkdir(parents=True, exist_ok=True)
            video = open_video(video.path.replace(folder / video.path.name), self.rate)
        if known:
            return Project(folder, video.path)
        return Project.create(folder, video, self.preset or "accurate", **self.settings)

    @contextlib.contextmanager
    def arriving(self, name: str) -> Iterator[Path]:
        """Gives a place for a file that the user's browser knows as `name`."""
        stem, suffix = (re.sub(r"[^\w -]", "_", x)[:80] for x in name.rpartition(".")[::2])
        beside = self.folder.parent if self.folder else self.home
        with atomic.scratch(self.session.project.folder if self.is_open else beside) as scratch:
            yield scratch / f"{stem or 'video'}.{suffix or 'mp4'}"

    def open_demo(self) -> None:
        """Opens the clip of `dmp demo`."""
        with self.arriving("demo.mp4") as path:
            demo.write_video(path)
            self.open(path, take=True)
