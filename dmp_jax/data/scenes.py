"""Made-up clips with exact masks, as the window that follows an object would show them.

Sprites move over real, unlabeled video. The clips hold what goes wrong in real ones: shadows, dust,
look-alikes, companions that move with the object, occlusion, blur, and an object that is gone.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from dmp_jax.data import sprites
from dmp_jax.data.sprites import CANVAS, Footage, Image, Rng, log_uniform, noise, rotation, swing
from dmp_jax.media.frames import decode_image, encode_jpeg

FRAMES = 6  # One from long ago, one from a moment ago, and four in a row.

Pose = Callable[[float], Float[np.ndarray, "2 3"]]  # From a canvas to the window, at a time.
Cutout = list[UInt8[np.ndarray, "y x 4"]]

_FENCE = 5  # Its depth: in front of everything.
SHADOW = 255
PARTS = 16  # The regions that each actor has. The object's come first.


class Clip(NamedTuple):
    """`regions` numbers the parts of everything pasted, and is 0 on the real background."""

    rgb: UInt8[np.ndarray, "T H W 3"]
    mask: UInt8[np.ndarray, "T H W"]  # How much of each pixel the object covers, out of 255.
    regions: UInt8[np.ndarray, "T H W"]


class _Actor(NamedTuple):
    sprite: sprites.Sprite
    pose: Pose
    bend: Callable[[float], np.ndarray]  # A coarse grid of offsets on the canvas.
    depth: float  # The object is at 0, and greater is nearer.


def random_footage(examples: Sequence[dict[str, Any]], rng: Rng) -> Footage:
    """One of a dataset's clips, which plays back and forth from a random frame."""
    example = examples[int(rng.integers(len(examples)))]
    frames = example["frames"]
    start = int(rng.integers(len(frames)))
    decoded = functools.cache(lambda number: decode_image(frames[number], example["name"]))
    span = max(len(frames) - 1, 1)
    return lambda t: decoded(min(abs((start + round(t)) % (2 * span) - span), len(frames) - 1))


def _motion(rng: Rng, place: Callable[[float], np.ndarray], zoom: float, upright: bool) -> Pose:
    """Puts a canvas's centre at `place`, while it turns, leans and stretches."""
    angle = 0.15 * rng.normal() if upright else rng.uniform(0, 2 * np.pi)
    turn = swing(rng, rng.choice([0.05, 0.2, 0.7]))
    stretch, mirror = swing(rng, rng.uniform(0, 0.17), 2, 2), np.diag([rng.choice([-1, 1]), 1])

    def pose(t: float) -> np.ndarray:
        linear = zoom * (np.eye(2) + stretch(t)) @ rotation(angle + float(turn(t))) @ mirror
        return np.column_stack([linear, place(t) - linear.sum(1) * CANVAS / 2])

    return pose


