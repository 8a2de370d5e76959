"""A frame at several sizes, packed into one array that points are sampled from."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Int, UInt8, UInt32

RATIO = 2.5  # Between the pixels of one level and those of the next.
_BLUR = 1.1
_LEAST_BITS = 19  # Enough for a frame of 854x480.


class Pyramid(NamedTuple):
    """The levels' rows, one after another, with red in each pixel's lowest byte."""

    pixels: UInt32[np.ndarray, " N"]
    sizes: Int[np.ndarray, "levels 2"]  # Width, height.


def build(rgb: UInt8[np.ndarray, "H W 3"], levels: int) -> Pyramid:
    """The frame itself, and then ever smaller copies that span the same view."""
    images = [cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA)]
    for level in range(1, levels):
        size = [max(1, round(n / RATIO**level)) for n in rgb.shape[1::-1]]
        images.append(cv2.resize(cv2.GaussianBlur(images[-1], (5, 5), _BLUR), size))
    pixels = np.concatenate([image.ravel() for image in images]).view("<u4")
    return Pyramid(pixels, np.array([image.shape[1::-1] for image in images], np.int32))


def padded(pyramid: Pyramid) -> Pyramid:
    """The same, with a length that is a power of two, so that many sizes share one compilation."""
    count = len(pyramid.pixels)
    spare = 2 ** max(count.bit_length(), _LEAST_BITS) - count
    return pyramid._replace(pixels=np.pad(pyramid.pixels, (0, spare)))
