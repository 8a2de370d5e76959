"""J&F against the number of corrections, which a simulated user makes as in the studio.

Each object starts from its true first mask. In each round, the user paints the true mask into its
worst frame. With --clicks, they click in the middle of the largest error instead, and undo a click
that makes the frame worse. Frames that are ever corrected count in no round's score.
"""

import contextlib
import tempfile
from pathlib import Path

import cv2
import numpy as np
from absl import app, flags

from dmp_jax import Project, Tracker
from dmp_jax.evaluation import davis
from dmp_jax.evaluation.metrics import j_and_f
from dmp_jax.jobs.findings import Target
from dmp_jax.media.indexed import ids_in
from dmp_jax.prompts.clicks import Click

ROOT = flags.DEFINE_string("root", None, "The dataset.", required=True)
SPLIT = flags.DEFINE_string("split", "touching", "Its sequences.")
PRESET = flags.DEFINE_string("preset", "accurate", "The tracker.")
ROUNDS = flags.DEFINE_integer("rounds", 3, "Corrections for each object.", 0)
CLICKS = flags.DEFINE_integer("clicks", 0, "The most clicks in a correction; 0 paints it.", 0)


def next_click(found: np.ndarray, truth: np.ndarray) -> Click:
    """The pixel that is deepest inside an error."""
    errors = (np.pad(error, 1).view(np.uint8) for error in (found > truth, truth > found))
    depths = np.stack([cv2.distanceTransform(x, cv2.DIST_L2, 3)[1:-1, 1:-1] for x in errors])
    missing, y, x = np.unravel_index(depths.argmax(), depths.shape)
    return Click(int(x), int(y), bool(missing))


def correct(project: Project, tracker: Tracker, target: Target, t: int, truth: np.ndarray) -> None:
    """Paints an object, clicks on it, or marks it as absent."""
    if not (CLICKS.value and truth.any()):
        project.draw(target, t, truth)
        return
    rgb, clicks = next(project.video.frames(t)).rgb, []
    found = project.results.at(t)[target].found.pixels(project.size)
    while len(clicks) < CLICKS.value and (found != truth).any():
        tried = [*clicks, next_click(found, truth)]
        changed = tracker.segment(rgb, tried, mask=found)
        if sum(j_and_f(changed, truth)) <= sum(j_and_f(found, truth)):
            break
        found, clicks = changed, tried
    if clicks:
        project.draw(target, t, found, clicks)


def scores_of(sequence: davis.Sequence, project: Project, ids: list[int]) -> np.ndarray:
    """J&F by frame and object, or NaN."""
    scores = np.full((project.length, len(ids)), np.nan)
    for frame, result in project.results.tracks().tracked():
        if frame.name in sequence.scored:
            truth = sequence.truth(frame.name)
            scores[frame.number] = [np.mean(j_and_f(result.mask == k, truth == k)) for k in ids]
    return scores


def rounds(sequence: davis.Sequence, project: Project, tracker: Tracker) -> np.ndarray:
    """Mean J&F by round and object."""
    ids, scores = ids_in(first := sequence.first_mask()), []
    untouched = np.ones((project.length, len(ids)))  # NaN once corrected.
    for k in ids:
        project.draw(Target("object", k), 0, first == k)
    while True:
        list(project.track(tracker))
        scores.append(scores_of(sequence, project, ids))
        if len(scores) > ROUNDS.value:
            return np.nanmean(np.array(scores) * untouched, 1)
        for column, t in enumerate(np.nanargmin(scores[-1] * untouched, 0).tolist()):
            untouched[t, column] = np.nan
            truth = sequence.truth(project.video.name(t)) == ids[column]
            correct(project, tracker, Target("object", ids[column]), t, truth)


def main(_: list[str]) -> None:
    """Prints the scores of each sequence, and their mean over objects."""
    tracker, table = Tracker(PRESET.value, segmenter="sam"), []
    for sequence in davis.open_split(Path(ROOT.value), SPLIT.value):
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.closing(Project.create(folder, sequence.video, PRESET.value)) as project,
        ):
            table.append(100 * rounds(sequence, project, tracker))
        print(sequence.name, table[-1].mean(1).round(1), flush=True)
    for count, score in enumerate(np.hstack(table).mean(1)):
        print(f"{count} corrections: J&F {score:.1f}")


if __name__ == "__main__":
    app.run(main)
