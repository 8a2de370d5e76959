"""Pictures that may have alpha, and their PNG files."""

from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt8


def write_png(path: Path, image: UInt8[np.ndarray, "H W *C"]) -> None:
    """Saves a grey, RGB or RGBA picture."""
    if image.ndim == 3:
        image = cv2.cvtColor(
            image, cv2.COLOR_RGB2BGR if image.shape[2] == 3 else cv2.COLOR_RGBA2BGRA
        )
    path.write_bytes(cv2.imencode(".png", image)[1].tobytes())


def cut_out(
    rgb: UInt8[np.ndarray, "H W 3"], alpha: UInt8[np.ndarray, "H W"]
) -> UInt8[np.ndarray, "H W 4"]:
    """RGBA with straight alpha. What is cut away is erased, not just hidden."""
    rgba = np.asarray(cv2.cvtColor(cv2.copyTo(rgb, alpha), cv2.COLOR_RGB2RGBA), np.uint8)
    rgba[..., 3] = alpha
    return rgba
