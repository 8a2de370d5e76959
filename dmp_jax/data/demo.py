"""A synthetic clip with exact masks: two textured objects, a moving camera and a post in front."""

import contextlib
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from dmp_jax.media.frames import Frame

Colour = tuple[int, int, int]


def _texture(
    rng: np.random.Generator, size: tuple[int, int], dark: Colour, light: Colour, grain: float
) -> Float[np.ndarray, "H W 3"]:
    """Noise of three scales, between two colours."""
    noise = np.zeros(size, np.float32)
    for scale in (grain, grain / 3, grain / 8):
        coarse = rng.normal(size=[int(n / scale) + 2 for n in size]).astype(np.float32)
        noise += (
            cv2.resize(coarse, size[::-1], interpolation=cv2.INTER_CUBIC) * (scale / grain) ** 0.5
        )
    share = np.clip(0.5 + noise / 4, 0, 1)[..., None]
    return (share * light + (1 - share) * dark).astype(np.float32)


def render(
    frames: int = 48, height: int = 360, seed: int = 0
) -> Iterator[tuple[UInt8[np.ndarray, "H W 3"], UInt8[np.ndarray, "H W"]]]:
    """Yields each 16:9 frame with its mask. Object 1 passes behind the post; both turn."""
    rng = np.random.default_rng(seed)
    width, side = round(height * 8 / 9) * 2, height // 2
    scene = (round(1.2 * height), round(1.4 * width))
    sky = _texture(rng, scene, (120, 160, 215), (235, 240, 245), height / 4)
    grass = _texture(rng, scene, (35, 80, 40), (140, 175, 85), height / 9)
    y, x = np.indices(scene) / height
    backdrop = np.where((y > 0.42 + 0.05 * np.sin(4 * x))[..., None], grass, sky)
    post = _texture(rng, (height, width), (60, 45, 35), (150, 125, 100), height / 14)

    v, u = np.indices((side, side)) / (side / 2) - 1
    radius, angle = np.hypot(u, v), np.arctan2(v, u)
    sprites = [
        np.dstack([_texture(rng, (side, side), dark, light, side / 6), radius < outline])
        for dark, light, outline in (
            ((190, 40, 30), (255, 205, 70), 0.6),
            ((70, 30, 130), (225, 150, 235), 0.52 + 0.1 * np.cos(5 * angle)),
        )
    ]
    for t in np.linspace(0, 1, frames):
        left, top = round(0.38 * width * t), round(0.1 * height * (1 + np.sin(5 * t)))
        image = backdrop[top : top + height, left : left + width].copy()
        mask = np.zeros((height, width), np.uint8)
        paths = ((0.18 + 0.62 * t, 0.72 - 0.08 * np.sin(7 * t)), (0.84 - 0.12 * t, 0.24 + 0.1 * t))
        for number, (sprite, (across, down)) in enumerate(zip(sprites, paths, strict=True), 1):
            turn = cv2.getRotationMatrix2D((side / 2, side / 2), (-120, 70)[number - 1] * t, 1)
            motion = turn.astype(np.float64)
            motion[:, 2] += np.array([across * width, down * height]) - side / 2
            layer = cv2.warpAffine(sprite, motion, (width, height))
            image += layer[..., 3:] * (layer[..., :3] - image)
            mask[layer[..., 3] > 0.5] = number
        edge, thickness = round((0.56 - 0.2 * t) * width), width // 20
        image[:, edge : edge + thickness] = post[:, :thickness]
        mask[:, edge : edge + thickness] = 0
        yield image.round().astype(np.uint8), mask


def write_video(path: Path) -> None:
    """Saves the clip, without its masks."""
    from dmp_jax.media.movie import VideoWriter

    rate, frames = Fraction(24), [rgb for rgb, _ in render()]
    first = Frame(0, "", Fraction(0), frames[0])
    with contextlib.closing(VideoWriter(path, first, rate, 1 / rate, master=True)) as movie:
        for number, rgb in enumerate(frames):
            movie.write(rgb, number / rate)
