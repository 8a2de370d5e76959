"""Writes generated videos to an `.npz`, a few at a time, so that memory does not grow."""

import dataclasses
import json
import zipfile
from pathlib import Path

import numpy as np
import tqdm

from dmp_jax.common.errors import InputError
from pathtracker_jax.condition import SIZE, Condition
from pathtracker_jax.stimuli import stream

FORMAT_VERSION = 1
_TITLE = f"pathtracker videos, format {FORMAT_VERSION}"


def write_videos(path: Path, condition: Condition, seed: int, split: str, count: int) -> None:
    """Videos 0 to `count` - 1, as arrays `videos`, `labels` and `trajectories`."""
    shape = (count, condition.frames, SIZE, SIZE, 3)
    labels, trajectories = [], []
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        made = json.dumps({"condition": dataclasses.asdict(condition), "seed": seed})
        archive.comment = f"{_TITLE}\n{made}".encode()
        with (
            archive.open("videos.npy", "w", force_zip64=True) as file,
            tqdm.tqdm(total=count, unit="video", disable=None) as bar,
        ):
            header = {"descr": "|u1", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            for batch in stream(condition, seed, split, count):
                file.write(np.asarray(batch.videos).data)
                labels.append(batch.labels)
                trajectories.append(batch.trajectories.astype(np.int8))
                bar.update(len(batch.videos))
        for name, array in (("labels", labels), ("trajectories", trajectories)):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, np.concatenate(array))


def read_origin(path: Path) -> tuple[Condition, int] | None:
    """The condition and the seed of a file's videos, if it says them."""
    if not zipfile.is_zipfile(path):
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            title, _, text = archive.comment.decode(errors="replace").partition("\n")
        made = json.loads(text) if title == _TITLE and text else None
        return made and (Condition(**made["condition"]), int(made["seed"]))
    except (zipfile.BadZipFile, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged") from error
