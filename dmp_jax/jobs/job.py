"""One video with its prompts, from the files that were read to a folder of results."""

import dataclasses
import hashlib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING

from dmp_jax.common.manifest import Run
from dmp_jax.export import writer
from dmp_jax.jobs.folder import WHOLE, ResultFolder
from dmp_jax.media.video import Video
from dmp_jax.prompts.timeline import Prompts

if TYPE_CHECKING:
    from dmp_jax.tracking.tracker import Tracker


@dataclasses.dataclass(frozen=True)
class Job:
    """What to track, and where to.

    Attributes:
        video: The source.
        span: The frames to track.
        prompts: What the user marked in them.
        out: The folder for the results.
        wanted: Which of `writer.NAMES` to write there.
        inputs: The files that were read, which the results must not replace.
        noted: What the manifest should say of the prompts.
    """

    video: Video
    span: range
    prompts: Prompts
    out: Path
    wanted: Collection[str]
    inputs: Collection[Path]
    noted: Run

    def folder(self, overwrite: bool) -> ResultFolder:
        """The place for the results, if it can take them."""
        return ResultFolder(self.out, self.video, self.span, self.wanted, overwrite, self.inputs)

    def digest(self) -> str:
        """Changes with the video and with what the prompts say, but not with where they lie."""
        video, size = self.video, next(self.video.frames()).rgb.shape[:2]
        source = video.fingerprint(), video.count, str(video.rate)
        hashed = hashlib.sha256(repr((source, self.span, self.prompts.names)).encode())
        for frame in self.prompts.frames:
            mask, points, *others = self.prompts.at(frame, size)
            places = {name: xy.tolist() for name, xy in (points or {}).items()}
            hashed.update(repr((frame, places, others)).encode())
            hashed.update(b"" if mask is None else mask.tobytes())
        return hashed.hexdigest()

    def prepare(self, tracker: "Tracker") -> None:
        """Loads what boxes and clicks need, so that a download fails before a folder is touched."""
        if self.prompts.boxes or self.prompts.clicks:
            tracker.segmenter(bool(self.prompts.clicks))

    def track(
        self,
        folder: ResultFolder,
        tracker: "Tracker",
        record: Run,
        progress: Callable[[], object] | None = None,
    ) -> tuple[int, list[str]]:
        """Tracks into `folder`, whose manifest also gets the `record` of the tracker.

        Returns:
            How many frames there were, and sentences on which of them to check.
        """
        from dmp_jax.jobs.pipeline import track_video

        end = None if self.span.stop == WHOLE.stop else self.span.stop
        cutouts, sentences = writer.CUTOUTS in self.wanted, list[str]()
        with folder.staged(record | self.noted | {"doubts": sentences}) as stage:
            count, doubts = track_video(
                tracker, self.video, self.prompts, stage, self.span.start, end, cutouts, progress
            )
            sentences += doubts.lines()  # The manifest is written after this block.
            if writer.STATE in self.wanted:
                tracker.save(stage / writer.STATE)
        return count, sentences
