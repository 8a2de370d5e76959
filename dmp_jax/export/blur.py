"""The video with its objects blurred. Where the tracker is unsure, more is hidden, not less."""

import collections
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from dmp_jax.export import edges
from dmp_jax.export.formats import Options
from dmp_jax.export.pictures import write_pictures
from dmp_jax.export.tracks import Tracks, present
from dmp_jax.media.frames import Frame
from dmp_jax.tracking.result import DOUBTFUL, Result

_GAP_SECONDS, _MOST_GAP_FRAMES = 0.5, 15  # How far an outline is carried from a sure frame.
_SHRUNK = 0.6  # Of its usual area, below which a mask has probably lost a part.
_MARGIN, _LEAST_MARGIN = 0.1, 4  # Of the square root of the area; and in pixels.
_STRENGTH = 1 / 7  # The blur's sigma, as a share of the object's length.
_BACKGROUND = 1 / 20  # The same for all else, as a share of the frame's shorter side.


class _Outline(NamedTuple):
    """An object's outer contours, which have no holes."""

    contours: Sequence[Any]
    area: int
    confidence: float


_Outlines = dict[int, _Outline]


def _outlines(result: Result) -> _Outlines:
    return {
        number: _Outline(
            cv2.findContours(inside.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0],
            int(np.count_nonzero(inside)),
            result.confidence[number],
        )
        for number, inside in present(result)
    }


def _in_context(
    pairs: Iterable[tuple[Frame, Result | None]], reach: int
) -> Iterator[tuple[Frame, bool, list[_Outlines]]]:
    """Each frame, whether it was tracked, and the outlines within `reach` frames of it."""
    window: collections.deque[_Outlines] = collections.deque([{}] * reach, 2 * reach + 1)
    waiting: collections.deque[tuple[Frame, bool]] = collections.deque()
    for pair in itertools.chain(pairs, [None] * reach):
        window.append(_outlines(pair[1]) if pair and pair[1] else {})
        waiting.extend([(pair[0], pair[1] is not None)] if pair else [])
        if len(window) == window.maxlen:
            yield *waiting.popleft(), list(window)


def _cover(window: list[_Outline | None]) -> list[Any]:
    """The contours that hide an object in the middle frame of `window`.

    If its own are missing, doubtful or shrunk, the cover also spans from the nearest sure ones
    before to the nearest after.
    """
    middle, usual = len(window) // 2, np.median([x.area for x in window if x])
    whole = [x if x and x.area >= _SHRUNK * usual else None for x in window]
    own = window[middle]
    if own and whole[middle] and own.confidence >= DOUBTFUL:
        return list(own.contours)
    ends = [own] if own else []
    for side in (whole[:middle][::-1], whole[middle + 1 :]):
        ends += sorted(filter(None, side), key=lambda x: x.confidence < DOUBTFUL)[:1]
    return [cv2.convexHull(np.concatenate([c for x in ends for c in x.contours]))]


def _blend(canvas: edges.Rgb, alpha: edges.Alpha, sigma: float) -> None:
    """Blurs `canvas` under `alpha`. Only coarse averages are kept, so it cannot be sharpened."""
    if area := edges.around(alpha, 0):
        weight = alpha[area] * np.float32(1 / 255)
        blurred = edges.smoothed(canvas[area], max(sigma, 4.5))
        canvas[area] = cv2.blendLinear(blurred, canvas[area], weight, 1 - weight)


def _beyond(alpha: edges.Alpha, pixels: float, feather: float) -> edges.Alpha:
    """A hard `alpha`, grown in place by `pixels`, and only then fading out."""
    if area := edges.around(alpha, pixels + feather):
        distance = cv2.distanceTransform(~alpha[area], cv2.DIST_L2, 5)
        alpha[area] = 255 * ((pixels + feather - distance) / feather).clip(0, 1)
    return alpha


def _objects_hidden(tracks: Tracks, options: Options) -> Iterator[Frame]:
    reach = min(math.ceil(_GAP_SECONDS * tracks.video.rate), _MOST_GAP_FRAMES)
    for frame, tracked, window in _in_context(tracks.gapless(), reach):
        canvas, size = frame.rgb.copy(), frame.rgb.shape[:2]
        if not tracked:
            _blend(canvas, np.full(size, 255, np.uint8), _BACKGROUND * min(size))
        for number in sorted({number for outlines in window for number in outlines}):
            alpha = np.zeros(size, np.uint8)
            for contour in _cover([outlines.get(number) for outlines in window]):
                cv2.fillPoly(alpha, [contour], (255,))
            margin = max(_MARGIN * math.sqrt(np.count_nonzero(alpha)), _LEAST_MARGIN)
            sigma = _STRENGTH * max(cv2.boundingRect(alpha)[2:])
            _blend(
                canvas,
                _beyond(alpha, max(margin + options.grow, 0), margin + options.feather),
                sigma,
            )
        yield frame._replace(rgb=canvas)


def _background_hidden(tracks: Tracks, options: Options) -> Iterator[Frame]:
    """Here the safe side is the other one: only the masks as they are stay sharp."""
    for frame, result in tracks.gapless():
        canvas, size = frame.rgb.copy(), frame.rgb.shape[:2]
        kept = (result.mask > 0) * np.uint8(255) if result else np.zeros(size, np.uint8)
        kept = edges.grown(kept, options.grow)
        feather = _LEAST_MARGIN + options.feather
        kept = np.minimum(kept, edges.feathered(edges.grown(kept, -feather / 2), feather))
        _blend(canvas, ~kept, _BACKGROUND * min(size))
        yield frame._replace(rgb=canvas)


def write(path: Path, tracks: Tracks, options: Options) -> None:
    """A frame in a gap, which was not tracked, is blurred all over."""
    frames = (_background_hidden if options.invert else _objects_hidden)(tracks, options)
    write_pictures(path, tracks.video, frames, options.sound)
