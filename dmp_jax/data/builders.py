"""TFDS builders for video datasets. They need no TensorFlow.

Every example has a `name`, a `rate` in frames per second and `frames` as encoded images, so that a
loader decodes only the frames that it samples.
"""

import abc
import hashlib
import importlib.util
import itertools
import os
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np
import tensorflow_datasets as tfds
from absl import logging

from dmp_jax.common.errors import InputError, first_line
from dmp_jax.data import layouts
from dmp_jax.data.layouts import Sequence
from dmp_jax.media.frames import Frame, encode_jpeg, list_images
from dmp_jax.media.video import Video, open_video

Example = dict[str, Any]

CLIP_FRAMES = 32
CLIP_RATE = 15
CLIP_SIDE = 360
VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .mkv .webm .avi .mpg .mpeg .wmv .flv .3gp .ogv .ts .mts .m2ts .gif".split()  # noqa: SIM905
)


def _files() -> tfds.features.Sequence:
    return tfds.features.Sequence(tfds.features.Tensor(shape=(), dtype=np.object_))


def _encoded_frames(video: Video) -> list[bytes]:
    """A folder's files as they are, once each has proved readable; a video's frames as JPEG."""
    return [
        video.images[frame.number].read_bytes() if video.images else encode_jpeg(frame.rgb)
        for frame in video.frames()
    ]


def fingerprint(splits: dict[str, list[Sequence]]) -> str:
    """Changes when a video or frame is added, removed, renamed or changed in size."""
    digest = hashlib.sha256()
    for split, sequences in splits.items():
        for name, video, _ in sequences:
            files = list_images(video) if video.is_dir() else [video] * video.exists()
            digest.update(repr((split, name, [f.stat().st_size for f in files])).encode())
    return digest.hexdigest()[:16]


class RecordBuilder(tfds.core.GeneratorBasedBuilder):
    """Writes ArrayRecord files by default, which are read at random and without TensorFlow."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, **kwargs: Any) -> None:
        if not importlib.util.find_spec("array_record"):
            raise InputError(
                "datasets need the package array-record, which Windows and Intel Macs lack: "
                "build and train on Linux, in WSL or on Apple silicon"
            )
        super().__init__(**kwargs | {"file_format": kwargs.get("file_format") or "array_record"})


class VideoBuilder(RecordBuilder):
    """Reads a local folder (`--manual_dir`). An unreadable video is skipped and recorded."""

    MANUAL_DOWNLOAD_INSTRUCTIONS = "Give the dataset's unpacked folder as --manual_dir."
    RATE: ClassVar[Fraction]  # Of the dataset's frame folders.

    @classmethod
    @abc.abstractmethod
    def find(cls, root: Path) -> dict[str, list[Sequence]]:
        """The sequences of each split."""

    @abc.abstractmethod
    def read(self, sequence: Sequence, video: Video) -> Iterator[Example]:
        """A sequence's examples."""

    def annotations(self) -> dict[str, Any]:
        """The dataset's own features."""
        return {}

    def _info(self) -> tfds.core.DatasetInfo:
        features = {"name": tfds.features.Text(), "rate": np.float32, "frames": _files()}
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(features | self.annotations()),
            metadata=tfds.core.MetadataDict(),
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Iterator]:
        splits = self.find(Path(dl_manager.manual_dir))
        self.info.metadata.update(source=fingerprint(splits), skipped={}, lengths={})
        return {split: self._generate_examples(split, splits[split]) for split in splits}

    def _generate_examples(
        self, split: str, sequences: list[Sequence]
    ) -> Iterator[tuple[str, Example]]:
        lengths = self.info.metadata["lengths"][split] = []
        for sequence in sequences:
            name = sequence.name.encode(errors="replace")
            try:
                examples = self.read(sequence, open_video(sequence.video, self.RATE))
                for part, example in enumerate(examples):
                    lengths.append(len(example["frames"]))
                    yield f"{sequence.name!a}#{part}", {"name": name, **example}
            except (InputError, OSError) as error:
                logging.warning("Skipped %s: %s", sequence.name, first_line(error))
                self.info.metadata["skipped"][sequence.name] = first_line(error)
        if not lengths:
            raise InputError(f"none of the {len(sequences)} videos of split {split} is usable")


