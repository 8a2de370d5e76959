"""Reads videos, one at a time, from our `.npz`, from `.npy` files or the authors' TFRecords."""

import gzip
import itertools
import math
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt8

from dmp_jax.common.errors import InputError, first_line
from dmp_jax.common.names import natural_order
from pathtracker_jax.condition import MAX_FRAMES, SIZE

_FRAME = (SIZE, SIZE, 3)
_LABELS = {"negative": 0, "positive": 1}
_GZIP, _ZIP, _NPY = b"\x1f\x8b", b"PK", b"\x93N"

Raw = Iterator[tuple[np.ndarray, int | None]]


class Example(NamedTuple):
    """A video, with its label if the file has one."""

    name: str
    video: UInt8[np.ndarray, "T 32 32 3"]
    label: int | None


def _count(shape: tuple[int, ...]) -> int:
    """How many videos an array of this shape holds."""
    if len(shape) not in (4, 5) or shape[-3:] != _FRAME:
        raise ValueError(f"its shape is {shape}, not (videos, frames, {SIZE}, {SIZE}, 3)")
    if not 2 <= shape[-4] <= MAX_FRAMES:
        raise ValueError(f"a video has 2 to {MAX_FRAMES} frames, not {shape[-4]}")
    return math.prod(shape[:-4])


def _from_npy(path: Path) -> Raw:
    array = np.load(path, mmap_mode="r")
    _count(array.shape)
    for video in array if array.ndim == 5 else [array]:
        yield np.array(video), _LABELS.get(path.resolve().parent.name)


def _from_npz(path: Path) -> Raw:
    # NumPy would leave a damaged file open.
    with path.open("rb") as source, np.load(source) as arrays:
        if "videos" not in arrays:
            raise ValueError(f"it has no array `videos`, only {', '.join(arrays) or 'nothing'}")
        with arrays.zip.open("videos.npy") as file:
            np.lib.format.read_magic(file)
            shape, transposed, dtype = np.lib.format.read_array_header_1_0(file)
            count, size = _count(shape), math.prod(shape[-4:]) * dtype.itemsize
            labels = arrays["labels"].ravel().tolist() if "labels" in arrays else [None] * count
            if len(labels) != count:
                raise ValueError(f"it has {count} videos but {len(labels)} labels")
            whole = arrays["videos"].reshape(count, *shape[-4:]) if transposed else None
            for i, label in enumerate(labels):
                video = np.frombuffer(file.read(size), dtype) if whole is None else whole[i]
                yield video.reshape(shape[-4:]), label


def _from_tfrecords(path: Path) -> Raw:
    from google.protobuf.message import DecodeError
    from tensorflow_datasets.proto import tf_example_pb2

    with gzip.open(path) as file:
        while header := file.read(12):  # A length and a checksum; gzip has checked the bytes.
            length = min(struct.unpack("<QI", header)[0], 2 * MAX_FRAMES * math.prod(_FRAME))
            try:
                features = tf_example_pb2.Example.FromString(
                    file.read(length + 4)[:-4]
                ).features.feature
                image, label = (features[name].bytes_list.value[0] for name in ("image", "label"))
            except (DecodeError, IndexError):
                raise ValueError("it is not a TFRecord file with `image` and `label`") from None
            size = [
                next(iter(features[name].int64_list.value), SIZE) for name in ("height", "width")
            ]
            video = np.frombuffer(image, np.uint8).reshape(-1, *size, 3)
            _count(video.shape)
            yield video, label[0] & 1  # The same for a byte and for a digit.


def _magic(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2)


def _checked(video: np.ndarray) -> UInt8[np.ndarray, "T 32 32 3"]:
    """Bytes, from any numbers that span 0 to 1 or 0 to 255."""
    if video.dtype.kind not in "buif" or not 0 <= video.min() <= (top := video.max()) <= 255:
        raise ValueError("its values do not lie between 0 and 255")
    if top <= 1 or video.dtype != np.uint8:
        video = np.round(video * (255.0 if top <= 1 else 1.0)).astype(np.uint8)
    ends = video[[0, -1]] > 127
    if not (ends[..., 2] & ~ends[..., 1]).any():
        raise ValueError("it has no blue marker")
    return video


def _from_file(path: Path) -> Raw:
    readers = {_NPY: _from_npy, _ZIP: _from_npz, _GZIP: _from_tfrecords}
    if _magic(path) not in readers:
        raise InputError(f"{path} is not an .npz, an .npy or a gzipped TFRecord file")
    count = 0
    try:
        for video, label in readers[_magic(path)](path):
            yield _checked(video), label
            count += 1
    except (ValueError, EOFError, OSError, struct.error, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read video {count} of {path}: {first_line(error)}") from error
    if not count:
        raise InputError(f"{path} holds no videos")


def read_videos(path: str | Path) -> Iterator[Example]:
    """The videos of a file, named by number, or of a folder's files in natural order, by name.

    An `.npy` has a label if its folder is called `positive` or `negative`.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not path.is_dir():
        yield from (Example(str(i), *raw) for i, raw in enumerate(_from_file(path)))
        return
    names = (p.relative_to(path) for p in path.rglob("*") if p.is_file())
    visible = sorted((n for n in names if "/." not in f"/{n.as_posix()}"), key=natural_order)
    files = [name for name in visible if name.suffix.lower() == ".npy"]
    files = files or [name for name in visible if _magic(path / name) == _GZIP]
    if not files:
        raise InputError(f"{path} holds no .npy files and no TFRecords")
    for name in files:
        for i, raw in enumerate(_from_file(path / name)):
            yield Example(name.as_posix() + f"#{i}" * (i > 0), *raw)


def read_trajectories(path: Path) -> Int[np.ndarray, "N dots T 2"] | None:
    """The true paths that `pathtracker generate` stores, if `path` has them."""
    if not zipfile.is_zipfile(path):
        return None
    with np.load(path) as arrays:
        return arrays["trajectories"].astype(int) if "trajectories" in arrays else None


def in_batches(examples: Iterable[Example], frames: int = 16384) -> Iterator[list[Example]]:
    """Runs of videos of one length, each of about `frames` frames in all, in order."""
    for length, run in itertools.groupby(examples, lambda example: len(example.video)):
        while batch := list(itertools.islice(run, max(1, frames // length))):
            yield batch


def label_of(example: Example, path: object) -> int:
    """The label of a video that must have one."""
    if example.label not in (0, 1):
        raise InputError(
            f"video {example.name} of {path} has no label of 0 or 1: add an array `labels`, "
            "or sort .npy files into folders `positive` and `negative`"
        )
    return int(example.label)
