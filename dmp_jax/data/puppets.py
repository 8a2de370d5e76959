"""Made-up clips with exact point tracks: hinged figures that bend, cross and change their looks.

Each part of a figure is a layer, painted from unlabeled video. A layer's motion is a formula, so
the place of any point on it is known at any time, and so is what covers it.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from dmp_jax.data import sprites
from dmp_jax.data.scenes import Pose, random_footage, smeared
from dmp_jax.data.sprites import Footage, Image, Rng, log_uniform, noise, rotation, swing
from dmp_jax.media.frames import decode_image, encode_jpeg

Look = Callable[[float], UInt8[np.ndarray, "h w 4"]]

_PROBE = 3.0  # A point's turn and scale are those of the surface within this many pixels.


class Clip(NamedTuple):
    """Frames, and tracks through them."""

    rgb: UInt8[np.ndarray, "T H W 3"]
    poses: Float[np.ndarray, "T P 4"]  # x, y, and the angle and the log scale of the surface.
    velocity: Float[np.ndarray, "T P 4"]  # The change of the pose since one frame before.
    visible: Bool[np.ndarray, "T P"]


class _Layer(NamedTuple):
    """A picture whose own coordinates are 0 at its centre."""

    look: Look
    centre: Float[np.ndarray, " 2"]
    pose: Pose
    bend: Callable[[float, np.ndarray], np.ndarray]  # Offsets at places on the layer.
    share: float  # Of the points, relative to the other layers.

    def to_picture(self, t: float, xy: Float[np.ndarray, "y x 2"]) -> Float[np.ndarray, "y x 2"]:
        """The pixels of `look` that lie at places in the frame."""
        local = cv2.transform(xy.astype(np.float32), cv2.invertAffineTransform(self.pose(t)))
        return local + self.bend(t, local) + self.centre

    def to_frame(self, t: float, pixels: Float[np.ndarray, "P 2"]) -> Float[np.ndarray, "P 2"]:
        """The inverse of `to_picture`. Bends are gentle, so the iteration converges."""
        local = target = pixels - self.centre
        for _ in range(8):
            local = target - self.bend(t, local)
        pose = self.pose(t)
        return local @ pose[:, :2].T + pose[:, 2]


def _bend(rng: Rng, size: float, strain: float) -> Callable[[float, np.ndarray], np.ndarray]:
    """Two waves of about `size` pixels, which stretch a surface by about `strain`."""
    waves = (rng.normal(size=(2, 2)) * 4 / size).astype(np.float32)
    phases, sway = rng.uniform(0, 7, 2).astype(np.float32), swing(rng, strain, 2, 2)
    lengths = 1 / (np.linalg.norm(waves, axis=0)[:, None] + 2 / size)

    def bend(t: float, xy: np.ndarray) -> np.ndarray:
        heights = np.sin(xy.reshape(-1, 2) @ waves + phases)
        return (heights @ (sway(t) * lengths).astype(np.float32)).reshape(xy.shape)

    return bend


def _layer(rng: Rng, look: Look, pose: Pose, strain: float, share: float) -> _Layer:
    size = np.array(look(0).shape[1::-1], np.float32)
    return _Layer(look, (size - 1) / 2, pose, _bend(rng, min(size.max(), 160), strain), share)


def _paint(rng: Rng, footage: Footage, plain: bool) -> Image:
    """A texture at some fineness, or nearly or wholly one colour."""
    rgb = sprites.texture(rng, footage)(0, np.full(2, sprites.CANVAS / 2), rng.uniform(0, 7))
    if plain or rng.random() < 0.1:
        return np.broadcast_to(rng.integers(0, 256, 3, np.uint8), rgb.shape)
    return np.asarray(cv2.resize(rgb, (int(rng.choice([96, 160, 256])),) * 2, None, 0, 0, 3))


def _look(
    rng: Rng,
    outline: Float[np.ndarray, "corners 2"],
    paints: list[Image],
    shading: float,
    soft: bool,
) -> Look:
    """A shape. If it is `soft`, its paint and its shading change, and folds slide over it."""
    width, height = (2 * np.ceil(abs(outline).max(0)) + 5).astype(int).tolist()
    alpha = np.zeros((height, width), np.uint8)
    corners = np.round(16 * (outline + np.array([width - 1, height - 1]) / 2)).astype(np.int32)
    cv2.fillPoly(alpha, [corners], (255,), cv2.LINE_AA, 4)

    def cut(paint: Image) -> np.ndarray:
        shift = np.column_stack([np.eye(2), -rng.uniform(0, len(paint), 2)])
        return cv2.warpAffine(paint.copy(), shift, (width, height), None, 1, cv2.BORDER_REFLECT)

    def blotches(cells: int) -> np.ndarray:
        return noise(rng, cells, max(width, height))[:height, :width, None]

    first = cut(paints[0])
    if shading and rng.random() < 0.4:
        first = np.where(blotches(3) > 0.5, cut(paints[-1]), first)
    second = first + (blotches(4) + rng.uniform(-0.5, 1)).clip(0, 1) * (
        1.0 * cut(paints[0]) - first
    )
    reach, looks = max(2, min(width, height) // 3), []
    for rgb in (first, second):
        lit = np.roll(alpha, np.round(rng.normal(size=2) * reach / 3).astype(int), (0, 1))
        light = 1 - shading * (1 - cv2.blur(lit, (reach, reach))[..., None] / np.float32(255))
        rgb = rgb * light * (1 + 0.25 * shading * blotches(6))
        looks.append(np.dstack([rgb.clip(0, 255).astype(np.uint8), alpha]))
    fade, slide = swing(rng, soft * rng.uniform(0, 0.7)), swing(rng, 1.5 * reach, 2)
    folds = 1 + soft * rng.uniform(0, 0.2) * blotches(int(rng.integers(4, 12)))

    def look(t: float) -> np.ndarray:
        share, shift = 0.5 + float(fade(t)), np.column_stack([np.eye(2), slide(0.6 * t)])
        rgba = cv2.addWeighted(looks[0], 1 - share, looks[1], share, 0)
        light = cv2.warpAffine(folds, shift, (width, height), borderMode=cv2.BORDER_REFLECT)
        return np.dstack([(rgba[..., :3] * light[..., None]).clip(0, 255).astype(np.uint8), alpha])

    return look


def _capsule(length: float, root: float, tip: float) -> Float[np.ndarray, "corners 2"]:
    """The outline of a limb along the x axis, with round ends of the given widths."""
    angles = np.linspace(-np.pi / 2, np.pi / 2, 7)
    arc, end = np.column_stack([np.cos(angles), np.sin(angles)]) / 2, np.array([length / 2, 0])
    return np.concatenate([end + tip * arc, -end - root * arc])


def _hinged(rng: Rng, parent: Pose, hinge: np.ndarray, heading: float, length: float) -> Pose:
    """The pose of a limb that swings about a place on its parent, and is foreshortened."""
    sway, tilt = swing(rng, rng.choice([0.1, 0.5, 1.1])), swing(rng, rng.uniform(0, 1))
    haste = rng.choice([1, 1, 1, 3])

    def pose(t: float) -> np.ndarray:
        linear = rotation(heading + float(sway(haste * t))) * (np.cos(tilt(t)), 1)
        local = np.column_stack([linear, hinge + linear[:, 0] * length / 2])
        return parent(t) @ np.vstack([local, (0, 0, 1)])

    return pose


def _figure(
    rng: Rng, size: float, footage: Callable[[], Footage], pose: Pose, plain: bool = False
) -> list[_Layer]:
    """A body of about `size` pixels and its limbs, from back to front."""
    paints = [_paint(rng, footage(), plain) for _ in range(3)]
    soft, shading = rng.random() < 0.75 and not plain, rng.uniform(0, 0.7) * (not plain)

    def layer(outline: np.ndarray, paint: int, pose: Pose, share: float) -> _Layer:
        look = _look(rng, outline, paints[paint:], shading, soft)
        return _layer(rng, look, pose, soft * rng.uniform(0, 0.3), share)

    body = sprites.outline(rng, size / 2 * np.array([1, rng.uniform(0.3 + 0.4 * plain, 1.2)]))
    layers = [layer(body, 0, pose, 1 + size / 30)]
    for _ in range(rng.choice([0, 1, 2, 3, 4]) if size < 120 else rng.choice([0, 1])):
        hinge, parent = 0.85 * body[rng.integers(len(body))], pose
        heading, behind = np.arctan2(hinge[1], hinge[0]) + rng.normal(), rng.random() < 0.4
        width, paint = max(1.5, size * log_uniform(rng, 0.04, 0.35)), int(rng.integers(3))
        for _ in range(rng.choice([1, 2, 2])):
            length, tip = size * rng.uniform(0.35, 0.8), width * rng.uniform(0.65, 1)
            parent = _hinged(rng, parent, hinge, heading, length)
            limb = layer(_capsule(length, width, tip), paint, parent, 0.8)
            layers.insert(0 if behind else len(layers), limb)
            hinge, heading, width = np.array([length / 2, 0]), 0.7 * rng.normal(), tip
            paint = paint if rng.random() < 0.6 else int(rng.integers(3))
    return layers


def _wander(rng: Rng, side: int, camera: Pose, spread: float) -> Pose:
    """The pose of a figure that roams, turns and leans in front of the camera."""
    home, roam = rng.normal(size=2) * spread * side, swing(rng, rng.choice([3, 15, 40, 80]), 2)
    speed = rng.normal(size=2) * rng.choice([0, 1, 4])
    angle, spin = rng.uniform(0, 7), rng.normal() * rng.choice([0, 0, 0.03, 0.12])
    turn, lean = swing(rng, rng.choice([0.05, 0.3, 0.8])), swing(rng, rng.uniform(0, 0.25), 2, 2)

    def pose(t: float) -> np.ndarray:
        linear = (np.eye(2) + lean(t)) @ rotation(angle + spin * t + float(turn(t)))
        place = home + roam(t) + speed * 12 * np.tanh(t / 12)
        return camera(t) @ np.vstack([np.column_stack([linear, place]), (0, 0, 1)])

    return pose


def _passing(rng: Rng, meeting: np.ndarray, camera: Pose) -> Pose:
    """The pose of a figure that walks over a `meeting` place at about the time 2."""
    heading, speed, when = rng.uniform(0, 7), log_uniform(rng, 1.5, 14), rng.normal(2, 1)
    angle, sway = heading * (rng.random() < 0.6), swing(rng, rng.choice([0, 1, 4]), 2)
    turn, miss = swing(rng, rng.choice([0, 0.3])), 2 * rng.normal(size=2)

    def pose(t: float) -> np.ndarray:
        way = rotation(heading)[:, 0] * 130 * np.tanh(speed * (t - when) / 130)
        local = np.column_stack([rotation(angle + float(turn(t))), meeting + miss + way + sway(t)])
        return camera(t) @ np.vstack([local, (0, 0, 1)])

    return pose


def _steady(rng: Rng, camera: Pose) -> Pose:
    """The pose of a figure that slides, and may turn, without leaning."""
    speed, turn = rng.normal(size=2) * rng.choice([2, 6]), swing(rng, rng.choice([0, 0, 0.4]))
    angle = rng.uniform(0, 7)

    def pose(t: float) -> np.ndarray:
        local = np.column_stack([rotation(angle + float(turn(t))), speed * 8 * np.tanh(t / 8)])
        return camera(t) @ np.vstack([local, (0, 0, 1)])

    return pose


def _camera(rng: Rng, side: int) -> Pose:
    """Puts the scene's origin near the middle of the frame, while it pans, shakes and zooms."""
    if rng.random() < 0.4:
        return lambda _: np.column_stack([np.eye(2), (side / 2, side / 2)])
    pan, shake = swing(rng, rng.choice([5, 30, 90]), 2), swing(rng, rng.choice([0, 1, 4]), 2)
    roll, zoom = swing(rng, rng.choice([0.02, 0.2])), swing(rng, rng.choice([0.03, 0.25]))
    return lambda t: np.column_stack(
        [np.exp(zoom(t)) * rotation(float(roll(t))), side / 2 + pan(t) + shake(9 * t)]
    )


