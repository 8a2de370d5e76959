"""The decoder's made-up clips with their features, each made when it is first needed and then kept.

Encoding a clip takes longer than learning from it, so training passes over a fixed set many times.
"""

import functools
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tqdm
from jaxtyping import Float, UInt8

from dmp_jax.common import atomic
from dmp_jax.data import cutouts, scenes
from dmp_jax.media.frames import decode_image

Arrays = dict[str, np.ndarray]
Encode = Callable[[UInt8[np.ndarray, "S S 3"]], Sequence[Float[Any, "n n C"]]]

VERSION = 1  # Of what `scenes` draws. It names the folder, so that no older clip is read.
_MAX_CUTOUTS = 2000
_CROWDS = 8  # One clip in this many shows a crowd of look-alikes.


def kept(path: Path, make: Callable[[], Arrays]) -> Arrays:
    """The arrays in `path`, which `make` gives if there is no such file yet."""
    if not path.exists():
        arrays: Any = make()
        with atomic.replacing(path) as scratch:
            np.savez(scratch, **arrays)
    with np.load(path) as file:
        return dict(file)


class Corpus:
    """A random-access source of `count` clips. Clip i depends on the seed and on i alone.

    Args:
        examples: The clips of an unlabeled dataset.
        folder: Where the clips are kept. It must differ for other data, encoders, sides or seeds.
        count: How many clips there are.
        side: Their height and width.
        seed: Fixes what they show.
        encode: Gives a frame's cells and tokens.
        tokens: The DINOv2 that finds real objects to cut out.
    """

    def __init__(
        self,
        examples: Sequence[dict[str, Any]],
        folder: Path,
        count: int,
        side: int,
        seed: int,
        encode: Encode,
        tokens: cutouts.Tokens,
    ) -> None:
        self._examples, self._folder, self._count = examples, folder, count
        self._side, self._seed, self._encode, self._tokens = side, seed, encode, tokens
        self._lock = threading.Lock()

    def __len__(self) -> int:
        """How many clips there are."""
        return self._count

    def __getitem__(self, index: int) -> Arrays:
        """The fields of a `scenes.Clip`, with each frame's `cells` and `tokens`."""
        return kept(self._folder / f"{index}.npz", functools.partial(self._make, index))

    @functools.cached_property
    def _cutouts(self) -> list[scenes.Cutout]:
        def cut(index: int) -> Arrays:
            example = self._examples[index]
            ends = [decode_image(example["frames"][i], example["name"]) for i in (0, -1)]
            return {str(i): view for i, view in enumerate(cutouts.cut_out(ends, self._tokens))}

        chosen = range(0, len(self._examples), -(-len(self._examples) // _MAX_CUTOUTS))
        found = (
            kept(self._folder / f"cutouts/{index}.npz", functools.partial(cut, index))
            for index in tqdm.tqdm(chosen, "Cutting out objects", leave=False)
        )
        return [list(views.values()) for views in found if views]

    def _make(self, index: int) -> Arrays:
        with self._lock:
            objects = self._cutouts
        rng = np.random.default_rng((self._seed, index))
        clip = scenes.make_clip(rng, self._side, self._examples, objects, index % _CROWDS == 0)
        cells, tokens = (
            np.array(x, np.float16) for x in zip(*map(self._encode, clip.rgb), strict=True)
        )
        return clip._asdict() | {"cells": cells, "tokens": tokens}
