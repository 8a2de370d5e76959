"""Finds the objects in a painted mask: one for each flat colour, with no regard to soft edges."""

import cv2
import numpy as np
from jaxtyping import Bool, Int, UInt8

from dmp_jax.common.config import MAX_OBJECTS
from dmp_jax.common.errors import InputError

Colour = tuple[int, ...]  # Red, green, blue.
Colours = Int[np.ndarray, "N 4"]
Picture = UInt8[np.ndarray, "H W 4"]

WHITE = (255, 255, 255)
SAME_COLOUR = 32  # Colours that differ by no more in any channel are one.
_NOISE = 8  # What compression adds to a flat colour.
_SPECK = 8  # Fewer pixels of a colour are a slip, not a stroke.


def flat(image: UInt8[np.ndarray, "H W *C"], noise: int = 0) -> Bool[np.ndarray, "H W"]:
    """Pixels whose eight neighbours all have their colour, to within `noise`."""
    spread = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return np.atleast_3d(spread).max(-1) <= noise


def near(inside: Bool[np.ndarray, "H W"]) -> Bool[np.ndarray, "H W"]:
    """Those pixels, and all within two of them."""
    return cv2.dilate(inside.view(np.uint8), np.ones((5, 5), np.uint8)) > 0


def _like(
    image: Picture, colour: np.ndarray, within: float = SAME_COLOUR
) -> Bool[np.ndarray, "H W"]:
    return cv2.inRange(image, colour - float(within), colour + float(within)) > 0


def _distance(inside: Bool[np.ndarray, "H W"]) -> np.ndarray:
    return cv2.distanceTransform((~inside).view(np.uint8), cv2.DIST_L2, 3)


def _background(image: Picture) -> Int[np.ndarray, " 4"]:
    """Black, unless the image's edge is white."""
    edge = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])[None]
    black, white = np.array([0, 0, 0, 255]), np.full(4, 255)
    paper, has_black = _like(edge, white).mean(), _like(image, black).any()
    if paper > (0.75 if has_black else 0.25):
        return white
    if not has_black:
        raise InputError("it has no background: make that black, white or transparent")
    if paper > 0.5:
        raise InputError("it may be black on white or white on black: make its background clear")
    return black


def _off_blends(colour: np.ndarray, paints: Colours) -> float:
    """How far a colour is from the nearest blend of two paints."""
    offsets, spans = (colour - paints)[:, None], paints - paints[:, None]
    shares = (offsets * spans).sum(-1) / np.maximum((spans * spans).sum(-1), 1)
    return abs(offsets - shares.clip(0, 1)[..., None] * spans).max(-1).min(initial=255)