def _cast(rng: Rng, side: int, footage: Callable[[], Footage]) -> list[_Layer]:
    """The ground, and then the figures from back to front."""
    camera, ground = _camera(rng, side), footage()(0)
    zoom = log_uniform(rng, 0.8, 1.8) * side / len(ground)
    ground = cv2.resize(ground, None, None, zoom, zoom, cv2.INTER_CUBIC)
    if rng.random() < 0.2:  # A dish or an arena.
        ground = cv2.convertScaleAbs(ground, None, rng.uniform(0, 0.3), rng.choice([0, 90, 170]))
    rgba: Any = cv2.cvtColor(ground, cv2.COLOR_RGB2RGBA)
    layers = [_layer(rng, lambda _: rgba, camera, rng.choice([0, 0, 0.05, 0.2]), 2)]
    kind = rng.choice(
        ["figures", "large", "plain", "herd", "pairs"], p=[0.48, 0.15, 0.12, 0.08, 0.17]
    )
    if kind == "plain":
        return layers + _figure(rng, rng.uniform(130, 300), footage, _steady(rng, camera), True)
    if kind in ("herd", "pairs"):  # Look-alikes, which the same random numbers draw.
        seed, size, paint = rng.integers(2**31), log_uniform(rng, 5, 40), footage()
        for meeting in rng.normal(size=(4, 2)).repeat(2, 0) * side / 8:
            herd = _wander(rng, side, camera, size / side)
            pose = herd if kind == "herd" else _passing(rng, meeting, camera)
            parts = _figure(np.random.default_rng(seed), size, lambda: paint, pose)
            layers += sorted(parts, key=lambda part: part.share)[-1 - seed % 3 :]
        return layers
    if kind == "large":
        layers += _figure(rng, rng.uniform(140, 280), footage, _wander(rng, side, camera, 0.08))
    for _ in range(rng.integers(1, 5)):
        layers += _figure(rng, log_uniform(rng, 20, 120), footage, _wander(rng, side, camera, 0.17))
    return layers


