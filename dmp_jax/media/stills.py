"""Frames that are still images: a folder's files or a TIFF's pages, of any depth."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Num, UInt8

from dmp_jax.common.errors import InputError

Pixels = Num[np.ndarray, "H W *BGR"]

_AS_STORED = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
_BYTES_AT_ONCE = 2**26


def count_pages(path: Path) -> int:
    """How many pages a TIFF has; 0 for any other file."""
    return cv2.imcount(str(path), _AS_STORED) if path.suffix.lower() in (".tif", ".tiff") else 0


def read_image(path: Path) -> Pixels:
    """An upright image, with the values that it stores."""
    data = np.fromfile(path, np.uint8)
    if (image := cv2.imdecode(data, _AS_STORED) if data.size else None) is None:
        raise InputError(f"{path} is not a readable image")
    return image


def read_pages(path: Path, numbers: range) -> Iterator[Pixels]:
    """A TIFF's pages. Each read walks past all earlier pages, so it takes many at once."""
    count = 1
    while numbers:
        _, pages = cv2.imreadmulti(
            str(path), numbers[0], min(count, len(numbers)), flags=_AS_STORED
        )
        if not pages:
            raise InputError(f"page {numbers[0]} of {path} is not a readable image")
        yield from pages
        numbers, count = (
            numbers[len(pages) :],
            min(2 * count, 1 + _BYTES_AT_ONCE // pages[0].nbytes),
        )


def range_in_use(images: Iterable[Pixels]) -> tuple[float, float]:
    """The extremes of the images that are deeper than 8 bits, without a camera's hot pixels."""
    limits = []
    for image in (x.astype(np.float32) for x in images if x.dtype != np.uint8):
        if (known := np.isfinite(image)).any():
            smooth = cv2.medianBlur(np.where(known, image, image[known].min()), 3)
            limits.append((image[known].min(), smooth.min(), smooth.max(), image[known].max()))
    table = np.array(limits or [(0, 0, 0, 0)], float)
    (lowest, low), (high, highest) = table[:, :2].min(0), table[:, 2:].max(0)
    return (low, high) if 0 < 4 * (high - low) < highest - lowest else (lowest, highest)


def stretched(image: Pixels, low: float, high: float) -> UInt8[np.ndarray, "H W *BGR"]:
    """Spreads `low` to `high` over 8 bits. What is not a number becomes black."""
    share = (image.astype(np.float32) - low) / (high - low or 1)
    return (255 * np.nan_to_num(share).clip(0, 1)).round().astype(np.uint8)


def to_rgb(image: UInt8[np.ndarray, "H W *BGR"]) -> UInt8[np.ndarray, "H W 3"]:
    """From OpenCV's grey or BGR."""
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB if image.ndim == 2 else cv2.COLOR_BGR2RGB)
