"""The refiner's made-up clips, and the samples that it learns from.

A sample starts in mid-track, with the drift that a tracker would have gathered by then, so that the
refiner learns to undo it.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dmp_jax.core.points.patches import LEVELS
from dmp_jax.data import puppets
from dmp_jax.data.corpus import Arrays, kept
from dmp_jax.data.sprites import Rng
from dmp_jax.media import pyramid

VERSION = 1  # Of what `puppets` draws. It names the folder, so that no older clip is read.
POINTS = 8  # In a sample.
REMEMBERED = 3  # The frames of a sample that fill memory. The others are tracked.

_SIDE, _TRACKS, _RUN, _TRACKED = 320, 160, 6, 4


class Corpus:
    """A random-access source of `count` clips, kept in `folder` once they are made."""

    def __init__(
        self, examples: Sequence[dict[str, Any]], folder: Path, count: int, seed: int
    ) -> None:
        self._examples, self._count, self._seed = examples, count, seed
        self._folder = folder / f"v{VERSION}-{seed}"

    def __len__(self) -> int:
        """How many clips there are."""
        return self._count

    def __getitem__(self, index: int) -> Arrays:
        """The tracks of a `puppets.Clip`, and its frames as pyramids."""
        return kept(self._folder / f"{index}.npz", functools.partial(self._make, index))

    def _make(self, index: int) -> Arrays:
        rng = np.random.default_rng((self._seed, index))
        frames = [-rng.uniform(10, 50), -rng.uniform(2, 5), *range(_RUN)]
        clip = puppets.make_clip(rng, _SIDE, self._examples, frames, _TRACKS)._asdict()
        pixels, sizes = zip(*(pyramid.build(x, LEVELS) for x in clip.pop("rgb")), strict=True)
        return clip | {"pixels": np.stack(pixels), "sizes": sizes[0]}


def sample(clip: Arrays, rng: Rng) -> dict[str, Any]:
    """The frame where points were given, a recent one, the previous one, and those to track.

    Returns:
        pixels, sizes: The frames' pyramids.
        poses, visible: The truth in each frame.
        held: The poses that the tracker had in the remembered frames.
        velocity, seen, surprise: Its velocity, chance of being visible and surprise by then.
        fresh: 1 if the points were given in the previous frame.
    """
    way = rng.choice([1, -1], p=[0.7, 0.3])
    run = list(range(2, 2 + _RUN))[::way]
    early = rng.random() < 0.5
    before, run = (1, run[: 1 + _TRACKED]) if early else (run[0], run[1 : 2 + _TRACKED])
    fresh = rng.random() < 0.2
    frames = [run[0]] * 2 + run if fresh else [rng.choice([0, 1], p=[0.75, 0.25]), before, *run]
    visible = clip["visible"][frames]
    odds = visible[0] * (0.15 + visible[1]) + 1e-6
    points = rng.choice(len(odds), POINTS, replace=False, p=odds / odds.sum())
    poses, visible = clip["poses"][frames][:, points], visible[:, points]

    # Each point starts at an angle of its own, and at a scale of about 1.
    poses[..., 2:] -= poses[0, :, 2:]
    poses[..., 2:] += rng.uniform((-np.pi, -0.1), (np.pi, 0.1), (POINTS, 2))
    lost = ~visible[2, :, None]

    def slip(low: float, high: float) -> np.ndarray:
        size = np.exp(rng.uniform(np.log(low), np.log(high), (POINTS, 1))) * (not fresh)
        return np.clip(size * rng.normal(size=(POINTS, 4)) * (1, 1, 0.06, 0.03), -60, 60)

    drift = slip(0.1, 3) + slip(3, 14) * (rng.random((POINTS, 1)) < 0.1)
    held = poses[:REMEMBERED] + np.stack([0 * drift, drift, drift + slip(0.05, 0.8)])
    held[2] += lost * slip(0.5, 6)
    speeds = way * clip["velocity"][run][:, points]
    changes, wobble = np.diff(speeds, axis=0), slip(0.03, 1)
    velocity = (speeds[0] - rng.uniform(0, 0.6) * changes[0] + wobble) * (not fresh)
    surprise = ((changes**2).mean(0) + wobble**2)[:, :2].sum(1) * rng.lognormal(0.3, 0.7, POINTS)
    seen = 1 / (1 + np.exp(np.where(lost[:, 0], 1.5, -3) + 2 * rng.normal(size=POINTS)))
    floats = {"poses": poses, "held": held, "velocity": velocity}
    return {
        "pixels": clip["pixels"][frames],
        "sizes": clip["sizes"],
        "visible": visible,
        "seen": np.maximum(seen, fresh).astype(np.float32),
        "surprise": surprise.astype(np.float32),
        "fresh": np.full(POINTS, fresh, np.float32),
    } | {name: x.swapaxes(-1, -2).astype(np.float32) for name, x in floats.items()}
