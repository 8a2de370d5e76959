"""Two checks beside `dmp evaluate`: J&F when frames are skipped, and the confidence's AUC."""

from pathlib import Path

import numpy as np
from absl import app, flags
from sklearn.metrics import roc_auc_score

from dmp_jax import Tracker
from dmp_jax.evaluation import davis
from dmp_jax.evaluation.metrics import j_and_f

ROOT = flags.DEFINE_string("root", None, "The dataset.", required=True)
SPLITS = flags.DEFINE_list("splits", ["tune"], "Its sequences.")
PRESET = flags.DEFINE_string("preset", "accurate", "The tracker.")
EVERY = flags.DEFINE_integer("every", 1, "Track one frame in this many.", 1)
SCORED = flags.DEFINE_integer("scored", 1, "Of the tracked frames, score multiples of this.", 1)


def main(_: list[str]) -> None:
    """Prints the mean over objects, and how well confidence picks the frames with J < 0.5."""
    tracker, objects = Tracker(PRESET.value), []
    for sequence in (x for name in SPLITS.value for x in davis.open_split(Path(ROOT.value), name)):
        tracker.reset()
        rows = []
        for frame in list(sequence.video.frames())[:: EVERY.value]:
            result = tracker.step(frame.rgb, None if frame.number else sequence.first_mask())
            if frame.name in sequence.scored and frame.number % SCORED.value == 0:
                truth, found = sequence.truth(frame.name), result.confidence.items()
                rows.append([(*j_and_f(result.mask == k, truth == k), sure) for k, sure in found])
        objects += list(np.swapaxes(rows, 0, 1))
    print(f"J&F {100 * np.mean([x[:, :2].mean() for x in objects]):.1f}")
    j, _, confidence = np.concatenate(objects).T
    if (j < 0.5).any():
        print(f"AUC {roc_auc_score(j >= 0.5, confidence):.3f}")


if __name__ == "__main__":
    app.run(main)
