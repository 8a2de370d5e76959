"""A mask as one ring of pixels, for formats that know neither holes nor parts."""

from collections.abc import Iterator

import cv2
import numpy as np
from jaxtyping import Bool, Int, UInt8
from scipy.spatial import KDTree

Ring = Int[np.ndarray, "N 2"]  # The pixels (x, y) along an outline, which belong to the object.

_FAITHFUL = 0.97  # The IoU with the mask that filled rings must reach.
_SPECKS = 0.015  # The share of the area that may be left out, in parts too small for a bridge.


def _spliced(ring: Ring, i: int, other: Ring, j: int) -> Ring:
    """`ring`, with a detour from its pixel `i` to pixel `j` of `other`, round that, and back."""
    return np.concatenate([ring[: i + 1], other[j:], other[: j + 1], ring[i:]])


def _parts(inside: UInt8[np.ndarray, "h w"]) -> list[Ring]:
    """A ring for each connected part. A hole hangs on a cut that runs straight up from its top."""
    contours, tree = cv2.findContours(inside, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    outlines, parents = [x.reshape(-1, 2) for x in contours], tree.reshape(-1, 4)[:, 3]
    parts = {k: outlines[k] for k in np.flatnonzero(parents < 0)}
    for k in sorted(np.flatnonzero(parents >= 0), key=lambda k: outlines[k][:, 1].min()):
        ring, top = parts[parents[k]], int(outlines[k][:, 1].argmin())
        x, y = outlines[k][top]
        end = np.flatnonzero(inside[:y, x] == 0).max(initial=-1) + 1
        parts[parents[k]] = _spliced(
            ring, int(abs(ring - (x, end)).sum(1).argmin()), outlines[k], top
        )
    return list(parts.values())


def _bridged(parts: list[Ring]) -> Ring:
    ring = parts[0]
    for part in parts[1:]:
        step = 1 + len(part) // 64  # A bridge that is nearly the shortest will do.
        distances, nearest = KDTree(ring, balanced_tree=False).query(part[::step])
        ring = _spliced(ring, nearest[distances.argmin()], part, step * int(distances.argmin()))
    return ring


def _corners(ring: Ring) -> Ring:
    """The same outline without the pixels along straight stretches; three at the least."""
    turns = (ring - np.roll(ring, 1, 0) != np.roll(ring, -1, 0) - ring).any(1)
    return ring[turns] if turns.sum() >= 3 else np.concatenate([ring, ring[-1:], ring[-1:]])


def _candidates(parts: list[Ring]) -> Iterator[Ring]:
    """Single rings, simplest first."""
    sizes = np.array([cv2.contourArea(part) + len(part) / 2 + 1 for part in parts])
    order = np.argsort(-sizes)
    kept = order[np.cumsum(sizes[order]) - sizes[order] < (1 - _SPECKS) * sizes.sum()]
    ring = _bridged([parts[k] for k in kept])
    yield _corners(cv2.approxPolyDP(ring, 0.8, closed=True).reshape(-1, 2))
    yield _corners(ring)


def rings(inside: Bool[np.ndarray, "H W"]) -> list[Ring]:
    """One ring that fills to the object. If bridges would distort it, one for each of its parts."""
    x, y, width, height = cv2.boundingRect(inside.view(np.uint8))
    crop = np.ascontiguousarray(inside[y : y + height, x : x + width]).view(np.uint8)
    parts = _parts(crop)
    for ring in _candidates(parts):
        cv2.fillPoly(filled := np.zeros_like(crop), [ring], (1,))
        if np.count_nonzero(filled & crop) >= _FAITHFUL * np.count_nonzero(filled | crop):
            return [np.add(ring, (x, y))]
    return [np.add(_corners(part), (x, y)) for part in parts]
