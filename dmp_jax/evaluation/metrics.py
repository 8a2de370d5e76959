"""Region similarity J and boundary accuracy F, as the DAVIS toolkit defines them."""

import functools
import math
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8


class Summary(NamedTuple):
    """One object's scores over a sequence."""

    mean: float
    recall: float
    decay: float


def j_and_f(
    predicted: Bool[np.ndarray, "H W"], truth: Bool[np.ndarray, "H W"]
) -> tuple[float, float]:
    """J and F of one object in one frame."""
    union = (predicted | truth).view(np.uint8)
    x, y, width, height = cv2.boundingRect(union)
    if not width:
        return 1.0, 1.0
    radius = math.ceil(0.008 * math.hypot(*truth.shape))
    # Every boundary pixel lies within one pixel of the union's box.
    box = np.s_[max(y - 1, 0) : y + height + 1, max(x - 1, 0) : x + width + 1]
    predicted, truth = predicted[box], truth[box]
    j = np.count_nonzero(predicted & truth) / np.count_nonzero(union[box])
    return float(j), _boundary_f(_boundary(predicted), _boundary(truth), radius)


def _boundary(mask: Bool[np.ndarray, "H W"]) -> UInt8[np.ndarray, "H W"]:
    """Pixels that differ from their right, lower or lower-right neighbour, where there is one."""
    edge = np.zeros_like(mask)
    edge[:, :-1] = mask[:, :-1] ^ mask[:, 1:]
    edge[:-1] |= mask[:-1] ^ mask[1:]
    edge[:-1, :-1] |= mask[:-1, :-1] ^ mask[1:, 1:]
    return edge.view(np.uint8)


@functools.cache
def _disc(radius: int) -> UInt8[np.ndarray, "D D"]:
    y, x = np.indices((2 * radius + 1,) * 2) - radius
    return (x * x + y * y <= radius * radius).view(np.uint8)


def _boundary_f(a: UInt8[np.ndarray, "H W"], b: UInt8[np.ndarray, "H W"], radius: int) -> float:
    if not (a.any() and b.any()):
        return float(a.any() == b.any())
    precision = np.count_nonzero(a & cv2.dilate(b, _disc(radius))) / np.count_nonzero(a)
    recall = np.count_nonzero(b & cv2.dilate(a, _disc(radius))) / np.count_nonzero(b)
    return float(2 * precision * recall / (precision + recall)) if precision + recall else 0.0


def summarise(scores: Float[np.ndarray, " T"]) -> Summary:
    """The mean, the share above 0.5, and the first quarter's mean minus the last's."""
    edges = np.floor(np.linspace(1, len(scores), 5) + 0.5).astype(int) - 1
    decay = scores[: edges[1] + 1].mean() - scores[edges[3] :].mean()
    return Summary(float(scores.mean()), float((scores > 0.5).mean()), float(decay))
