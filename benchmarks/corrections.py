"""J&F against the number of corrections, which a simulated user makes as in the studio.

Each object starts from its true first mask. A correction is up to three clicks, each in the middle
of the largest error, in the object's worst frame that has not been tried. The user undoes a click
that makes the frame worse, and leaves it at that.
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
CLICKS = 3


def next_click(found: np.ndarray, truth: np.ndarray) -> Click:
    """The pixel that is deepest inside an error."""
    errors = (np.pad(error, 1).view(np.uint8) for error in (found > truth, truth > found))
    depths = np.stack([cv2.distanceTransform(x, cv2.DIST_L2, 3)[1:-1, 1:-1] for x in errors])
    missing, y, x = np.unravel_index(depths.argmax(), depths.shape)
    return Click(int(x), int(y), bool(missing))


def correct(project: Project, tracker: Tracker, target: Target, t: int, truth: np.ndarray) -> None:
    """Clicks on an object, or marks it as absent."""
    rgb, clicks = next(project.video.frames(t)).rgb, []
    found = project.results.at(t)[target].found.pixels(project.size) & truth.any()
    while len(clicks) < CLICKS and (found != truth).any():
        tried = [*clicks, next_click(found, truth)]
        changed = tracker.segment(rgb, tried, mask=found)
        if sum(j_and_f(changed, truth)) <= sum(j_and_f(found, truth)):
            break
        found, clicks = changed, tried
    if clicks or not truth.any():
        project.draw(target, t, found, clicks)


def rounds(sequence: davis.Sequence, project: Project, tracker: Tracker) -> list[np.ndarray]:
    """Each object's mean J&F after each round."""
    ids, means = ids_in(first := sequence.first_mask()), []
    tried = {k: [0] for k in ids}
    for k in ids:
        project.draw(Target("object", k), 0, first == k)
    while True:
        list(project.track(tracker))
        scores = np.full((project.length, len(ids)), np.nan)
        for frame, result in project.results.tracks().tracked():
            if frame.name in sequence.scored:
                truth = sequence.truth(frame.name)
                scores[frame.number] = [np.mean(j_and_f(result.mask == k, truth == k)) for k in ids]
        means.append(np.nanmean(scores, 0))
        if len(means) > ROUNDS.value:
            return means
        for k, column in zip(ids, scores.T, strict=True):
            column[tried[k]] = np.nan
            tried[k].append(t := int(np.nanargmin(column)))
            truth = sequence.truth(project.video.name(t)) == k
            correct(project, tracker, Target("object", k), t, truth)


def main(_: list[str]) -> None:
    """Prints the scores of each sequence, and their mean over objects."""
    tracker, table = Tracker(PRESET.value, segmenter="sam"), []
    for sequence in davis.open_split(Path(ROOT.value), SPLIT.value):
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.closing(Project.create(folder, sequence.video, PRESET.value)) as project,
        ):
            table.append(100 * np.array(rounds(sequence, project, tracker)))
        print(sequence.name, table[-1].mean(1).round(1), flush=True)
    for count, score in enumerate(np.hstack(table).mean(1)):
        print(f"{count} corrections: J&F {score:.1f}")


if __name__ == "__main__":
    app.run(main)
