"""From a hard mask to an alpha: soft and steady edges, which can be grown and feathered."""

import math
from typing import Any

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

Alpha = UInt8[np.ndarray, "H W"]
Rgb = UInt8[np.ndarray, "H W 3"]
Area = tuple[slice, slice]
Places = Float[np.ndarray, "N 2"]  # (x, y)
Values = Float[np.ndarray, " N"]

_CONTRAST = 40  # The distance between the two sides' colours at which they count by half.
_MEMORY = 0.6  # The previous alpha's share, where the picture is the same.
_SAME = 24  # The distance between colours at which that share has fallen to 1 / e.
_FLOW_SIDE, _LEAST_FLOW_SIDE = 256, 48


def around(alpha: Alpha, margin: float) -> Area | None:
    """The box of all that is not 0, widened by `margin`. None if there is nothing."""
    x, y, width, height = cv2.boundingRect(alpha)
    pad = math.ceil(margin)
    area = np.s_[max(y - pad, 0) : y + height + pad, max(x - pad, 0) : x + width + pad]
    return area if width else None


def smoothed(image: Any, sigma: float) -> Any:
    """A Gaussian blur, in a time that does not grow with `sigma`."""
    if sigma <= 4:
        return cv2.GaussianBlur(image, (0, 0), sigma)
    height, width = image.shape[:2]
    size = math.ceil(2 * width / sigma), math.ceil(2 * height / sigma)
    small = cv2.GaussianBlur(cv2.resize(image, size, interpolation=cv2.INTER_AREA), (0, 0), 2)
    return cv2.resize(small, (width, height))


def _shrunk(image: Any, factor: int) -> Any:
    """The means of whole squares, which OpenCV finds many times faster than for any other size."""
    height, width = (max(1, n // factor) for n in image.shape[:2])
    whole = image[: height * factor, : width * factor]
    return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)


def _sampled(image: Any, xy: Places, factor: int = 1) -> Float[np.ndarray, "N C"]:
    """Bilinear samples of an image that was `_shrunk` by `factor`."""
    places = ((xy + 0.5) / factor - 0.5).astype(np.float32)
    x, y = np.resize(places, (-(-len(xy) // 1024), 1024, 2)).T  # OpenCV limits a map's side.
    values = cv2.remap(image, x.T, y.T, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return values.reshape(x.size, -1)[: len(xy)].astype(np.float32)


def _coverage(rgb: Rgb, hard: Alpha, xy: Places, reach: int) -> tuple[Values, Values]:
    """Each colour's place between the background's and the object's, and how telling that is."""
    colours, share = _shrunk(rgb, reach), _shrunk(hard, reach) / np.float32(255)
    opaque = cv2.cvtColor(colours, cv2.COLOR_RGB2RGBA).astype(np.float32)  # Alpha sums the weights.

    def mean(weight: np.ndarray) -> Float[np.ndarray, "N 3"]:
        sums = _sampled(cv2.GaussianBlur(opaque * weight[..., None], (7, 7), 0), xy, reach)
        return 255 * sums[:, :3] / (sums[:, 3:] + 1e-12)

    front, back = (mean(np.square(np.square(x))) for x in (share, 1 - share))
    offset, direction = _sampled(rgb, xy) - back, front - back
    contrast = _dot(direction, direction) + 1e-3
    along = (_dot(offset, direction) / contrast).clip(0, 1)
    residual = offset - along[:, None] * direction
    return along, contrast / (contrast + 4 * _dot(residual, residual) + _CONTRAST**2)


def _dot(a: Float[np.ndarray, "N 3"], b: Float[np.ndarray, "N 3"]) -> Values:
    return np.einsum("nc,nc->n", a, b)


def _carried(rgb: Rgb, xy: Places, before: Rgb, alpha: Alpha) -> tuple[Values, Values]:
    """The previous alpha moved along the optical flow, and how well the colours match there."""
    factor = -(-max(rgb.shape) // _FLOW_SIDE)
    greys = [_shrunk(cv2.cvtColor(x, cv2.COLOR_RGB2GRAY), factor) for x in (rgb, before)]
    padding = [(0, max(0, _LEAST_FLOW_SIDE - n)) for n in greys[0].shape]
    estimator: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    estimator.setFinestScale(1)
    flow = estimator.calc(*(np.pad(grey, padding, "edge") for grey in greys), None)
    sources = xy + factor * _sampled(flow, xy, factor)
    error = _sampled(before, sources) - _sampled(rgb, xy)
    return _sampled(alpha, sources)[:, 0] / 255, np.exp(-_dot(error, error) / _SAME**2)


def soft(rgb: Rgb, inside: Bool[np.ndarray, "H W"], before: tuple[Rgb, Alpha] | None) -> Alpha:
    """A mask's alpha. It differs from the mask only in a narrow band along the outline.

    There it follows the picture's own edge, so far as the colours on the two sides differ. It is
    also mixed with the alpha of the frame `before`, which stops the outline from chattering.
    """
    alpha = inside * np.uint8(255)
    reach = max(2, round(min(inside.shape) / 270))
    if not (area := around(alpha, 8 * reach)):
        return alpha
    hard, rgb = alpha[area], rgb[area]
    wide = cv2.blur(hard, (2 * reach + 1,) * 2)
    band = np.nonzero((wide > 0) & (wide < 255))
    if not len(band[0]):
        return alpha
    nearness = np.sqrt(np.minimum(wide[band], ~wide[band]) / np.float32(128))
    values = cv2.GaussianBlur(hard, (0, 0), reach / 4)[band] / np.float32(255)
    xy = np.stack(band[::-1], 1, dtype=np.float32)
    coverage, telling = _coverage(rgb, hard, xy, reach)
    values += telling * nearness * (coverage - values)
    if before:
        earlier, alike = _carried(rgb, xy, before[0][area], before[1][area])
        values += _MEMORY * alike * nearness * (earlier - values)
    hard[band] = (255 * values).round()
    hard[band] = cv2.GaussianBlur(hard, (0, 0), reach / 6)[band]
    return alpha


def grown(alpha: Alpha, pixels: float) -> Alpha:
    """The outline moved outwards, or inwards if `pixels` is negative."""
    if not pixels or not (area := around(alpha, abs(pixels) + 2)):
        return alpha
    side = alpha[area] if pixels > 0 else ~alpha[area]
    moved: Any
    if abs(pixels) <= 8:  # Moves each level of a soft edge by itself.
        y, x = np.indices((2 * math.ceil(abs(pixels)) + 1,) * 2) - math.ceil(abs(pixels))
        moved = cv2.dilate(side, (np.hypot(x, y) <= abs(pixels) + 0.5).view(np.uint8))
    else:
        distance = cv2.distanceTransform((side < 128).view(np.uint8), cv2.DIST_L2, 5)
        moved = (255 * ((abs(pixels) + 1.5 - distance) / 2).clip(0, 1)).astype(np.uint8)
    alpha = alpha.copy()
    alpha[area] = moved if pixels > 0 else ~moved
    return alpha


def feathered(alpha: Alpha, pixels: float) -> Alpha:
    """The edge spread over a width of about `pixels`, half of it on each side."""
    if not pixels or not (area := around(alpha, pixels + 2)):
        return alpha
    alpha = alpha.copy()
    alpha[area] = smoothed(alpha[area], pixels / 4)
    return alpha
