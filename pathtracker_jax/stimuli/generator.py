"""Whole videos, by number."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Int, UInt8

from pathtracker_jax.condition import SIZE, SPEEDS, SPLITS, Condition
from pathtracker_jax.stimuli import crossed, paths
from pathtracker_jax.stimuli.render import render, to_pixels

_CHUNK_BYTES = 2**24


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
    alike = condition.variant == "shortcut_free"
    root = jax.random.fold_in(jax.random.key(seed), SPLITS.index(split))

    def video(number: Int[Array, ""]) -> Videos:
        key = jax.random.fold_in(root, number)
        dots = jax.vmap(path)(jax.random.split(key, condition.distractors + 1))
        if alike:
            dots = dots.at[:2].set(crossed.pair(path, jax.random.fold_in(key, 2**31)))
        pixels, label = to_pixels(dots, alike), 1 - number % 2
        return Videos(render(pixels, label, condition.encoding, alike), label, pixels)

    return jax.vmap(video)(numbers)


def stream(condition: Condition, seed: int, split: str, count: int) -> Iterator[Videos]:
    """Videos 0 to `count` - 1 as NumPy arrays, a few at a time, so that memory does not grow."""
    chunk = 2 ** (_CHUNK_BYTES // (condition.frames * SIZE * SIZE * 3)).bit_length() // 2
    for start in range(0, count, chunk):
        batch = jax.device_get(generate(condition, seed, start + np.arange(chunk), split))
        yield Videos(*(x[: count - start] for x in batch))