def _by_frequency(pixels: UInt8[np.ndarray, "N 4"]) -> tuple[Colours, np.ndarray]:
    codes, counts = np.unique(pixels.view(np.uint32), return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return codes[order, None].view(np.uint8).astype(int), counts[order]


def _paints(image: Picture, background: np.ndarray) -> Colours | None:
    """The background and each painted colour, or None for a photograph."""
    from scipy import ndimage  # Slow to import.

    marked, smooth = ~_like(image, background), flat(image, _NOISE)
    paints, rest, (colours, _) = [background], marked.copy(), _by_frequency(image[marked & smooth])
    while len(colours) and len(paints) <= MAX_OBJECTS + 1:
        area = rest & _like(image, colours[0])
        if smooth[area].sum() > 0.1 * area.sum():
            paints.append(colours[0])
            rest &= ~area
        colours = colours[abs(colours - colours[0]).max(1) > SAME_COLOUR]
    # A thin stroke has no flat inside. It stands alone, or else is no blend at a paint's edge.
    shaded = marked & ~np.any([_like(image, paint, _NOISE) for paint in paints], 0)
    _, parts = cv2.connectedComponents(near(marked).view(np.uint8))
    alone = marked & ~np.isin(parts, parts[marked & ~rest])
    colours, counts = _by_frequency(image[rest & ~near(marked & ~rest)])
    strokes = list(colours[counts >= _SPECK])
    for where in ndimage.value_indices(parts * alone, ignore_value=0).values():
        if len(pixels := image[where].astype(int)) >= _SPECK or len(paints) == 1:
            strokes.append(pixels[abs(pixels - background).sum(1).argsort()[len(pixels) * 3 // 4]])
            shaded[where] = abs(pixels - strokes[-1]).max(1) > SAME_COLOUR / 2
    # A median leaves a soft edge as it is, but not the grain of a photograph.
    grain = cv2.absdiff(image, cv2.medianBlur(image, 5)).max(-1) > 1
    if (grain & ~near(~shaded)).sum() > 0.08 * marked.sum():
        return None
    for colour in sorted(strokes, key=lambda colour: -abs(colour - background).sum()):
        if len(paints) <= MAX_OBJECTS + 1 and _off_blends(colour, np.array(paints)) > SAME_COLOUR:
            paints.append(colour)
    if len(paints) > MAX_OBJECTS + 1:
        raise InputError(f"it has more than {MAX_OBJECTS} colours, the limit on objects")
    return np.array(paints[:1] + sorted(paints[1:], key=lambda colour: tuple(colour[::-1])))


def _labels(image: Picture, paints: Colours) -> UInt8[np.ndarray, "H W"]:
    """Gives each pixel the paint that is closest in colour, among those that lie near it."""
    labels, sure = np.zeros(image.shape[:2], np.uint8), np.zeros(image.shape[:2], bool)
    soft = not np.any([_like(image, paint) for paint in paints], 0).all()
    for number, paint in enumerate(paints):
        area = _like(image, paint) & ~sure
        if soft and _off_blends(paint, np.delete(paints, number, 0)) <= SAME_COLOUR:
            area &= flat(image, 2)  # Grey also occurs along the edge of white.
        labels[area], sure = number, sure | area
    costs = [
        np.linalg.norm(image[~sure] - paint, axis=-1)
        + 4 * _distance(sure & (labels == number))[~sure].clip(0, 64)
        for number, paint in enumerate(paints)
    ]
    labels[~sure] = np.argmin(costs, 0)
    return labels


def _without_outlines(labels: UInt8[np.ndarray, "H W"], count: int) -> UInt8[np.ndarray, "H W"]:
    """A colour that rings larger ones is their outline. Its pixels go to the nearer side."""
    contact = np.zeros((count, count))
    for a, b in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
        np.add.at(contact, (a[a != b], b[a != b]), 1)
    contact += contact.T
    areas = np.bincount(labels.ravel(), minlength=count)
    rings = contact[1:, 1:] > 0.8 * contact[1:].sum(1)
    outlines = 1 + np.flatnonzero(rings @ areas[1:] > 2 * areas[1:])
    if len(outlines):
        line, others = np.isin(labels, outlines), np.setdiff1d(range(count), outlines)
        labels[line] = others[np.argmin([_distance(labels == k)[line] for k in others], 0)]
    return labels


def read_paint(image: Picture) -> tuple[UInt8[np.ndarray, "H W"], Int[np.ndarray, "L 3"]]:
    """Labels from 0, the background, and each one's colour. A cut-out counts as white."""
    opaque = image[..., 3] > image[..., 3].max() / 2
    image = np.dstack([image[..., :3], np.full_like(opaque, 255, np.uint8)]) * opaque[..., None]
    layer = not opaque.all()
    paints = _paints(image, np.zeros(4, int) if layer else _background(image))
    if layer and (paints is None or (len(paints) > 2 and flat(image)[opaque].mean() < 0.5)):
        return opaque.astype(np.uint8), np.array([(0, 0, 0), WHITE])
    if paints is None:
        raise InputError("it looks like a picture: a mask has flat colours, or a clear background")
    labels = _without_outlines(_labels(image, paints), len(paints))
    used = np.union1d(labels, [0])
    return np.searchsorted(used, range(256)).astype(np.uint8)[labels], paints[used, :3]
