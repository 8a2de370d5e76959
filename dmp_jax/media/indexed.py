"""Masks as indexed PNGs, whose values are the objects' ids."""

from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Bool, UInt8
from PIL import Image, ImageOps, PngImagePlugin

from dmp_jax.common.errors import InputError, first_line

VOID = 255
NO_VOID = "dmp-jax ids"  # The key of a PNG text which says that 255 is an id like any other.

# The DAVIS palette deals an id's bits out to red, green and blue in turn, highest place first.
_BITS = (np.arange(256)[:, None] >> np.arange(9) & 1).reshape(256, 3, 3)
PALETTE = (_BITS << np.array([[7], [6], [5]])).sum(1).astype(np.uint8)


def write_mask(path: Path, mask: UInt8[np.ndarray, "H W"]) -> None:
    """Saves an indexed PNG with the DAVIS palette."""
    image, notes = Image.fromarray(mask), PngImagePlugin.PngInfo()
    image.putpalette(PALETTE.tobytes())
    notes.add_text(NO_VOID, "1")
    image.save(path, "PNG", compress_level=1, pnginfo=notes)


def ids_in(mask: UInt8[np.ndarray, "H W"] | None) -> list[int]:
    """The objects that a mask holds, in order."""
    return [] if mask is None else np.unique(mask[mask > 0]).tolist()


def centroid(inside: Bool[np.ndarray, "H W"]) -> tuple[float, float]:
    """The mean (x, y) of an object's pixels."""
    x, y, width, height = cv2.boundingRect(inside.view(np.uint8))
    moments = cv2.moments(inside[y : y + height, x : x + width].view(np.uint8), binaryImage=True)
    return x + moments["m10"] / moments["m00"], y + moments["m01"] / moments["m00"]


def open_mask(path: Path) -> Image.Image:
    """The upright image."""
    try:
        with Image.open(path) as image:
            return ImageOps.exif_transpose(image)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a readable mask: {first_line(error)}") from error


def read_ids(path: Path) -> UInt8[np.ndarray, "H W"]:
    """A benchmark's mask: the stored values as they are."""
    image = open_mask(path)
    if image.mode not in ("P", "L", "LA", "1"):
        raise InputError(f"{path} must be an indexed or grey PNG, not {image.mode}")
    return np.asarray(image.getchannel(0) if image.mode == "LA" else image).astype(np.uint8)