def _cast(
    rng: Rng,
    side: int,
    background: Footage,
    footage: Callable[[], Footage],
    cutouts: Sequence[Cutout],
    pan: Callable[[float], np.ndarray],
    change: float,
    crowd: bool,
) -> list[_Actor]:
    """The object, then everything else that is pasted."""

    def paint() -> Footage:
        return background if rng.random() < 0.2 else footage()

    def sprite() -> tuple[sprites.Sprite, bool]:
        if cutouts and rng.random() < 0.5:
            return sprites.real(rng, cutouts[int(rng.integers(len(cutouts)))], change), True
        return sprites.jointed(rng, paint), False

    def actor(
        kind: tuple[sprites.Sprite, bool], place: Callable, zoom: float, depth: float
    ) -> _Actor:
        bend = swing(rng, rng.uniform(0, 11 if kind[1] else 6), 5, 5, 2)
        return _Actor(kind[0], _motion(rng, place, zoom, kind[1]), bend, depth)

    kind = sprite()
    share = rng.uniform(0.5, 0.95) if rng.random() < 0.85 else log_uniform(rng, 0.07, 1.3)
    share = rng.uniform(0.3, 0.7) if crowd else share
    zoom = share * side / max(cv2.boundingRect(kind[0](0).alpha)[2:])
    wander = swing(rng, side * rng.choice([0.04, 0.1, 0.2]), 2)
    cast = [actor(kind, lambda t: side / 2 + wander(t), zoom, 0)]

    def nearby(carried: bool) -> Callable[[float], np.ndarray]:
        """A companion keeps to the object, as a rider does. The others go their own way."""
        offset = rotation(rng.uniform(0, 7))[:, 0] * side * max(share, 0.3) * rng.uniform(0.25, 0.7)
        sway, speed = swing(rng, 0.04 * side, 2), rng.normal(size=2) * rng.choice([0, 2, 5])
        if carried:
            return lambda t: side / 2 + offset + wander(t) + sway(t)
        return lambda t: side / 2 + offset + pan(t) + speed * t

    def passing() -> Callable[[float], np.ndarray]:
        """One of a crowd: beside the object or at the window's rim, and elsewhere long ago."""
        offset = rotation(rng.uniform(0, 7))[:, 0] * side * rng.uniform(0.75 * share, 0.68)
        speed = rng.normal(size=2) * rng.choice([1, 4, 9])
        return lambda t: side / 2 + offset + speed * t

    for _ in range(rng.integers(1, 5) if crowd else 0):
        place, depth = passing(), rng.normal() - 0.4
        cast.append(actor(kind, place, zoom * rng.uniform(0.85, 1.15), depth))
    for _ in range(0 if crowd else rng.choice([0, 1, 1, 2, 2, 3])):
        twin = rng.random() < 0.2
        other, lag = kind if twin else sprite(), rng.uniform(5, 50) * twin
        delayed = functools.partial(lambda draw, lag, t: draw(t + lag), other[0], lag)
        size = zoom * (rng.uniform(0.8, 1.2) if twin else log_uniform(rng, 0.4, 1.4))
        place = nearby(carried=rng.random() < 0.45)
        cast.append(actor((delayed, other[1]), place, size, rng.normal() - 0.4))
    if rng.random() < 0.22:
        place = nearby(carried=False)
        cast.append(
            actor((sprites.fence(rng, paint()), rng.random() < 0.7), place, side / 180, _FENCE)
        )
    return cast


