"""Writes generated videos to an `.npz`, a few at a time, so that memory does not grow."""

import zipfile
from pathlib import Path

import numpy as np
import tqdm

from pathtracker_jax.condition import SIZE, Condition
from pathtracker_jax.stimuli import stream

FORMAT_VERSION = 1


def write_videos(path: Path, condition: Condition, seed: int, split: str, count: int) -> None:
    """Videos 0 to `count` - 1, as arrays `videos`, `labels` and `trajectories`."""
    shape = (count, condition.frames, SIZE, SIZE, 3)
    labels, trajectories = [], []
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.comment = f"pathtracker videos, format {FORMAT_VERSION}".encode()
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
