"""Any dataset with a folder of frames and a folder of masks for each video, as MOSE and LVOS."""

import dataclasses
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from dmp_jax.common.errors import InputError, InputWarning, blaming
from dmp_jax.common.names import natural_order
from dmp_jax.evaluation import benchmark, davis
from dmp_jax.media.frames import list_images
from dmp_jax.media.indexed import VOID, ids_in, read_ids
from dmp_jax.media.video import open_video
from dmp_jax.prompts.masks import checked_mask
from dmp_jax.prompts.timeline import Prompts


def _subfolders(folder: Path) -> list[str]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    folders = (x for x in folder.iterdir() if x.is_dir() and x.name[0] != ".")
    return [x.name for x in sorted(folders, key=natural_order)]


def _sequence(name: str, frames: Path, masks: Path) -> davis.Sequence:
    """Its `scored` are all the frames that have a mask."""
    video = open_video(frames)
    marked = {path.stem for path in list_images(masks, frozenset({".png"}))}
    if stray := marked - {image.stem for image in video.images}:
        raise InputError(f"{masks / min(stray)}.png is not named as any frame of {frames}")
    if not marked:
        raise InputError(f"{masks} holds no .png masks")
    stems = tuple(image.stem for image in video.images if image.stem in marked)
    # Void is never all that a mask marks, so there 255 is a white object.
    first = next((x for stem in stems if (x := read_ids(masks / f"{stem}.png")).any()), None)
    if first is None:
        raise InputError(f"the masks in {masks} mark no object")
    return davis.Sequence(name, video, masks, stems, binary=ids_in(first) == [VOID])


class Folders:
    """The tracker is given each object's first mask, and is scored on all of its later ones."""

    name, folder = "folders", "masks"

    def __init__(self, frames: Path, masks: Path, split: str) -> None:
        videos, names = _subfolders(frames), _subfolders(masks)
        if missing := sorted({*names} - {*videos}):
            raise InputError(f"{masks / missing[0]} has no folder of that name in {frames}")
        if names and (unmarked := len(videos) - len(names)):
            message = (
                f"{unmarked} of the {len(videos)} videos in {frames} have no masks to start from"
            )
            warnings.warn(message, InputWarning, stacklevel=2)
        places = [(name, frames / name, masks / name) for name in names]
        self._split = split
        self._sequences = [
            _sequence(*x) for x in places or [(frames.resolve().name, frames, masks)]
        ]
        self._starts: dict[str, dict[int, str]] = {}

    def _start(self, sequence: davis.Sequence) -> dict[int, str]:
        """The frame in which each object first shows. Finding it takes a pass over all masks."""
        if sequence.name not in self._starts:
            pairs = ((k, x) for x in sequence.scored[::-1] for k in ids_in(sequence.truth(x)))
            self._starts[sequence.name] = dict(sorted(dict(pairs).items()))
        return self._starts[sequence.name]

    def _prompts(self, sequence: davis.Sequence) -> Prompts:
        start, prompts = self._start(sequence), Prompts()
        size = next(sequence.video.frames()).rgb.shape[:2]
        for t, image in enumerate(sequence.video.images):
            if new := [k for k, stem in start.items() if stem == image.stem]:
                truth = sequence.truth(image.stem)
                with blaming(sequence.annotations / f"{image.stem}.png"):
                    prompts.masks[t] = checked_mask(truth * np.isin(truth, new), size)
        return prompts

    def jobs(self) -> list[benchmark.Job]:
        """The sequences."""
        return [
            benchmark.Job(x.name, x.video, partial(self._prompts, x), benchmark.save_masks)
            for x in self._sequences
        ]

    def _scores(self, sequence: davis.Sequence, predictions: Path) -> list[davis.ObjectScore]:
        start, scores = self._start(sequence), list[davis.ObjectScore]()
        if {*sequence.scored} == {*start.values()}:
            return []  # Each mask brings in an object: they are prompts, and may omit the others.
        for stem in dict.fromkeys(start.values()):
            if later := sequence.scored[sequence.scored.index(stem) + 1 :]:
                ids = [k for k in start if start[k] == stem]
                part = dataclasses.replace(sequence, scored=later)
                scores += davis.score(part, predictions / sequence.name, ids, max(start))
        return scores

    def finish(self, predictions: Path, out: Path) -> str:
        """Scores the masks or, if there are only first masks, zips them."""
        if scores := [score for x in self._sequences for score in self._scores(x, predictions)]:
            return davis.write_tables(out, self._split, scores)
        names = (f"{x.name}/{image.stem}.png" for x in self._sequences for image in x.video.images)
        return benchmark.write_submission(out, predictions, names)
