"""The semi-supervised DAVIS protocol, for 2016 and 2017."""

import dataclasses
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8

from dmp_jax.common.errors import InputError, size_of
from dmp_jax.common.tables import as_text, write_table
from dmp_jax.data import layouts
from dmp_jax.evaluation import benchmark
from dmp_jax.evaluation.metrics import Summary, j_and_f, summarise
from dmp_jax.media.indexed import VOID, ids_in, read_ids
from dmp_jax.media.video import Video, open_video
from dmp_jax.prompts.boxes import box_around, filled, stacked
from dmp_jax.prompts.timeline import Prompts


class ObjectScore(NamedTuple):
    """J and F of one object, which is named `<sequence>_<id>`."""

    name: str
    j: Summary
    f: Summary


@dataclasses.dataclass(frozen=True)
class Sequence:
    """A sequence that can be scored.

    Attributes:
        name: Its folder's name.
        video: Its frames.
        annotations: Its folder of true masks.
        scored: The frames that count: all that have a true mask, but the first and the last.
        binary: Whether every non-zero value stands for the one object, as in 2016.
    """

    name: str
    video: Video
    annotations: Path
    scored: tuple[str, ...]
    binary: bool

    def truth(self, frame: str) -> UInt8[np.ndarray, "H W"]:
        """A true mask, with void as background."""
        ids = read_ids(self.annotations / f"{frame}.png")
        return (ids > 0).view(np.uint8) if self.binary else ids * (ids != VOID)

    def first_mask(self) -> UInt8[np.ndarray, "H W"]:
        """The mask that a tracker is given."""
        return self.truth(self.video.images[0].stem)

    def prompts(self, kind: str = "mask") -> Prompts:
        """The same, or each object's "box", or that box as a filled "rectangle"."""
        mask = self.first_mask()
        if kind == "mask":
            return Prompts({0: mask})
        boxes = {i: box_around(mask == i) for i in ids_in(mask)}
        if kind == "box":
            return Prompts(boxes={0: boxes})
        return Prompts({0: stacked({i: filled(box, mask.shape) for i, box in boxes.items()})})


def open_sequence(name: str, frames: Path, annotations: Path, year: int = 2017) -> Sequence:
    """Checks that the frames and the first mask are there."""
    video = open_video(frames)
    first = read_ids(annotations / f"{video.images[0].stem}.png")
    if not first.any():
        raise InputError(f"the first mask of {name} marks no object")
    inner = (image.stem for image in video.images[1:-1])
    scored = tuple(stem for stem in inner if (annotations / f"{stem}.png").exists())
    binary = year == 2016 or bool(np.isin(first, (0, VOID)).all())
    return Sequence(name, video, annotations, scored, binary)


def open_split(root: Path, split: str, year: int | None = None) -> list[Sequence]:
    """The sequences of a split."""
    year = layouts.davis_year(root, year)
    return [open_sequence(*sequence, year) for sequence in layouts.davis(root, split, year)]


def score(
    sequence: Sequence, predictions: Path, ids: list[int] | None = None, last: int = 0
) -> list[ObjectScore]:
    """Scores the folder of one sequence's masks, for `ids` among the objects 1 to `last`.

    By default, those are all ids up to the first mask's largest.
    """
    if not sequence.scored:
        raise InputError(f"{sequence.annotations} has no masks between the first and last frames")
    last = last or int(sequence.first_mask().max())
    ids = ids or list(range(1, last + 1))
    scores = np.empty((len(ids), 2, len(sequence.scored)))
    for t, frame in enumerate(sequence.scored):
        path = predictions / f"{frame}.png"
        predicted, truth = read_ids(path), sequence.truth(frame)
        if predicted.shape != truth.shape:
            raise InputError(f"{path} is {size_of(predicted.shape)}, not {size_of(truth.shape)}")
        if sequence.binary or (last == 1 and predicted.max() == VOID):
            predicted = (predicted > 0).view(np.uint8)
        if predicted.max() > last:
            raise InputError(f"{path} holds id {predicted.max()}, but the last object is {last}")
        scores[:, :, t] = [j_and_f(predicted == i, truth == i) for i in ids]
    return [
        ObjectScore(f"{sequence.name}_{i}", summarise(j), summarise(f))
        for i, (j, f) in zip(ids, scores, strict=True)
    ]


def overall(scores: list[ObjectScore]) -> dict[str, float]:
    """The toolkit's seven figures, each a mean over objects."""
    j, f = np.mean([(score.j, score.f) for score in scores], axis=0).tolist()
    names = [f"{metric}-{kind}" for metric in "JF" for kind in ("Mean", "Recall", "Decay")]
    return {"J&F-Mean": (j[0] + f[0]) / 2, **dict(zip(names, j + f, strict=True))}


def table_names(split: str) -> tuple[str, str]:
    """The names of the toolkit's two files."""
    return f"global_results-{split}.csv", f"per-sequence_results-{split}.csv"


def write_tables(folder: Path, split: str, scores: list[ObjectScore]) -> str:
    """Writes the toolkit's two files, and returns the first as one line."""
    totals = overall(scores)
    rows = [(as_text(s.name), f"{s.j.mean:.3f}", f"{s.f.mean:.3f}") for s in scores]
    tables: tuple[list[tuple[str, ...]], ...] = (
        [tuple(totals), tuple(f"{value:.3f}" for value in totals.values())],
        [("Sequence", "J-Mean", "F-Mean"), *rows],
    )
    for name, table in zip(table_names(split), tables, strict=True):
        write_table(folder / name, table)
    return "  ".join(f"{name} {value:.3f}" for name, value in totals.items())


class Davis:
    """A split of either edition."""

    folder = "masks"

    def __init__(
        self, root: Path, split: str, year: int | None = None, prompt: str = "mask"
    ) -> None:
        self._prompt = prompt
        self.name = f"davis-{layouts.davis_year(root, year)}"
        self._split, self._sequences = split, open_split(root, split, year)

    def jobs(self) -> list[benchmark.Job]:
        """The sequences."""
        return [
            benchmark.Job(x.name, x.video, partial(x.prompts, self._prompt), benchmark.save_masks)
            for x in self._sequences
        ]

    def finish(self, predictions: Path, out: Path) -> str:
        """Scores the masks or, for a split with first masks only such as test-dev, zips them."""
        if any(sequence.scored for sequence in self._sequences):
            scores = [one for x in self._sequences for one in score(x, predictions / x.name)]
            return write_tables(out, self._split, scores)
        names = (f"{x.name}/{image.stem}.png" for x in self._sequences for image in x.video.images)
        return benchmark.write_submission(out, predictions, names)