def _render(
    layers: list[_Layer], t: float, side: int, shutter: float
) -> tuple[Float[np.ndarray, "H W 3"], UInt8[np.ndarray, "H W"]]:
    """The picture, and the number of the layer that is on top at each pixel."""
    rgb, top = np.zeros((side, side, 3), np.float32), np.zeros((side, side), np.uint8)
    pixels = np.dstack(np.meshgrid(*[np.arange(side, dtype=np.float32)] * 2))
    for number, layer in enumerate(layers):
        pose = layer.pose(t)
        reach = abs(pose[:, :2]) @ layer.centre * 1.2 + 8 if number else np.full(2, 9 * side)
        low, high = np.clip([pose[:, 2] - reach, pose[:, 2] + reach], 0, side).astype(int)
        if (high <= low).any():
            continue
        box, look = np.s_[low[1] : high[1], low[0] : high[0]], layer.look(t)
        border = cv2.BORDER_CONSTANT if number else cv2.BORDER_REFLECT
        xy = layer.to_picture(t, pixels[box])
        rgba = cv2.remap(look, xy, None, cv2.INTER_LINEAR, borderMode=border).astype(np.float32)
        top[box][rgba[..., 3] > 127] = number
        motion, alpha = (layer.pose(t + shutter) - pose)[:, 2], cv2.merge([rgba[..., 3] / 255] * 3)
        colour = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB) * alpha
        rgb[box] = rgb[box] * (1 - smeared(alpha, motion)) + smeared(colour, motion)
    return rgb, top


