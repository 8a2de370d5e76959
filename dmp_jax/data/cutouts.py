"""Cuts real objects out of unlabeled frames, by DINOv2's own grouping.

The outline need not be right: once the cut-out is pasted into a made-up clip, its mask is exact.
"""

from collections.abc import Callable

import cv2
import numpy as np
from jaxtyping import Float, UInt8

Tokens = Callable[[UInt8[np.ndarray, "B H W 3"]], Float[np.ndarray, "B h w C"]]

_SIZE = (288, 224)  # The width and height at which frames are grouped.
_TEMPERATURE = 0.08
_STEPS = 10
_AREA = (0.02, 0.5)  # The share of its frame that an object may fill.


def _objectness(tokens: Float[np.ndarray, "B h w C"]) -> Float[np.ndarray, "B h w"]:
    """The chance that a random walk between similar tokens has not reached the frame's border.

    The walk goes through all the frames, so that it finds the same object in each. The middle of
    the bottom edge does not count as border, since it often cuts through the subject. The chance
    is scaled to 0 at the median token, and to 1 at the best ones.
    """
    inside = np.zeros(tokens.shape[:3], np.float32)
    inside[:, 1:-1, 1:-1] = inside[:, -1, 4:-4] = 1
    flat = tokens.reshape(inside.size, -1)
    moves = np.exp((flat @ flat.T - 1) / _TEMPERATURE)
    np.fill_diagonal(moves, 0)
    moves /= moves.sum(1, keepdims=True)
    chance = inside.ravel()
    for _ in range(_STEPS):
        chance = inside.ravel() * (moves @ chance)
    usual, best = np.quantile(chance, (0.5, 0.97))
    return ((chance - usual) / max(best - usual, 0.25 * best)).reshape(inside.shape)


def _cut(
    rgb: UInt8[np.ndarray, "H W 3"], objectness: Float[np.ndarray, "h w"]
) -> UInt8[np.ndarray, "y x 4"] | None:
    """The largest piece, with its outline snapped to colour edges by GrabCut."""
    levels = np.digitize(cv2.resize(objectness, _SIZE), (0.25, 0.6, 0.93))
    trimap = np.array([cv2.GC_BGD, cv2.GC_PR_BGD, cv2.GC_PR_FGD, cv2.GC_FGD], np.uint8)[levels]
    if not _AREA[0] < (levels > 1).mean() < _AREA[1]:
        return None
    cv2.setRNGSeed(0)
    back, front = np.zeros((2, 1, 65))  # Where GrabCut keeps its colour models.
    cv2.grabCut(cv2.resize(rgb, _SIZE), trimap, (0,) * 4, back, front, 1, cv2.GC_INIT_WITH_MASK)
    count, pieces, stats, _ = cv2.connectedComponentsWithStats(trimap & 1)
    if count < 2 or stats[1:, cv2.CC_STAT_AREA].max() < _AREA[0] * pieces.size:
        return None
    piece = (pieces == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()).astype(np.float32)
    alpha = (cv2.resize(cv2.blur(piece, (3, 3)), rgb.shape[1::-1]) > 0.6) * np.uint8(255)
    x, y, width, height = cv2.boundingRect(alpha)
    return np.dstack([rgb, alpha])[y : y + height, x : x + width] if width else None


def cut_out(
    frames: list[UInt8[np.ndarray, "H W 3"]], tokens: Tokens
) -> list[UInt8[np.ndarray, "y x 4"]]:
    """The main object of a few frames of one clip, as RGBA, in those where it has one."""
    small = np.stack([cv2.resize(x, _SIZE, interpolation=cv2.INTER_AREA) for x in frames])
    found = map(_cut, frames, _objectness(np.asarray(tokens(small))))
    return [rgba for rgba in found if rgba is not None]
