"""Whole videos, by number."""

from functools import partial
from typing import NamedTuple

import jax
from jaxtyping import Array, Int, UInt8

from pathtracker_jax.condition import SPEEDS, SPLITS, Condition
from pathtracker_jax.stimuli import paths
from pathtracker_jax.stimuli.render import render, to_pixels


class Videos(NamedTuple):
    """A batch. Dot 0 is the target and dot 1 the decoy; label 1 means that the target finishes."""

    videos: UInt8[Array, "N T 32 32 3"]
    labels: Int[Array, " N"]
    trajectories: Int[Array, "N dots T 2"]


@partial(jax.jit, static_argnames=("condition", "split"))
def generate(
    condition: Condition, seed: int, numbers: Int[Array, " N"], split: str = "train"
) -> Videos:
    """The videos of the given numbers. Each depends only on the seed, the split and its number.

    Even numbers are positive, so any range of them is balanced. The encoding changes only colours.
    """
    path = paths.authors if condition.motion == "authors" else paths.prose
    path = partial(path, frames=condition.frames, speed=SPEEDS[condition.speed])
    root = jax.random.fold_in(jax.random.key(seed), SPLITS.index(split))

    def video(number: Int[Array, ""]) -> Videos:
        keys = jax.random.split(jax.random.fold_in(root, number), condition.distractors + 1)
        pixels, label = to_pixels(jax.vmap(path)(keys)), 1 - number % 2
        return Videos(render(pixels, label, condition.encoding), label, pixels)

    return jax.vmap(video)(numbers)
