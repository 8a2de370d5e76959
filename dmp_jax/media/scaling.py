"""Moves frames and masks between the input's size and the size at which they are tracked."""

import math

import cv2
import numpy as np
from jaxtyping import UInt8

Size = tuple[int, int]  # Height, width.

_MAX_ZOOM = 2.0


def working_size(size: Size, short_side: int) -> Size:
    """The size of the same shape whose area is that of a 16:9 frame `short_side` high.

    A small frame is at most doubled, and one that is within a tenth of that size is left alone.
    """
    scale = min(_MAX_ZOOM, short_side * math.sqrt(16 / 9 / (size[0] * size[1])))
    if abs(scale - 1) <= 0.1:
        return size
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def resize_frame(rgb: UInt8[np.ndarray, "H W 3"], size: Size) -> UInt8[np.ndarray, "h w 3"]:
    """Resizes without aliasing."""
    if rgb.shape[:2] == size:
        return rgb
    method = cv2.INTER_AREA if size[0] < len(rgb) else cv2.INTER_CUBIC
    return cv2.resize(rgb, size[::-1], interpolation=method)


def resize_mask(mask: UInt8[np.ndarray, "H W"], size: Size) -> UInt8[np.ndarray, "h w"]:
    """Gives each pixel the label with the largest bilinear share of it, so outlines stay smooth."""
    if mask.shape == size:
        return mask
    scale = np.array(size[::-1]) / mask.shape[::-1]
    resized = np.zeros(size, np.uint8)
    best = cv2.resize((mask == 0) * np.uint8(255), size[::-1])
    for label in np.flatnonzero(np.bincount(mask.ravel())[1:]) + 1:
        inside = (mask == label) * np.uint8(255)
        corner, extent = np.reshape(cv2.boundingRect(inside), (2, 2))
        low = np.maximum(np.floor((corner - 1) * scale), 0).astype(int)
        high = np.minimum(np.ceil((corner + extent + 1) * scale), size[::-1]).astype(int)
        share = cv2.warpAffine(
            inside,
            np.column_stack([np.diag(1 / scale), (low + 0.5) / scale - 0.5]),
            tuple((high - low).tolist()),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        box = np.s_[low[1] : high[1], low[0] : high[0]]
        np.copyto(resized[box], label, "unsafe", where=share > best[box])
        np.maximum(best[box], share, out=best[box])
    return resized
