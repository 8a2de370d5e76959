"""The things in a made-up clip: jointed shapes and real cut-outs, as functions of time.

A sprite draws itself on a square canvas. Time counts frames, and may be negative.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8

Rng = np.random.Generator
Image = UInt8[np.ndarray, "H W 3"]
Footage = Callable[[float], Image]  # A real clip's frame at a time.

CANVAS = 256
_CENTRE = np.full(2, CANVAS / 2)


class Drawing(NamedTuple):
    """A sprite at one time. `parts` numbers its parts from 1, on a background of 0."""

    rgb: Image
    alpha: UInt8[np.ndarray, "H W"]
    parts: UInt8[np.ndarray, "H W"]


Sprite = Callable[[float], Drawing]


def log_uniform(rng: Rng, low: float, high: float) -> float:
    """A value that is as likely in each octave."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def swing(rng: Rng, amplitude: float, *shape: int) -> Callable[[float], np.ndarray]:
    """Values that sway smoothly about 0."""
    rate, phase = np.exp(rng.uniform(-3, -1, shape)), rng.uniform(0, 2 * np.pi, shape)
    return lambda t: amplitude * np.sin(rate * t + phase)


def rotation(angle: float) -> Float[np.ndarray, "2 2"]:
    """The matrix that turns by `angle` radians."""
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def noise(rng: Rng, cells: int, size: int) -> Float[np.ndarray, "size size"]:
    """Smooth noise with about `cells` bumps a side."""
    coarse = rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


def recolour(rng: Rng, strength: float) -> Float[np.ndarray, "3 4"]:
    """A random change of gain, tint and offset, for `cv2.transform`."""
    gain = np.exp(strength * (0.3 * rng.normal() + 0.15 * rng.normal(size=3)))
    return np.column_stack([np.diag(gain), np.full(3, strength * 10 * rng.normal())])


def texture(rng: Rng, footage: Footage) -> Callable[[float, np.ndarray, float], Image]:
    """Paint from real video, as a function of time and of the place and angle of what it covers.

    It may play, and slide over that thing as the surface of a turning object does.
    """
    size = np.array(footage(0).shape[1::-1])
    origin, zoom = size * rng.uniform(0.25, 0.75, 2), log_uniform(rng, 0.5, 1.8)
    slide, play = rng.normal(size=2) * rng.choice([0, 0.5, 2]), rng.choice([0, 0, 0.5])
    colours = recolour(rng, rng.choice([0.3, 1.5]))
    if rng.random() < 0.35:  # Nearly plain, as clothes and paintwork are.
        plain = rng.uniform(0, 255) + rng.choice([10, 70]) * rng.normal(size=3)
        contrast = rng.uniform(0.05, 0.5)
        colours = np.column_stack([contrast * np.eye(3), plain.clip(0, 255) - 110 * contrast])

    def paint(t: float, place: np.ndarray, angle: float) -> Image:
        linear = zoom * rotation(-angle)
        matrix = np.column_stack([linear, origin + slide * t - linear @ place])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        rgb = cv2.warpAffine(
            footage(play * t), matrix, (CANVAS,) * 2, None, flags, cv2.BORDER_REFLECT
        )
        return np.asarray(cv2.transform(rgb, colours), np.uint8)

    return paint


def outline(rng: Rng, radii: np.ndarray) -> Float[np.ndarray, "corners 2"]:
    """A blob, a polygon or a box."""
    kind = rng.random()
    if kind < 0.15:
        return (
            radii * np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) * rng.uniform(0.7, 0.9, (4, 2))
        )
    count = int(rng.integers(5, 11)) if kind < 0.35 else 48
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    bumps = sum(rng.normal() * np.cos(k * angles + rng.uniform(0, 7)) / k for k in range(2, 8))
    reach = np.exp(rng.uniform(0, 0.3) * bumps)[:, None]
    return radii * reach * np.column_stack([np.cos(angles), np.sin(angles)])


def _fixed(xy: np.ndarray) -> Any:
    """Positions with the four fractional bits that the drawing calls below are told of."""
    return np.round(16 * xy).astype(np.int32)


def _limb(rng: Rng, root: np.ndarray, heading: float) -> Callable[[float], tuple]:
    """A leg, a wheel, a head or a line: its stencil, its middle and its angle."""
    kind = rng.choice(["leg", "wheel", "head", "line"], p=[0.55, 0.13, 0.2, 0.12])
    sway, bend = swing(rng, rng.uniform(0, 0.8), 2), rng.normal() * 0.6
    length, width = rng.uniform(20, 48), log_uniform(rng, 4, 24)
    shape, spokes = outline(rng, rng.uniform(10, 30, 2)), rng.choice([0, 0, 3, 7])
    widths = (width, width * rng.uniform(0.5, 1)) if kind == "leg" else (rng.uniform(1, 3.5),) * 2

    def draw(t: float) -> tuple[np.ndarray, np.ndarray, float]:
        stencil, (first, second) = np.zeros((CANVAS, CANVAS), np.uint8), sway(t)
        angle = heading + first * (kind != "wheel")
        knee = root + length * rotation(angle)[:, 0] * (1 if kind in ("leg", "line") else 0.45)

        def line(a: np.ndarray, b: np.ndarray, width: float) -> None:
            cv2.line(stencil, _fixed(a), _fixed(b), (255,), max(1, round(width)), cv2.LINE_AA, 4)

        if kind == "head":
            cv2.fillPoly(
                stencil, [_fixed(knee + shape @ rotation(angle).T)], (255,), cv2.LINE_AA, 4
            )
        elif kind == "wheel":
            radius = 0.7 * length
            rim = -1 if width > 14 else round(width / 2 + 1)
            cv2.circle(stencil, _fixed(knee), round(16 * radius), (255,), rim, cv2.LINE_AA, 4)
            for turn in np.linspace(0, 2 * np.pi, spokes, endpoint=False) + 0.3 * t:
                line(knee, knee + radius * rotation(turn)[:, 0], 2)
        else:
            line(root, knee, widths[0])
            line(knee, knee + length * rotation(angle + bend + second)[:, 0], widths[1])
        return stencil, knee, angle

    return draw


