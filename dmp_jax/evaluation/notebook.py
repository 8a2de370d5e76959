"""Drawing and scoring for a notebook: arrays in, arrays and numbers out."""

from collections.abc import Iterable, Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
from jaxtyping import Integer, UInt8

from dmp_jax.common.errors import InputError, size_of
from dmp_jax.evaluation.metrics import j_and_f
from dmp_jax.media import overlay
from dmp_jax.media.frames import checked_frame
from dmp_jax.media.indexed import ids_in
from dmp_jax.prompts.masks import checked_mask
from dmp_jax.tracking.result import Result

Marks = Result | Integer[np.ndarray, "H W"]


def _mask(marks: Marks, size: tuple[int, ...] | None = None) -> UInt8[np.ndarray, "H W"]:
    mask = np.asarray(marks.mask if isinstance(marks, Result) else marks)
    if size and mask.ndim == 2 and mask.shape != size:
        raise InputError(f"a mask is {size_of(mask.shape)}, not {size_of(size)}")
    empty = mask.ndim == 2 and not mask.any()
    return np.zeros(mask.shape, np.uint8) if empty else checked_mask(mask, mask.shape)


def draw(
    frame: UInt8[np.ndarray, "H W 3"], result: Marks, names: Mapping[int, str] | None = None
) -> UInt8[np.ndarray, "H W 3"]:
    """A copy of the frame with a result or a mask on it, as in the overlay of `dmp track`."""
    mask = np.ascontiguousarray(_mask(result, (frame := checked_frame(frame)).shape[:2]))
    if not isinstance(result, Result):
        return overlay.draw(frame, mask, np.zeros((0, 2)), np.zeros(0, bool), names or {})
    return overlay.draw(frame, mask, result.points, result.visible, names or {}, result.point_ids)


def score(results: Iterable[Marks], truths: Iterable[Marks | None]) -> dict[str, float]:
    """Region similarity "J", boundary accuracy "F" and their mean "J&F", from 0 to 1.

    Each true object is scored in every frame after the one in which it first shows, and the
    objects' means are averaged. A frame whose truth is None is left out.
    """
    scores: dict[int, list[tuple[float, float]]] = {}
    end: Any = object()
    for result, truth in zip_longest(results, truths, fillvalue=end):
        if result is end or truth is end:
            raise InputError(
                f"there are {'fewer' if result is end else 'more'} results than truths"
            )
        if truth is None:
            continue
        true = _mask(truth)
        predicted = _mask(result, true.shape)
        for number, values in scores.items():
            values.append(j_and_f(predicted == number, true == number))
        scores |= {number: [] for number in ids_in(true) if number not in scores}
    if not (means := [np.mean(values, 0) for values in scores.values() if values]):
        raise InputError("there is nothing to score: no true mask follows an object's first")
    j, f = np.mean(means, 0).tolist()
    return {"J&F": (j + f) / 2, "J": j, "F": f}
