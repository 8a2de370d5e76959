"""Draws one training sample from a stored clip: a few frames, cropped and lit differently."""

from typing import Any

import cv2
import numpy as np
from jaxtyping import UInt8

from dmp_jax.data.config import ClipConfig
from dmp_jax.media.frames import decode_image

_ZOOM = (0.55, 1.0)  # The side of a crop, as a share of the frame's short side.
_GREY = 2  # The mean spread of red, green and blue that compression alone leaves.


def sample(config: ClipConfig, example: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    """References in order, then the target.

    Returns:
        frames: [references + 1, crop, crop, 3] RGB.
        hidden: The Lab channel to hide and predict, 1 or 2. A grey clip has no chroma, so there it
            is 0: lightness is predicted, and is seen too, under another gain in each frame.
        gains: [references + 1, 3] factors for the encoder's Lab input; 0 on the hidden channel.
        weight: 1 if the sample counts for reconstruction. A clip with too few frames does not,
            nor does one whose channel stays visible.
    """
    encoded, count = example["frames"], config.references + 1
    longest = (len(encoded) - 1) // config.references
    seconds = rng.uniform(config.min_gap, config.max_gap)
    gap = min(max(1, round(seconds * example["rate"])), longest)
    times = rng.integers(len(encoded) - gap * config.references) + gap * np.arange(count)
    images = [decode_image(encoded[t], example["name"]) for t in times[:: rng.choice([-1, 1])]]

    hidden = 1 if config.channels == "a" else rng.integers(1, 3)
    visible = rng.random() < config.full_colour
    gains = np.exp(config.jitter * rng.uniform(-0.25, 0.25, (count, 3))).astype(np.float32)
    if all(np.ptp(rgb[::8, ::8], axis=-1).mean() <= _GREY for rgb in images):
        hidden = 0
    else:
        gains[:, hidden] *= visible
    return {
        "frames": _crops(images, config, rng),
        "hidden": np.int32(hidden),
        "gains": gains,
        "weight": np.float32(gap > 0 and not visible),
    }


def _crops(
    images: list[UInt8[np.ndarray, "H W 3"]], config: ClipConfig, rng: np.random.Generator
) -> UInt8[np.ndarray, "T crop crop 3"]:
    """One square for the clip, shifted, turned and zoomed a little for each frame.

    Without that, most pixels would match the same place in the next frame, and the network could
    learn position in place of appearance.
    """
    size = np.array(images[0].shape[1::-1])
    side = size.min() * rng.uniform(*_ZOOM)
    centre = rng.uniform(side / 2, size - side / 2)
    mirror = np.array([rng.choice([-1, 1]), 1])
    crops = []
    for image in images:
        dx, dy, turn, zoom = config.jitter * rng.uniform(-1, 1, 4) * (0.06, 0.06, 0.1, 0.08)
        cos, sin = np.array([np.cos(turn), np.sin(turn)]) * np.exp(zoom) * side / config.crop
        linear = np.array([[cos, -sin], [sin, cos]]) * mirror
        offset = centre + side * np.array([dx, dy]) - linear.sum(1) * config.crop / 2
        crop = cv2.warpAffine(
            image,
            np.column_stack([linear, offset]),
            (config.crop, config.crop),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REFLECT,
        )
        crops.append(crop)
    return np.stack(crops)
