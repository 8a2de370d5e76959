"""Tracks a DAVIS split by the published recipe, on the default preset's features. Needs torch.

The first frame and the last 7, a radius of 12, the top 10 at temperature 0.05, and bilinear masks.
Score the result with `dmp evaluate davis --predictions`.
"""

import collections
import itertools
from pathlib import Path

import numpy as np
import torch
from absl import app, flags
from torch import Tensor, nn

from dmp_jax import Tracker
from dmp_jax.evaluation import davis
from dmp_jax.media.indexed import write_mask

ROOT = flags.DEFINE_string("root", None, "The dataset.", required=True)
SPLIT = flags.DEFINE_string("split", "val", "Its sequences.")
OUT = flags.DEFINE_string("out", None, "The folder for the masks.", required=True)
RADIUS, BLOCK = 12, 10


def copy_labels(query: Tensor, keys: Tensor, labels: Tensor) -> Tensor:
    """[h, w, C] against [S, h, w, C], a block of queries at a time; gives [h, w, L]."""
    height, width, _ = query.shape
    place = torch.tensor(np.indices((height, width)).transpose(1, 2, 0))
    out = torch.empty_like(labels[0])
    for y, x in itertools.product(range(0, height, BLOCK), range(0, width, BLOCK)):
        block = np.s_[y : y + BLOCK, x : x + BLOCK]
        halo = tuple(slice(max(0, n - RADIUS), n + BLOCK + RADIUS) for n in (y, x))
        far = (place[block][:, :, None, None] - place[halo]).abs().amax(-1) > RADIUS
        scores = torch.einsum("yxc,sijc->yxsij", query[block], keys[:, *halo])
        best, where = scores.masked_fill_(far[:, :, None], -torch.inf).flatten(2).topk(10)
        votes = labels[:, *halo].flatten(0, 2)[where]
        out[block] = ((best / 0.05).softmax(-1)[..., None] * votes).sum(2)
    return out


def main(_: list[str]) -> None:
    """Writes `<out>/<sequence>/<frame>.png`."""
    tracker = Tracker()
    for sequence in davis.open_split(Path(ROOT.value), SPLIT.value):
        (folder := Path(OUT.value, sequence.name)).mkdir(parents=True, exist_ok=True)
        mask, recent = sequence.first_mask(), collections.deque(maxlen=7)
        for frame in sequence.video.frames():
            features = torch.tensor(np.array(tracker.encode(frame.rgb)))
            if frame.number == 0:
                drawn = nn.functional.one_hot(torch.tensor(mask).long()).permute(2, 0, 1).float()
                labels = nn.functional.adaptive_avg_pool2d(drawn, features.shape[:2])
                first = features, labels.permute(1, 2, 0)
            else:
                labels = copy_labels(features, *map(torch.stack, zip(first, *recent, strict=True)))
                recent.append((features, labels))
                planes = labels.permute(2, 0, 1)[None]
                large = nn.functional.interpolate(planes, mask.shape, mode="bilinear")
                mask = large[0].argmax(0).byte().numpy()
            write_mask(folder / f"{frame.name}.png", mask)


if __name__ == "__main__":
    app.run(main)
