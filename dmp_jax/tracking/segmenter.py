"""Turns clicks and a box into one object's mask, with SAM 2.1.

SAM learned from human labels. It stands in for the user's brush, and sees only the marked frame.
"""

import functools
import hashlib
import threading
from collections.abc import Sequence
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Bool, Float, UInt8

from dmp_jax.common import devices
from dmp_jax.common.config import SAM_TINY
from dmp_jax.common.errors import InputError
from dmp_jax.common.weightfile import Variables
from dmp_jax.encoders.embedder import standardise
from dmp_jax.encoders.sam import checkpoint, mask_decoder
from dmp_jax.encoders.sam.hiera import Embedding, HieraShape, ImageEncoder
from dmp_jax.encoders.sam.mask_decoder import MaskDecoder, Prompt
from dmp_jax.media import scaling
from dmp_jax.media.frames import checked_frame
from dmp_jax.prompts.boxes import Box, box_around, checked_boxes, filled
from dmp_jax.prompts.clicks import Click, checked_list

Pixels = Bool[np.ndarray, "H W"]

_SEEN_AT = (896, 896)  # SAM was trained at 1024, which its windows do not divide without padding.
_SMALL = 1 / 16  # An object shorter than this share of the frame is seen in a crop.
_TOKENS = 16  # Prompts are padded to multiples of it, so that few sizes are compiled.
_KEPT = 4  # Embeddings.
_SURE = 8.0  # The logit of a given mask.


@functools.partial(jax.jit, static_argnums=(0, 1))
def _embed(shape: HieraShape, dtype: str, weights: Variables, rgb: UInt8[Array, "H W 3"]) -> Any:
    return ImageEncoder(shape, dtype).apply(weights, standardise(rgb))


@functools.partial(jax.jit, static_argnums=0)
def _decode(
    dtype: str, weights: Variables, image: Embedding, prompt: Prompt
) -> Float[Array, "h w"]:
    """The logits of one of SAM's four masks.

    To correct a mask, it is the one that obeys most clicks with the least change. Otherwise it is
    the one that SAM's own predictor would pick.
    """
    decoded: Any = MaskDecoder(dtype).apply(weights, image, prompt)
    masks, quality = decoded
    stable = (masks[..., 0] > 0.05).sum() >= 0.98 * (masks[..., 0] > -0.05).sum()
    plain = (prompt.kinds < mask_decoder.END).sum() > 1
    usual = jnp.where(stable & plain, 0, 1 + quality[1:].argmax())

    cells = (prompt.xy[:, ::-1] * jnp.array(masks.shape[:2]) - 0.5).T
    at_clicks = jax.vmap(lambda x: map_coordinates(x, [*cells], 1, "nearest"), -1)(masks)
    obeyed = ((at_clicks > 0).astype(int) == prompt.kinds).sum(1)
    found, earlier = masks > 0, prompt.logits[..., None] > 0
    kept = (found & earlier).sum((0, 1)) / (1 + (found | earlier).sum((0, 1)))
    return masks[..., jnp.where(prompt.has_logits, (obeyed + kept).argmax(), usual)]


def _region(around: Box | None, size: tuple[int, ...]) -> tuple[slice, slice]:
    """The frame or, for a small object, a crop. Its place is rounded, so that it seldom changes."""
    if around is None:
        return np.s_[0 : size[0], 0 : size[1]]
    low, high = np.array(around[1::-1]), np.array(around[:1:-1]) + 1
    if (high - low).max() > _SMALL * max(size[:2]):
        return _region(None, size)
    extent = np.minimum(2 ** np.ceil(np.log2(max(4 * (high - low).max(), 128))), size[:2])
    corner = np.round(2 * (low + high - extent) / extent) * extent / 4
    corner = np.clip(corner, 0, size[:2] - extent)
    rows, columns = (slice(int(a), int(a + n)) for a, n in zip(corner, extent, strict=True))
    return rows, columns


def _pixel(click: Click, size: tuple[int, ...]) -> tuple[int, int]:
    """Its row and column."""
    return min(round(click.y), size[0] - 1), min(round(click.x), size[1] - 1)


def _mended(earlier: Pixels, found: Pixels, clicks: Sequence[Click]) -> Pixels:
    """Of the difference between two masks, only the connected parts under the clicks are taken."""
    mended = earlier.copy()
    for click in clicks:
        pixel = _pixel(click, earlier.shape)
        if earlier[pixel] != click.inside == found[pixel]:
            parts = (found > earlier if click.inside else found < earlier).view(np.uint8)
            cv2.floodFill(parts, None, pixel[::-1], 2)  # type: ignore[call-overload]
            mended[parts == 2] = click.inside
    return mended