def _places(rng: Rng, layer: _Layer, count: int) -> Float[np.ndarray, "P 2"]:
    """Pixels of a layer's picture. Limbs are marked at their ends more often than by chance."""
    inside = np.argwhere(layer.look(0)[..., 3] > 200)[:, ::-1]
    if not len(inside):
        return np.tile(layer.centre, (count, 1))
    drawn = inside[rng.integers(len(inside), size=(count, 6))]
    ends = drawn[np.arange(count), drawn[..., 0].argmax(1)]
    return np.where(rng.random((count, 1)) < 0.3, ends, drawn[:, 0]).astype(float)


def _poses(layer: _Layer, t: float, pixels: Float[np.ndarray, "P 2"]) -> Float[np.ndarray, "P 4"]:
    probes = pixels + _PROBE * np.array([[[0, 0]], [[1, 0]], [[0, 1]]])
    here, right, below = layer.to_frame(t, probes) @ np.array([1, 1j])
    turn = np.log((right - here - 1j * (below - here)) / (2 * _PROBE))
    return np.column_stack([here.real, here.imag, turn.imag, turn.real])


def _wrapped(change: Float[np.ndarray, "... 4"]) -> Float[np.ndarray, "... 4"]:
    """A difference of poses, with its angle brought between -pi and pi."""
    return change - 2 * np.pi * np.round(change / (2 * np.pi)) * np.array([0, 0, 1, 0])


