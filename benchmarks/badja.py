"""PCK on BADJA's animal joints, for the DAVIS sequences that have them, beside two baselines.

The visible joints of the first labelled frame are given. In later labelled frames, a visible joint
is right within 0.2 x the root of the animal's area. Sequences count equally.
"""

import dataclasses
import json
from pathlib import Path

import numpy as np
from absl import app, flags

from dmp_jax import PRESETS, Tracker
from dmp_jax.evaluation import davis, jhmdb
from dmp_jax.media.video import Video

ROOT = flags.DEFINE_string("root", None, "DAVIS at 480p.", required=True)
SPLIT = flags.DEFINE_string("split", "val", "The sequences to look among.")
JOINTS = flags.DEFINE_string("joints", None, "BADJA's folder of JSON files.", required=True)
PRESET = flags.DEFINE_enum("preset", "accurate", list(PRESETS), "The tracker.")
SCALE = np.array([854 / 1920, 480 / 1080])


def score(sequence: davis.Sequence, labels: list[dict], tracker: Tracker) -> list[float]:
    """The PCK of the tracker, of joints left in place, and of Lucas-Kanade."""
    numbers = [int(Path(x["image_path"]).stem) for x in labels]
    visible = np.array([x["visibility"] for x in labels])
    joints = (np.array([x["joints"] for x in labels])[..., ::-1] * SCALE)[:, visible[0]]
    counted = visible[1:, visible[0]]
    reach = [[0.2 * np.sqrt(np.count_nonzero(sequence.truth(f"{t:05d}")))] for t in numbers[1:]]
    images = sequence.video.images[numbers[0] : numbers[-1] + 1]
    video = dataclasses.replace(sequence.video, images=images, count=len(images))

    def ours(video: Video, joints: np.ndarray) -> np.ndarray:
        frames = (frame.rgb for frame in video.frames())
        return np.stack([result.points for result in tracker.track(frames, points=joints[0])])

    scores = []
    for method in (ours, jhmdb.left_in_place, jhmdb.lucas_kanade):
        guesses = method(video, joints[[0] * len(video.images)])
        guesses = guesses[np.subtract(numbers[1:], numbers[0]), :, :2]
        scores.append(
            100 * (np.linalg.norm(guesses - joints[1:], axis=-1) <= reach)[counted].mean()
        )
    return scores


def main(_: list[str]) -> None:
    """Prints a row for each sequence, and their mean."""
    tracker, rows = Tracker(PRESET.value), {}
    for sequence in davis.open_split(Path(ROOT.value), SPLIT.value):
        if (path := Path(JOINTS.value, f"{sequence.name}.json")).exists():
            rows[sequence.name] = score(sequence, json.loads(path.read_bytes()), tracker)
    print("sequence: tracker, left in place, Lucas-Kanade")
    for name, row in (*rows.items(), ("mean", np.mean(list(rows.values()), 0))):
        print(f"{name}: {', '.join(f'{x:.1f}' for x in row)}")


if __name__ == "__main__":
    app.run(main)
