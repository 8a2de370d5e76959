"""Masks as users give them: an array of ids, or an image that stores ids or is painted."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import UInt8
from PIL import Image

from dmp_jax.common.config import check_limits
from dmp_jax.common.errors import InputError, blaming, size_of
from dmp_jax.media.indexed import NO_VOID, PALETTE, VOID, ids_in, open_mask
from dmp_jax.prompts.paint import SAME_COLOUR, Colour, flat, near, read_paint


class Drawing(NamedTuple):
    """An image's objects: the ids that they have on their own, and the colour of each.

    The ids are `stored` if the file itself says them. Otherwise only the colours count.
    """

    mask: UInt8[np.ndarray, "H W"]
    colours: dict[int, Colour]
    stored: bool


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


def fitted(mask: np.ndarray, size: tuple[int, ...]) -> UInt8[np.ndarray, "H W"]:
    """The same for a file's mask. Tools round a 16:9 width to 853 or 854, so it may be 1 off."""
    if abs(np.subtract(mask.shape, size)).max() == 1:
        mask = cv2.resize(mask, size[::-1], interpolation=cv2.INTER_NEAREST)
    return checked_mask(mask, size)


def read_mask(path: str | Path) -> UInt8[np.ndarray, "H W"]:
    """The objects that an image marks, as ids on a background of 0.

    Palette indices, grey levels and DAVIS colours are kept as ids. Other colours are numbered from
    1, so a lone white object or a cut-out is 1.
    """
    return read_drawing(Path(path)).mask


def read_drawing(path: Path) -> Drawing:
    """The same, with the objects' colours."""
    image = open_mask(path)
    if image.mode in ("I;16", "I;16B", "I", "F"):
        values = np.nan_to_num(np.asarray(image).astype(float))
        scale = 255 / values.max() if values.max() > 255 or (values % 1).any() else 1
        image = Image.fromarray(np.clip(values * scale, 0, 255).round().astype(np.uint8))
    rgba = np.asarray(image.convert("RGBA"))
    grey = rgba[..., 0]
    with blaming(path):
        if image.mode == "P" and (PALETTE[image] == rgba[..., :3]).all():
            return _stored(np.asarray(image), PALETTE, void=NO_VOID not in image.info)
        if (rgba[..., 1:3] == rgba[..., :1]).all() and rgba[..., 3].all() and _holds_ids(grey):
            return _stored(grey, np.arange(256)[:, None].repeat(3, 1))
        labels, colours = read_paint(rgba)
    ids, davis = np.arange(len(colours)), (colours[1:, None] == PALETTE[1:]).all(-1)
    if (colours == colours[:, :1]).all() and (colours[1:] > SAME_COLOUR).all():
        ids[1:] = colours[1:, 0] if (colours[1:] < 255 - SAME_COLOUR).any() else 1
    elif davis.any(1).all():
        return _stored(np.r_[0, 1 + davis.argmax(1)][labels], PALETTE)
    elif image.mode == "P":
        indices = [np.bincount(np.asarray(image)[labels == k]).argmax() for k in ids[1:]]
        ids[1:] = indices if all(indices) else ids[1:]
    named = dict(zip(ids[1:].tolist(), map(tuple, colours[1:].tolist()), strict=True))
    return Drawing(ids.astype(np.uint8)[labels], named, stored=False)


def _stored(ids: np.ndarray, palette: np.ndarray, void: bool = True) -> Drawing:
    if void and ids.max() == VOID:
        ids = ids * (ids != VOID) if len(ids_in(ids)) > 1 else ids > 0
    ids = ids.astype(np.uint8)
    return Drawing(ids, {k: tuple(palette[k].tolist()) for k in ids_in(ids)}, stored=True)


def _holds_ids(grey: UInt8[np.ndarray, "H W"]) -> bool:
    """Nobody paints in levels too dark to see, so beside areas of those, white is void."""
    unseen = flat(grey) & (grey > 0) & (grey <= SAME_COLOUR)
    if grey.min() > 0 or 4 * unseen.sum() < (grey > SAME_COLOUR).sum():
        hard = np.isin(grey, grey[flat(grey)]).all()
        return bool(hard and grey.min() == 0 and grey.max() < 255 - SAME_COLOUR)
    if grey.max() == VOID and not (grey[near(unseen)] == VOID).any():
        raise InputError("it has white apart from areas too dark to see: erase one or the other")
    return True
