"""Masks as people draw them."""

import itertools
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Bool, Int, UInt8
from PIL import Image

from dmp_jax.common.config import MAX_OBJECTS, check_limits
from dmp_jax.common.errors import InputError, size_of
from dmp_jax.media.indexed import PALETTE, VOID, open_mask

_MAX_PLAIN_ID = 63  # In a grey mask, brighter values than this may be soft edges.
_SAME_COLOUR = 24  # How far a colour may be from a mix of two others and still count as one.
_SAME_IN_JPEG = 64
_JPEG_NOISE = 4
_SPECK = 8  # Pixels. Fewer of one colour are an artefact where three colours meet.


def checked_mask(mask: np.ndarray, size: tuple[int, ...]) -> UInt8[np.ndarray, "H W"]:
    """`mask` as uint8, if it marks at least one object in a frame of `size`."""
    mask = np.asarray(mask)
    if mask.ndim != 2 or mask.dtype.kind not in "biu":
        raise InputError(
            f"a mask must hold integer ids of shape (H, W), not {mask.dtype} {mask.shape}"
        )
    if mask.shape != size:
        raise InputError(f"the mask is {size_of(mask.shape)}, but the frames are {size_of(size)}")
    if not mask.any():
        raise InputError("the mask marks no object: all of it is background")
    if mask.min() < 0 or mask.max() > 255:
        raise InputError(f"ids must lie between 0 and 255, not {mask.min()} to {mask.max()}")
    mask = mask.astype(np.uint8)
    check_limits(size, len(np.flatnonzero(np.bincount(mask.ravel())[1:])))
    return mask


def read_mask(path: str | Path) -> UInt8[np.ndarray, "H W"]:
    """The objects that a person marked in an image, as ids on a background of 0.

    Palette indices, grey levels and DAVIS colours are kept as ids; other colours are numbered from
    1. A lone white object and a cut-out become id 1. Void (255 beside ids) becomes background, and
    soft edges go to the nearer side.
    """
    path = Path(path)
    image, lossy = open_mask(path)
    if image.mode in ("I;16", "I;16B", "I", "F"):
        values = np.asarray(image).astype(float)
        scale = 255 / values.max() if values.max() > 255 or (values % 1).any() else 1
        image = Image.fromarray(np.clip(values * scale, 0, 255).round().astype(np.uint8))
    if image.mode == "P" and _holds_ids(image):
        return _without_void(np.array(image))

    rgba = np.asarray(image.convert("RGBA"))
    rgb, alpha = rgba[..., :3], rgba[..., 3]
    if alpha.min() < alpha.max() / 2:
        opaque = alpha > alpha.max() / 2
        rgb = rgb * opaque[..., None]
        if _flat(rgb)[opaque].mean() < 0.5 or not rgb.any():
            return opaque.astype(np.uint8)  # A cut-out of a picture, or black paint.
    grey = rgb[..., 0]
    if (
        not lossy
        and (rgb == rgb[..., :1]).all()
        and ((grey <= _MAX_PLAIN_ID) | (grey == VOID)).all()
    ):
        return _without_void(grey.copy())
    return _from_colours(rgb, lossy, path)


def _holds_ids(image: Image.Image) -> bool:
    """Whether indices are ids, as tools write them, and not an editor's table of colours."""
    used = np.unique(np.asarray(image))
    colours = np.zeros((256, 3), np.uint8)
    colours.flat[: len(image.getpalette() or ())] = image.getpalette() or ()
    if (colours[used] == PALETTE[used]).all():
        return True
    grey = (colours[used] == colours[used, :1]).all()
    blank = not colours[0].any() or image.info.get("transparency") == 0
    solid = np.unique(np.asarray(image)[_flat(np.asarray(image))])
    return blank and used[0] == 0 and not grey and len(used) <= 2 * len(solid)


def _without_void(ids: UInt8[np.ndarray, "H W"]) -> UInt8[np.ndarray, "H W"]:
    void = ids == VOID
    ids[void] = 0
    return ids if ids.any() else void.astype(np.uint8)