class Segmenter:
    """Draws an object's mask from clicks and a box. Later prompts in a frame reuse its encoding.

    Args:
        model: A SAM 2.1 checkpoint: a hub name or a folder.
        dtype: The type of matrix products, as in `Config`.
    """

    def __init__(self, model: str = SAM_TINY, dtype: str = "auto") -> None:
        devices.use_compilation_cache()
        sam = checkpoint.load(model)
        self._shape, self._dtype = sam.shape, devices.product_dtype(dtype)
        self._encoder, self._decoder = jax.device_put((sam.encoder, sam.decoder))
        self._embeddings: dict[bytes, Embedding] = {}
        self._lock = threading.Lock()

    def encode(self, frame: UInt8[np.ndarray, "H W 3"]) -> Embedding:
        """Encodes a frame. Call it while the user aims, and the click is answered sooner."""
        frame = np.ascontiguousarray(checked_frame(frame))
        key = hashlib.sha256(frame.data).digest() + repr(frame.shape).encode()
        with self._lock:
            if (found := self._embeddings.pop(key, None)) is None:
                rgb = scaling.resize_frame(frame, _SEEN_AT)
                found = jax.block_until_ready(_embed(self._shape, self._dtype, self._encoder, rgb))
            self._embeddings = dict([*self._embeddings.items(), (key, found)][-_KEPT:])
        return found

    def segment(
        self,
        frame: UInt8[np.ndarray, "H W 3"],
        clicks: Sequence[Sequence[float]] = (),
        box: Sequence[float] | None = None,
        mask: Pixels | None = None,
    ) -> Pixels:
        """One object's pixels.

        Args:
            frame: An RGB image.
            clicks: Each (x, y) on the object, or (x, y, 0) on something else.
            box: (x0, y0, x1, y1) around it.
            mask: A mask for the clicks to correct, in place of a box. It changes only in the parts
                that they point at.
        """
        size = checked_frame(frame).shape[:2]
        marks = checked_list(clicks, size)
        corners = None if box is None else checked_boxes([box], size)[1]
        if mask is not None and np.shape(mask) != size:
            raise InputError(f"the mask must have the frame's shape {size}, not {np.shape(mask)}")
        earlier = np.ascontiguousarray(mask, bool) if mask is not None and np.any(mask) else None
        if not (corners or any(x.inside or earlier is not None for x in marks)):
            raise InputError("an object needs a box, or a click on it")

        def region(pixels: Pixels | None) -> tuple[slice, slice]:
            places = [click[:2] for click in marks] + (
                [corners[:2], corners[2:]] if corners else []
            )
            if pixels is not None and pixels.any():
                places += np.reshape(box_around(pixels), (2, 2)).tolist()
            low, high = np.min(places, 0).astype(int), np.max(places, 0).astype(int)
            return _region((*low, *high), size)

        if earlier is not None and marks:
            # Told only what is not the object, SAM would let go of all of it.
            taking = any(earlier[_pixel(x, size)] and not x.inside for x in marks)
            hint = box_around(earlier) if taking else None
            found = self._predict(np.asarray(frame), region(earlier), marks, hint, earlier)
            return _mended(earlier, found, marks)
        first = region(None) if corners else _region(None, size)
        found = self._predict(np.asarray(frame), first, marks, corners)
        if corners:  # A box of a few pixels may have no finer answer than itself.
            return found if found.any() else filled(corners, size)
        closer = region(found)
        return found if closer == first else self._predict(np.asarray(frame), closer, marks)

    def _predict(
        self,
        frame: UInt8[np.ndarray, "H W 3"],
        region: tuple[slice, slice],
        clicks: Sequence[Click],
        box: Box | None = None,
        earlier: Pixels | None = None,
    ) -> Pixels:
        image, extent = self.encode(frame[region]), frame[region].shape[1::-1]
        places = [(x + 0.5, y + 0.5, int(inside)) for x, y, inside in clicks]
        if box:
            places += [(*box[:2], mask_decoder.TOP_LEFT)]
            places += [(box[2] + 1, box[3] + 1, mask_decoder.BOTTOM_RIGHT)]
        places += [(0, 0, mask_decoder.END)]
        table = np.array(places + [(0, 0, mask_decoder.UNUSED)] * (-len(places) % _TOKENS))
        xy = (table[:, :2] - (region[1].start, region[0].start)) / extent
        share = np.zeros(image.fine.shape[:2], np.float32)
        if earlier is not None:
            given = earlier[region] * np.uint8(255)
            share += cv2.resize(given, share.shape[::-1], interpolation=cv2.INTER_AREA) / 255
        prompt = Prompt(xy, table[:, 2].astype(int), _SURE * (2 * share - 1), earlier is not None)  # type: ignore[arg-type]
        logits = np.asarray(_decode(self._dtype, self._decoder, image, prompt))
        found = np.zeros(frame.shape[:2], bool)
        found[region] = cv2.resize(logits, extent) > 0
        return found


@functools.lru_cache(1)
def shared_segmenter(model: str, dtype: str) -> Segmenter:
    """The one `Segmenter` that all trackers with these settings use."""
    return Segmenter(model, dtype)
