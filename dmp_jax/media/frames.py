"""A frame, and the still images that frames are read from."""

from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import UInt8

from dmp_jax.common.errors import InputError
from dmp_jax.common.names import natural_order

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm"})

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


class ColourTags(NamedTuple):
    """How a video codes its colours, in the numbers of H.273. 2 is "unspecified"."""

    matrix: int = 6  # BT.601.
    full_range: bool = False
    primaries: int = 2
    transfer: int = 2


class Frame(NamedTuple):
    """One picture, with its number in the source, its name for outputs and its time in seconds.

    `aspect` is a pixel's width over its height.
    """

    number: int
    name: str
    time: Fraction
    rgb: UInt8[np.ndarray, "H W 3"]
    aspect: Fraction = Fraction(1)
    tags: ColourTags = ColourTags()


def checked_frame(frame: object) -> UInt8[np.ndarray, "H W 3"]:
    """A frame as an array, if it is RGB."""
    frame = np.asarray(frame)
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
        raise InputError(
            f"a frame must be RGB uint8 of shape (H, W, 3), not {frame.dtype} {frame.shape}"
        )
    return frame


def decode_image(data: bytes, name: object) -> UInt8[np.ndarray, "H W 3"]:
    """Decodes any common image format to upright 8-bit RGB; `name` is for the error message."""
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB) if data else None
    if image is None:
        raise InputError(f"{name} is not a readable image")
    return image


def encode_jpeg(rgb: UInt8[np.ndarray, "H W 3"], quality: int = 95) -> bytes:
    """The bytes of a JPEG file."""
    return cv2.imencode(".jpg", rgb[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tobytes()


def list_images(folder: Path, suffixes: frozenset[str] = IMAGE_SUFFIXES) -> tuple[Path, ...]:
    """A folder's images in natural order, without hidden files."""
    paths = (p for p in folder.iterdir() if p.suffix.lower() in suffixes)
    paths = (p for p in paths if p.name[0] != "." and not p.is_dir())
    return tuple(sorted(paths, key=natural_order))