def make_clip(
    rng: Rng, side: int, examples: Sequence[dict[str, Any]], frames: Sequence[float], points: int
) -> Clip:
    """The `frames` of a random scene, which may have gaps, painted from a dataset's `examples`."""
    layers = _cast(rng, side, functools.partial(random_footage, examples, rng))
    pace = log_uniform(rng, 0.15, 1.5)
    shutter, blur = rng.choice([0, 0.3, 0.7]) * pace, log_uniform(rng, 0.3, 1.5)
    grain, quality = rng.uniform(0, 3), int(rng.integers(35, 98))
    tint, flicker = sprites.recolour(rng, 0.7), swing(rng, rng.choice([0, 0.05, 0.3]))
    tint = np.full((3, 3), 1 / 3) @ tint if rng.random() < 0.15 else tint
    shade = 1 - rng.choice([0, 0, 0, 0.5]) * noise(rng, 6, side).clip(0, 1)[..., None]

    shares = np.array([layer.share for layer in layers])
    counts = rng.multinomial(points, shares / shares.sum())
    in_view = layers[0].to_picture(0, rng.uniform(0, side, (1, points, 2)))[0, : counts[0]]
    places = [in_view, *(_places(rng, x, n) for x, n in zip(layers[1:], counts[1:], strict=True))]
    owners = np.repeat(np.arange(len(layers)), counts)

    def frame(number: float) -> tuple[np.ndarray, ...]:
        t = pace * number
        rgb, top = _render(layers, t, side, shutter)
        rgb = cv2.GaussianBlur(cv2.transform(rgb * shade, tint * np.exp(flicker(t))), (0, 0), blur)
        rgb += grain * rng.standard_normal(rgb.shape, np.float32)
        rgb = decode_image(encode_jpeg(rgb.clip(0, 255).astype(np.uint8), quality), "a frame")
        now, before = (
            np.concatenate(
                [_poses(layer, when, x) for layer, x in zip(layers, places, strict=True)]
            )
            for when in (t, t - pace)
        )
        xy = np.round(now[:, :2]).astype(int)
        x, y = xy.clip(0, side - 1).T
        visible = (top[y, x] <= owners) & ((xy >= 0) & (xy < side)).all(1)
        return rgb, now.astype(np.float32), _wrapped(now - before).astype(np.float32), visible

    return Clip(*map(np.stack, zip(*map(frame, frames), strict=True)))