def jointed(rng: Rng, footage: Callable[[], Footage]) -> Sprite:
    """A body with limbs that swing, in a few textures."""
    radii = np.array([rng.uniform(35, 75), log_uniform(rng, 14, 60)])
    radii *= 1 if rng.random() < 0.93 else (1.5, 0.08)  # A stick.
    body = outline(rng, radii) @ rotation(rng.uniform(0, np.pi)).T
    paints = [texture(rng, footage()) for _ in range(rng.integers(1, 5))]
    limbs = []
    for _ in range(rng.choice([0, 0, 1, 2, 3, 4, 5, 6, 7])):
        corner = body[rng.integers(len(body))]
        heading = np.arctan2(corner[1], corner[0]) + 0.4 * rng.normal()
        limbs.append((_limb(rng, _CENTRE + 0.8 * corner, heading), rng.integers(len(paints))))
    torso = np.zeros((CANVAS, CANVAS), np.uint8)
    cv2.fillPoly(torso, [_fixed(_CENTRE + body)], (255,), cv2.LINE_AA, 4)
    # A patch in another texture comes round the body, so later frames show something new.
    patch, drift = noise(rng, 5, CANVAS) > rng.uniform(0, 1.5), rng.choice([0, 1, 2.5])
    behind, shading = rng.integers(len(limbs) + 1), rng.uniform(0, 0.6)

    def draw(t: float) -> Drawing:
        layers: list[tuple] = [(*limb(t), paint) for limb, paint in limbs]
        marked = torso * np.roll(patch, round(drift * t), 1)
        layers[behind:behind] = [(torso, _CENTRE, 0.0, 0), (marked, _CENTRE, 0.0, -1)]
        rgb, alpha, parts = paints[0](t, _CENTRE, 0.0), np.zeros_like(torso), np.zeros_like(torso)
        for number, (stencil, place, angle, paint) in enumerate(layers, 1):
            solid = (stencil > alpha // 2).view(np.uint8)
            cv2.copyTo(paints[paint](t, place, angle), solid, rgb)
            alpha, parts = np.maximum(alpha, stencil), np.where(solid, np.uint8(number), parts)
        roundness = cv2.blur(np.roll(alpha, (-3, -2), (0, 1)), (13, 13)).astype(np.float32) / 255
        lit = cv2.multiply(rgb, cv2.merge([1 - shading * (1 - roundness)] * 3), dtype=cv2.CV_8U)
        return Drawing(np.asarray(lit, np.uint8), alpha, parts)

    return draw


def real(rng: Rng, views: list[UInt8[np.ndarray, "y x 4"]], change: float) -> Sprite:
    """A cut-out. Before the time `change`, it is the same object as it was in another frame."""
    colours, bands = recolour(rng, 0.7), 1 + np.digitize(noise(rng, 4, CANVAS), (-0.5, 0.5))
    drawings = []
    for index in np.resize(rng.permutation(len(views)), 2):
        size = np.array(views[index].shape[1::-1])
        zoom = 0.75 * CANVAS / size.max()
        matrix = np.column_stack([zoom * np.eye(2), _CENTRE - zoom * size / 2])
        rgba = cv2.warpAffine(views[index], matrix, (CANVAS, CANVAS))
        rgb, alpha = (
            np.asarray(cv2.transform(rgba[..., :3], colours), np.uint8),
            rgba[..., 3].copy(),
        )
        drawings.append(Drawing(rgb, alpha, (bands * (alpha > 0)).astype(np.uint8)))
    return lambda t: drawings[int(t < change)]


def fence(rng: Rng, footage: Footage) -> Sprite:
    """A post, bars or foliage, to pass in front."""
    alpha = np.zeros((CANVAS, CANVAS), np.uint8)
    if rng.random() < 0.3:
        leaves = noise(rng, 3, CANVAS) + 0.7 * noise(rng, int(rng.integers(12, 50)), CANVAS)
        alpha = np.asarray(cv2.blur((leaves > 0.8) * np.uint8(255), (2, 2)), np.uint8)
    else:
        width = round(log_uniform(rng, 2, 30))
        for x in range(CANVAS // 2 % (gap := width + int(rng.integers(25, 250))), CANVAS, gap):
            alpha[:, x : x + width] = 255
    drawing = Drawing(texture(rng, footage)(0, _CENTRE, 0), alpha, (alpha > 0).view(np.uint8))
    return lambda _: drawing