class VideoFolder(VideoBuilder):
    """Unlabeled clips from any tree of video files and frame folders.

    Videos are thinned to about 15 frames a second, shrunk to a short side of 360 and cut into clips
    of about 32 frames.
    """

    RATE = Fraction(24)

    @classmethod
    def find(cls, root: Path) -> dict[str, list[Sequence]]:
        """Every video file, and every folder of two or more images, that is not hidden."""
        paths, seen = [], set()
        for parent, folders, files in os.walk(root, followlinks=True):
            folder = Path(parent)
            if folder.resolve() in seen:
                folders.clear()
                continue
            seen.add(folder.resolve())
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            videos = [folder / f for f in sorted(files) if not f.startswith(".")]
            videos = [path for path in videos if path.suffix.lower() in VIDEO_SUFFIXES]
            # Images that lie among videos are their thumbnails.
            paths += videos or [folder] * (len(list_images(folder)) > 1)
        if not paths:
            raise InputError(f"{root} holds no videos and no folders of frames")
        return {"train": [Sequence(p.relative_to(root).as_posix(), p, p) for p in paths]}

    def read(self, sequence: Sequence, video: Video) -> Iterator[Example]:
        """Consecutive clips."""
        stride = max(1, round(video.rate / CLIP_RATE))
        frames = map(_shrink, itertools.islice(video.frames(), 0, None, stride))
        clips = 0
        while len(clip := list(itertools.islice(frames, CLIP_FRAMES))) > 1:
            yield {"rate": float(video.rate / stride), "frames": [encode_jpeg(rgb) for rgb in clip]}
            clips += 1
        if not clips:
            raise InputError("it is too short to hold a pair of frames")


def _shrink(frame: Frame) -> np.ndarray:
    scale = CLIP_SIDE / min(frame.rgb.shape[:2])
    if scale >= 1:
        return frame.rgb
    return cv2.resize(frame.rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


class MaskBuilder(VideoBuilder):
    """Whole sequences with `masks`: each frame's PNG, or no bytes where it has none."""

    def annotations(self) -> dict[str, Any]:
        """The masks."""
        return {"masks": _files()}

    def read(self, sequence: Sequence, video: Video) -> Iterator[Example]:
        """The sequence, as one example."""
        paths = (sequence.annotation / f"{image.stem}.png" for image in video.images)
        masks = [path.read_bytes() if path.exists() else b"" for path in paths]
        yield {"rate": float(video.rate), "frames": _encoded_frames(video), "masks": masks}


class Davis(MaskBuilder):
    """DAVIS 2016 or 2017 at 480p (Perazzi et al. 2016; Pont-Tuset et al. 2017)."""

    RATE = Fraction(24)

    @classmethod
    def find(cls, root: Path) -> dict[str, list[Sequence]]:
        """Every listed split but trainval; test-dev becomes test_dev."""
        splits = (split for split in layouts.davis_splits(root) if split != "trainval")
        return {split.replace("-", "_"): layouts.davis(root, split) for split in splits}


class YoutubeVos(MaskBuilder):
    """YouTube-VOS (Xu et al. 2018)."""

    RATE = Fraction(6)

    @classmethod
    def find(cls, root: Path) -> dict[str, list[Sequence]]:
        """Whichever of train, valid and test are there."""
        return layouts.youtube_vos(root)


class Jhmdb(VideoBuilder):
    """JHMDB split 1 (Jhuang et al. 2013), with `joints` as 0-based (x, y) pixels."""

    RATE = Fraction(30)

    @classmethod
    def find(cls, root: Path) -> dict[str, list[Sequence]]:
        """Train and test."""
        return layouts.jhmdb(root)

    def annotations(self) -> dict[str, Any]:
        """The joints."""
        return {"joints": tfds.features.Tensor(shape=(None, 15, 2), dtype=np.float32)}

    def read(self, sequence: Sequence, video: Video) -> Iterator[Example]:
        """The clip, cut to the frames that are annotated."""
        joints = layouts.jhmdb_joints(sequence.annotation)
        frames = _encoded_frames(video)[: len(joints)]
        yield {"rate": float(video.rate), "frames": frames, "joints": joints[: len(frames)]}


BUILDERS = {builder.name: builder for builder in (VideoFolder, YoutubeVos, Davis, Jhmdb)}
