"""Draws one training sample for the decoder from a made-up clip, with a memory that is flawed.

A tracker's own mistakes follow edges, look like what surrounds them, and last from frame to frame.
The flaws here do the same, so that the decoder learns to undo them rather than to carry them on.
"""

from typing import Any

import cv2
import numpy as np
from jaxtyping import Bool, Float

from dmp_jax.data.scenes import PARTS, SHADOW
from dmp_jax.data.sprites import Rng, log_uniform, noise
from dmp_jax.encoders.features import TOKEN

ANCHOR, BANK, PREVIOUS = range(3)  # The first frames of a sample; the other two are tracked.

_RUNS = ((2, 3, 4), (3, 4, 5), (2, 3, 5), (2, 4, 5))


def _choose_frames(rng: Rng, visible: Bool[np.ndarray, " T"]) -> list[int]:
    run = _RUNS[rng.choice(len(_RUNS), p=[0.38, 0.38, 0.12, 0.12])][:: rng.choice([-1, 1])]
    (spare,) = {2, 3, 4, 5} - {*run}
    if rng.random() < 0.04:  # Nothing moves.
        run = (run[0],) * 3
    anchor = rng.choice([0, 1, run[0] if visible[run[0]] else 0], p=[0.68, 0.2, 0.12])
    return [
        anchor,
        1 if anchor == 0 and (rng.random() < 0.75 or not visible[spare]) else spare,
        *run,
    ]


def _region(rng: Rng, clip: dict[str, np.ndarray], mask: Bool[np.ndarray, "H W"]) -> tuple:
    """A region near the outline, in the bank's frame and the previous one, and its wrong label."""
    side, frames = len(mask), [BANK, PREVIOUS]
    smooth = cv2.blur(mask.astype(np.float32), (side // 6,) * 2)
    chances = np.cumsum(smooth * (1 - smooth) * np.where(mask, 0.7, 1) + 1e-4)
    y, x = divmod(int(np.searchsorted(chances, rng.random() * chances[-1])), side)
    regions = clip["regions"][frames]
    if len(others := np.argwhere((regions[1] >= PARTS) & ~mask)) and rng.random() < 0.25:
        y, x = rng.choice(others)  # Anywhere on another thing, even one that is far away.
    if regions[1, y, x] and rng.random() < 0.5:
        block = PARTS if regions[1, y, x] >= PARTS and rng.random() < 0.4 else 1
        return regions // block == regions[1, y, x] // block, not mask[y, x]
    reach = side * log_uniform(rng, 0.06, 0.5) * max(0.3, 2 * np.sqrt(mask.mean()))
    distance = (
        np.hypot(*(np.indices(mask.shape, np.float32) - np.array([[[y]], [[x]]], np.float32)))
        / reach
    )
    cells, rgb = clip["cells"][frames].astype(np.float32), clip["rgb"][frames].astype(np.float32)
    unlike = [cv2.resize(1 - alike, mask.shape) for alike in cells @ cells[1, y // 8, x // 8]]
    colour = [cv2.blur(gap, (5, 5)) for gap in abs(rgb - rgb[1, y, x]).mean(-1)]
    cost = 1.2 * np.stack(unlike) + np.stack(colour) / 120 + 0.5 * distance**2
    return cost < rng.uniform(0.5, 1), not mask[y, x]


def _flawed(rng: Rng, clip: dict[str, np.ndarray]) -> Float[np.ndarray, "2 H W"]:
    """The masks of the bank's frame and of the previous one, as a tracker might have left them."""
    masks = clip["mask"][[BANK, PREVIOUS]] > 127
    for _ in range(rng.choice(4, p=[0.4, 0.35, 0.17, 0.08])):
        region, label = _region(rng, clip, masks[1])
        region[0] &= rng.random() < 0.7  # The others began after the bank was written.
        masks[region] = label
    blur, bias, roughness = log_uniform(rng, 0.4, 2), 0.08 * rng.normal(), rng.uniform(0, 0.15)
    wobble = (bias + roughness * noise(rng, 12, masks.shape[1])).clip(-0.4, 0.4)
    soft = [cv2.GaussianBlur(mask.astype(np.float32), (0, 0), blur) for mask in masks]
    return (np.stack(soft) + wobble > 0.5).astype(np.float32)


def _erase(clip: dict[str, np.ndarray], frame: int, hidden: Bool[np.ndarray, "m m"]) -> None:
    """Takes the `hidden` tokens out of a remembered frame, as if they had not been in view."""
    for name in ("rgb", "cells", "tokens", "masks"):
        x = clip[name][frame]
        x[np.kron(hidden, np.ones((len(x) // len(hidden),) * 2, bool))] = 0


def _by_token(x: np.ndarray) -> Float[np.ndarray, "m m"]:
    return x.reshape(len(x) // TOKEN, TOKEN, -1, TOKEN).mean((1, 3))


def _make_new(rng: Rng, clip: dict[str, np.ndarray]) -> None:
    """Makes a side of the object, or everything else that was pasted, new to long-term memory.

    The decoder then has to tell by motion and edges which of the new things belong to the object.
    """
    frames, choice = range(rng.choice([ANCHOR, BANK, BANK]) + 1), rng.random()
    covered = _by_token(clip["masks"][ANCHOR])
    along = np.tensordot(rng.normal(size=2), np.indices(covered.shape), 1)
    edge = np.quantile(
        along, rng.uniform(0.45, 0.85), weights=covered + 1e-6, method="inverted_cdf"
    )
    for frame in frames:
        others = _by_token((clip["regions"][frame] >= PARTS) & (clip["regions"][frame] != SHADOW))
        if choice < 0.15:
            _erase(clip, frame, along > edge)
        elif choice < 0.5:
            _erase(clip, frame, others > _by_token(clip["masks"][frame]))


def sample(clip: dict[str, np.ndarray], rng: Rng) -> dict[str, Any]:
    """The anchor, a frame for the bank, the previous frame, and two frames to track.

    Returns:
        rgb, cells, tokens: The five frames and their features.
        masks: What memory holds for the first three frames, and the truth for the others.
        banked: Whether the bank holds its frame.
        dino: Whether the tokens count, as in `accurate`, or not, as in `fast`.
    """
    frames = _choose_frames(rng, clip["mask"].max((1, 2)) > 127)
    mirror, transpose = rng.choice([-1, 1]), rng.random() < 0.2
    clip = {name: x[frames, :, ::mirror].swapaxes(1, 1 + transpose) for name, x in clip.items()}
    masks, fresh = clip["mask"] / np.float32(255), frames[ANCHOR] == frames[PREVIOUS]
    if not fresh:
        masks[[BANK, PREVIOUS]] = _flawed(rng, clip)
        masks[PREVIOUS] *= rng.random() > 0.12  # The object was lost.
        _make_new(rng, clip | {"masks": masks})
    return {
        "rgb": clip["rgb"][..., rng.permutation(3) if rng.random() < 0.5 else np.arange(3)],
        "cells": clip["cells"],
        "tokens": clip["tokens"],
        "masks": masks,
        "banked": np.bool_(not fresh and masks[BANK].any() and rng.random() < 0.85),
        "dino": np.bool_(rng.random() < 0.6),
    }
