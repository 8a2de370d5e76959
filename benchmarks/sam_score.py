"""SAM 2.1 tiny's J&F on every other frame of a DAVIS split. Needs torch and transformers.

SAM 2 is trained on labelled video, so it shows how far a label-free tracker has yet to go.
"""

from pathlib import Path

import numpy as np
import torch
from absl import app, flags
from peer_trackers import sam2_masks

from dmp_jax.evaluation import davis
from dmp_jax.evaluation.metrics import j_and_f
from dmp_jax.media.indexed import read_ids, write_mask

ROOT = flags.DEFINE_string("root", None, "The dataset.", required=True)
SPLIT = flags.DEFINE_string("split", "check", "Its sequences.")
OUT = flags.DEFINE_string("out", None, "The folder for the masks. A rerun resumes.", required=True)


@torch.inference_mode()
def main(_: list[str]) -> None:
    """Writes `<out>/<sequence>/<frame>.png`, and prints the mean over objects."""
    scores = []
    for sequence in davis.open_split(Path(ROOT.value), SPLIT.value):
        frames, first = list(sequence.video.frames())[::2], sequence.first_mask()
        paths = {x.name: Path(OUT.value, sequence.name, f"{x.name}.png") for x in frames}
        if not all(path.exists() for path in paths.values()):
            Path(OUT.value, sequence.name).mkdir(parents=True, exist_ok=True)
            for path, mask in zip(
                paths.values(), sam2_masks([x.rgb for x in frames], first), strict=True
            ):
                write_mask(path, mask)
        pairs = [(read_ids(paths[x]), sequence.truth(x)) for x in paths if x in sequence.scored]
        for number in range(1, first.max() + 1):
            scores.append(np.mean([j_and_f(a == number, b == number) for a, b in pairs]))
    print(f"J&F {100 * np.mean(scores):.1f}")


if __name__ == "__main__":
    app.run(main)