def _flat(image: UInt8[np.ndarray, "H W *C"], noise: int = 0) -> Bool[np.ndarray, "H W"]:
    """Pixels whose eight neighbours all have their colour, to within `noise`."""
    spread = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return np.atleast_3d(spread).max(-1) <= noise


def _distance_to_mixes(colours: Int[np.ndarray, "N 3"], paints: list[np.ndarray]) -> np.ndarray:
    """How far each colour is from the nearest mix of two paints."""
    nearest = np.full(len(colours), np.inf)
    for a, b in itertools.combinations_with_replacement(paints, 2):
        share = np.clip((colours - a) @ (b - a) / max((b - a) @ (b - a), 1), 0, 1)
        nearest = np.minimum(
            nearest, np.linalg.norm(colours - a - share[:, None] * (b - a), axis=1)
        )
    return nearest


def _paints(rgb: UInt8[np.ndarray, "H W 3"], lossy: bool, path: Path) -> list[np.ndarray]:
    """The colours that were painted, black first, without the mixes at their edges."""
    codes = rgb @ np.array([1 << 16, 1 << 8, 1], np.int32)
    _, first, index, counts = np.unique(codes, True, True, True)
    colours = rgb.reshape(-1, 3)[first].astype(int)
    flat = np.bincount(index[_flat(rgb, _JPEG_NOISE * lossy)], minlength=len(colours))
    black = colours.max(1) <= _SAME_COLOUR
    if max(flat.sum(), counts[black].sum()) < 0.3 * codes.size:
        raise InputError(f"{path} looks like a picture, not a mask: it has no flat colours")
    if not black[0]:
        raise InputError(f"{path} has no background: make that black or transparent")

    paints = [colours[0]]
    solid = np.flatnonzero(flat >= (1 if lossy else counts / 2))
    for colour in colours[solid[np.argsort(-flat[solid])]]:
        if np.linalg.norm(colour - paints, axis=1).min() > (_SAME_IN_JPEG if lossy else 0):
            paints.append(colour)
        if len(paints) > MAX_OBJECTS + 1:
            raise InputError(f"{path} has more than {MAX_OBJECTS} colours, the limit on objects")
    # A thin stroke has no flat inside, but neither is it a mix of the other paints.
    strokes = colours[counts >= (1 if len(paints) == 1 else _SPECK)]
    while len(strokes) and len(paints) <= (1 if lossy else MAX_OBJECTS):
        gaps = _distance_to_mixes(strokes, paints)
        if gaps.max() <= _SAME_COLOUR:
            break
        paints.append(strokes[gaps.argmax()])
        strokes = strokes[gaps > _SAME_COLOUR]
    return paints[:1] + sorted(paints[1:], key=lambda colour: tuple(colour[::-1]))


def _from_colours(rgb: UInt8[np.ndarray, "H W 3"], lossy: bool, path: Path) -> np.ndarray:
    """Gives each pixel the paint that is closest in colour among those that lie near it."""
    paints = _paints(rgb, lossy, path)
    index = np.zeros(rgb.shape[:2], np.uint8)
    best = np.full(rgb.shape[:2], np.inf, np.float32)
    for number, paint in enumerate(paints):
        gap = np.linalg.norm(rgb - paint.astype(np.float32), axis=-1)
        pure = gap <= (_SAME_COLOUR if lossy else 0)
        away = cv2.distanceTransform((~pure).view(np.uint8), cv2.DIST_L2, 3)
        cost = gap + np.minimum(away, 64) * 2
        index[cost < best] = number
        best = np.minimum(best, cost)

    colours = np.array(paints)
    davis = (colours[:, None] == PALETTE).all(-1)
    if davis.any(1).all() and len(colours) > 1 and not (colours[1:] == colours[1:, :1]).all():
        return _without_void(davis.argmax(1).astype(np.uint8)[index])
    if len(colours) > 2 and not lossy and (colours == colours[:, :1]).all():
        return np.r_[0, colours[1:, 0]].astype(np.uint8)[index]
    return index
