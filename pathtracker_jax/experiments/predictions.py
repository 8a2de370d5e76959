"""Scores the answers of someone else's model, or of people, beside our observers'."""

import collections
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from dmp_jax.common.errors import InputError, InputWarning
from dmp_jax.common.tables import from_text, read_table
from pathtracker_jax.condition import Condition
from pathtracker_jax.data import files
from pathtracker_jax.experiments import published
from pathtracker_jax.experiments.baselines import Observer
from pathtracker_jax.experiments.results import Score

_COLUMNS = {
    "video": ("video", "stimulus"),
    "answer": ("prediction", "answer", "response", "probability"),
    "subject": ("subject", "participant", "observer", "model"),
}
_WORDS = {
    **dict.fromkeys(("yes", "y", "true", "positive"), 1.0),
    **dict.fromkeys(("no", "n", "false", "negative"), 0.0),
}
_NO_ANSWER = ("", "na", "nan", "none", "null")


class Prediction(NamedTuple):
    """One subject's answer for one video."""

    subject: str
    video: str
    positive: bool


def read(path: Path) -> list[Prediction]:
    """The rows of a CSV file that have an answer."""
    (_, header), *rows = read_table(path)
    header = [name.lower() for name in header]
    columns = {
        role: next((header.index(name) for name in names if name in header), None)
        for role, names in _COLUMNS.items()
    }
    video, answer, subject = columns.values()
    if video is None or answer is None:
        raise InputError(f"{path} needs the columns video and prediction, or video and probability")
    found = []
    for line, row in rows:
        if (word := row[answer].lower()) in _NO_ANSWER:
            continue
        try:
            value = _WORDS[word] if word in _WORDS else float(word.replace(",", "."))
        except ValueError:
            value = np.nan
        if not 0 <= value <= 1:
            raise InputError(f"line {line} of {path} has {row[answer]}, not yes, no or 0 to 1")
        who = path.stem if subject is None else row[subject]
        found.append(Prediction(who, from_text(row[video]), value > 0.5))
    if not found:
        raise InputError(f"{path} holds no answers")
    if blank := len(rows) - len(found):
        message = f"{path}: {blank} of {len(rows)} rows have no answer, and are not scored"
        warnings.warn(message, InputWarning, stacklevel=2)
    return found


def _spellings(name: str) -> list[str]:
    """A video's name as it is, and without each of its folders in turn; with and without suffix."""
    parts = PurePosixPath(name.replace("\\", "/")).parts
    tails = ["/".join(parts[k:]) for k in range(len(parts))]
    return [x for tail in tails for x in (tail, f"{tail}.mp4", f"{tail}.npy")]


def compare(
    predictions: list[Prediction],
    examples: Iterable[files.Example],
    observers: Callable[[], dict[str, Observer]],
    source: object,
) -> Iterator[tuple[str, Score]]:
    """Each subject's score, and then each observer's on the videos that any subject answered."""
    wanted = {spelling for x in predictions for spelling in _spellings(x.video)}
    labels: dict[str, int] = {}
    correct: collections.Counter[str] = collections.Counter()
    ours: dict[str, Observer] = {}
    for batch in files.in_batches(x for x in examples if x.name in wanted):
        truth = [files.label_of(x, source) for x in batch]
        labels |= zip((x.name for x in batch), truth, strict=True)
        for name, observer in (ours := ours or observers()).items():
            correct[name] += int((observer(np.stack([x.video for x in batch])) == truth).sum())
    marks = collections.defaultdict(list)
    for subject, video, positive in predictions:
        if (known := next((x for x in _spellings(video) if x in labels), None)) is None:
            raise InputError(f"there is an answer for {video!r}, but {source} has no such video")
        marks[subject].append(positive == labels[known])
    yield from ((subject, Score(sum(x), len(x))) for subject, x in marks.items())
    if len(marks) > 1:
        yield "all of those", Score(sum(map(sum, marks.values())), len(predictions))
    yield from ((name, Score(correct[name], len(labels))) for name in ours)


def table(scores: Iterable[tuple[str, Score]], condition: Condition | None) -> str:
    """The scores, above any that were published for the condition."""
    rows = [("Observer", "Answers", "Accuracy (95% interval)")]
    rows += [(name, str(score.total), str(score)) for name, score in scores]
    if condition and condition == Condition(*(key := (condition.frames, condition.distractors))):
        others = {"people, published": published.PEOPLE, "InT, published": published.INT}
        rows += [(name, "", str(cells[key])) for name, cells in others.items() if key in cells]
    width = max(len(name) for name, *_ in rows)
    return "\n".join(f"{name:<{width}}  {count:>7}  {score}" for name, count, score in rows)
