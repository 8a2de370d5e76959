"""Writes generated videos to an `.npz`, a few at a time, so that memory does not grow."""

import zipfile
from pathlib import Path

import jax
import numpy as np
import tqdm

from pathtracker_jax.condition import SIZE, Condition
from pathtracker_jax.stimuli import generate

FORMAT_VERSION = 1
_CHUNK_BYTES = 2**24


def write_videos(path: Path, condition: Condition, seed: int, split: str, count: int) -> None:
    """Videos 0 to `count` - 1, as arrays `videos`, `labels` and `trajectories`."""
    shape = (count, condition.frames, SIZE, SIZE, 3)
    chunk = max(1, _CHUNK_BYTES // int(np.prod(shape[1:])))
    labels = np.empty(count, np.int32)
    trajectories = np.empty((count, condition.distractors + 1, condition.frames, 2), np.int8)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.comment = f"pathtracker videos, format {FORMAT_VERSION}".encode()
        with (
            archive.open("videos.npy", "w", force_zip64=True) as file,
            tqdm.tqdm(total=count, unit="video", disable=None) as bar,
        ):
            header = {"descr": "|u1", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            for start in range(0, count, chunk):
                batch = jax.device_get(generate(condition, seed, start + np.arange(chunk), split))
                videos, some_labels, some_paths = (x[: count - start] for x in batch)
                file.write(videos.data)
                labels[start : start + chunk] = some_labels
                trajectories[start : start + chunk] = some_paths
                bar.update(len(videos))
        for name, array in (("labels", labels), ("trajectories", trajectories)):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array)