def _layer(actor: _Actor, t: float, side: int, mirrored: bool) -> tuple[np.ndarray, ...]:
    """An actor in the window: its colour, its alpha from 0 to 1, and its parts."""
    drawing, inverse = actor.sprite(t), cv2.invertAffineTransform(actor.pose(t))
    pixels = np.dstack(np.meshgrid(*[np.arange(side, dtype=np.float32)] * 2))
    xy = cv2.transform(np.ascontiguousarray(pixels[:, :: -1 if mirrored else 1]), inverse)
    field = cv2.resize(
        actor.bend(t).astype(np.float32), (CANVAS,) * 2, interpolation=cv2.INTER_CUBIC
    )
    xy = xy + cv2.remap(field, xy, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    rgba = np.dstack([drawing.rgb, drawing.alpha])
    if (shrink := round(np.linalg.norm(inverse[0, :2]))) > 1:
        rgba = cv2.blur(rgba, (shrink | 1,) * 2)
    rgba = cv2.remap(rgba, xy, None, cv2.INTER_LINEAR).astype(np.float32)
    return rgba[..., :3], rgba[..., 3] / 255, cv2.remap(drawing.parts, xy, None, cv2.INTER_NEAREST)


def smeared(image: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """Motion blur along `motion`, in pixels."""
    reach = min(int(abs(motion).max() / 2), 6)
    if not reach:
        return image
    end = np.round(motion / abs(motion).max() * reach).astype(int)
    kernel = cv2.line(np.zeros((2 * reach + 1,) * 2, np.float32), reach - end, reach + end, (1,))
    return cv2.filter2D(image, -1, kernel / kernel.sum())


def _shadow(alpha: np.ndarray, lean: np.ndarray, softness: int) -> np.ndarray:
    """The shape of `alpha`, laid on the ground from its lowest point."""
    _, top, _, height = cv2.boundingRect((alpha > 0.5).view(np.uint8))
    foot = top + 0.93 * height
    matrix = np.array([[1, lean[0], -lean[0] * foot], [0, lean[1], (1 - lean[1]) * foot]])
    return cv2.blur(cv2.warpAffine(alpha, matrix, alpha.shape), (softness, softness))


class _Scene:
    """All that is drawn at random once for a clip, and how a frame is rendered from it."""

    def __init__(
        self,
        rng: Rng,
        side: int,
        footage: Callable[[], Footage],
        cutouts: Sequence[Cutout],
        crowd: bool,
    ) -> None:
        self.rng, self.side = rng, side
        pace = log_uniform(rng, 0.3, 2.5)
        self.times = [-rng.uniform(20, 60), -pace * rng.uniform(3, 9), *(pace * np.arange(-1.5, 2))]
        self.speed = rng.normal(size=2) * (1, 0.4) * rng.choice([0, 1, 3, 7])
        self.shake = swing(rng, rng.choice([0, 3, 10]), 2)
        self.background = footage()
        self.elsewhere = (
            footage() if rng.random() < 0.3 else self.background
        )  # For the first frame.
        change = rng.choice(self.times[1:3], p=[0.8, 0.2])
        self.cast = _cast(rng, side, self.background, footage, cutouts, self.pan, change, crowd)

        # What is marked: a sprite, some of its parts, a piece of ground, or one that leaves.
        self.kind = rng.choice(["whole", "part", "ground", "gone"], p=[0.82, 0.08, 0.03, 0.07])
        self.parts = np.r_[False, True, rng.random(254) < 0.5]
        self.leaves = rng.choice([2, 2, 4])
        disc = cv2.circle(np.zeros((side, side), np.float32), (side // 2,) * 2, side // 4, (1,), -1)
        self.ground = noise(rng, 5, side) + 3 * disc

        # The camera.
        self.view, self.centre = log_uniform(rng, 0.6, 1.4), rng.uniform(0.4, 0.6, 2)
        self.approach = 0.006 * rng.normal()
        self.play = rng.choice([0, 0.5 / pace, 1 / pace], p=[0.2, 0.3, 0.5])
        self.tint, self.flicker = sprites.recolour(rng, 0.4), rng.choice([0.1, 0.3, 0.8])
        self.shutter, self.blur = rng.choice([0, 0.25, 0.6]) * pace, log_uniform(rng, 0.2, 1.3)
        self.grain, self.quality = rng.uniform(0, 3), int(rng.integers(45, 96))
        self.grey = rng.random() < 0.06

        # Cast shadows, patches of shade, and dust.
        self.lean = np.array([rng.normal(), rng.choice([-1, 1]) * rng.uniform(0.15, 0.6)])
        self.dark, self.softness = (
            rng.uniform(0.3, 0.8) * (rng.random() < 0.5),
            int(rng.integers(2, 9)),
        )
        depth = rng.uniform(0.3, 0.75) * (rng.random() < 0.2)
        self.shade = depth * (3 * noise(rng, 4, 2 * side)).clip(0, 1)
        dusty = rng.random() < 0.15
        self.dust = dusty * (0.4 * noise(rng, 6, 2 * side) + 0.1 * noise(rng, 40, 2 * side))
        self.dust_colour = rng.uniform(140, 255) + 8 * rng.normal(size=3)
        self.mirrored = rng.random() < 0.15  # The actors of the first frame.

    def pan(self, t: float) -> Float[np.ndarray, " 2"]:
        """How far the background has moved across the window."""
        return self.speed * t + self.shake(t)

    def _backdrop(self, number: int, t: float) -> tuple[np.ndarray, np.ndarray]:
        """The real video, and the part of it that is marked, whose outline follows no edge."""
        side, moving = self.side, self.kind != "ground"
        footage = self.elsewhere if moving and not number else self.background
        scene, offset = footage(self.play * t * moving), self.pan(t) if moving else self.shake(t)
        size = np.array(scene.shape[1::-1])
        zoom = self.view * size.min() / side * np.exp(self.approach * t * moving)
        matrix = np.column_stack(
            [zoom * np.eye(2), self.centre * size - zoom * (side / 2 + offset)]
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        rgb = cv2.warpAffine(scene, matrix, (side, side), None, flags, cv2.BORDER_REFLECT)
        rgb = smeared(cv2.transform(rgb, self.tint).astype(np.float32), self.shutter * self.speed)
        ground = cv2.warpAffine(self.ground, np.column_stack([np.eye(2), offset]), (side, side))
        return rgb, ((cv2.blur(ground, (25, 25)) > 1.8) & (not moving)).astype(np.float32)

    def _filmed(self, rgb: np.ndarray, number: int, t: float) -> Image:
        """The picture through shade and dust, and through the camera."""

        def drifting(field: np.ndarray, offset: np.ndarray) -> np.ndarray:
            matrix = np.column_stack([np.eye(2), offset - self.side / 2])
            return cv2.warpAffine(field, matrix, rgb.shape[:2], borderMode=cv2.BORDER_REFLECT)[
                ..., None
            ]

        rng = self.rng
        rgb *= 1 - drifting(self.shade, self.pan(t) + 2 * t)
        rgb += drifting(self.dust, self.pan(t) - 3 * t).clip(0, 0.6) * (self.dust_colour - rgb)
        rgb = cv2.transform(
            rgb, sprites.recolour(rng, self.flicker * (1, 0.4, 0.1)[min(number, 2)])
        )
        if self.grey:
            rgb = cv2.transform(rgb, np.full((3, 3), 1 / 3))
        blur = self.blur if number or rng.random() < 0.7 else log_uniform(rng, 0.3, 2.5)
        rgb = cv2.GaussianBlur(rgb, (0, 0), blur) + self.grain * rng.standard_normal(
            rgb.shape, np.float32
        )
        return decode_image(encode_jpeg(rgb.clip(0, 255).astype(np.uint8), self.quality), "a frame")

    def frame(self, number: int) -> tuple[np.ndarray, ...]:
        """One frame of each field of a `Clip`."""
        t = self.times[number]
        rgb, mask = self._backdrop(number, t)
        regions = np.zeros(mask.shape, np.uint8)
        hidden = self.kind == "ground" or (self.kind == "gone" and number >= self.leaves)
        for index, actor in sorted(enumerate(self.cast), key=lambda pair: pair[1].depth):
            if index == 0 and hidden:
                continue
            colour, alpha, parts = _layer(actor, t, self.side, self.mirrored and not number)
            if self.dark and actor.depth < _FENCE:
                shadow = _shadow(alpha, self.lean, self.softness) * (1 - mask)
                rgb *= (1 - self.dark * shadow)[..., None]
                regions[(shadow > 0.5) & (regions == 0)] = SHADOW
            motion = (actor.pose(t + self.shutter) - actor.pose(t)) @ (CANVAS / 2, CANVAS / 2, 1)
            cover = smeared(alpha, motion)[..., None]
            rgb = rgb * (1 - cover) + smeared(colour * alpha[..., None], motion)
            owned = index == 0 and (self.parts[parts] if self.kind == "part" else True)
            mask = mask * (1 - alpha) + alpha * owned
            regions = np.where(alpha > 0.5, index * PARTS + np.maximum(parts, 1), regions)
        return self._filmed(rgb, number, t), (255 * mask.clip(0, 1)).astype(np.uint8), regions


def make_clip(
    rng: Rng, side: int, examples: Sequence[dict[str, Any]], cutouts: Sequence[Cutout], crowd: bool
) -> Clip:
    """`FRAMES` frames of `side` pixels, from a dataset's `examples` and objects cut out of them.

    In a `crowd`, all that is pasted looks the same as the object. The first two frames show it.
    """
    footage = functools.partial(random_footage, examples, rng)
    while True:
        scene = _Scene(rng, side, footage, cutouts, crowd)
        clip = Clip(*map(np.stack, zip(*map(scene.frame, range(FRAMES)), strict=True)))
        if (clip.mask[:2] > 127).sum((1, 2)).min() >= 16:
            return clip
