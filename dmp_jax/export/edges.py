"""From a hard mask to an alpha: soft and steady edges, which can be grown and feathered."""

import math
from typing import Any

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

Alpha = UInt8[np.ndarray, "H W"]
Rgb = UInt8[np.ndarray, "H W 3"]
Area = tuple[slice, slice]
Pixels = tuple[np.ndarray, ...]  # Rows and columns.

_CONTRAST = 40  # The distance between the two sides' colours at which they count by half.
_MEMORY = 0.6  # The previous alpha's share, where the picture is the same.
_SAME = 24  # The distance between colours at which that share has fallen to 1 / e.
_FLOW_SIDE = 256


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


def _coverage(
    rgb: Rgb, hard: Alpha, band: Pixels, reach: int
) -> tuple[Float[np.ndarray, " N"], Float[np.ndarray, " N"]]:
    """Each colour's place between the background's and the object's, and how telling that is."""
    size = (-(-rgb.shape[1] // reach), -(-rgb.shape[0] // reach))
    colours = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    share = cv2.resize(hard, size, interpolation=cv2.INTER_AREA)[..., None] / np.float32(255)
    cells = band[0] * size[1] // rgb.shape[0], band[1] * size[0] // rgb.shape[1]

    def mean(weight: np.ndarray) -> Float[np.ndarray, "N 3"]:
        sums = cv2.GaussianBlur(np.dstack([colours * weight, weight]), (7, 7), 0)[cells]
        return sums[:, :3] / (sums[:, 3:] + 1e-12)

    front, back = mean(share**4), mean((1 - share) ** 4)
    contrast = np.square(front - back).sum(1) + 1e-3
    along = (((rgb[band] - back) * (front - back)).sum(1) / contrast).clip(0, 1)
    residual = np.square(rgb[band] - back - along[:, None] * (front - back)).sum(1)
    return along, contrast / (contrast + 4 * residual + _CONTRAST**2)


def _carried(
    rgb: Rgb, band: Pixels, before: Rgb, alpha: Alpha
) -> tuple[Float[np.ndarray, " N"], Float[np.ndarray, " N"]]:
    """The previous alpha moved along the optical flow, and how well the colours match there."""
    extent = np.array(rgb.shape[1::-1])
    size = np.maximum(extent * min(1, _FLOW_SIDE / extent.max()), 48).astype(int)
    now, then = (
        cv2.resize(cv2.cvtColor(x, cv2.COLOR_RGB2GRAY), size.tolist(), interpolation=cv2.INTER_AREA)
        for x in (rgb, before)
    )
    estimator: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    estimator.setFinestScale(1)
    places = np.stack(band[::-1], 1)
    flow = _sampled(estimator.calc(now, then, None), (places + 0.5) * size / extent - 0.5)
    sources = places + flow * extent / size
    error = np.square(_sampled(before, sources) - rgb[band]).sum(1)
    return _sampled(alpha, sources)[:, 0] / 255, np.exp(-error / _SAME**2)


def _sampled(image: np.ndarray, xy: Float[np.ndarray, "N 2"]) -> Float[np.ndarray, "N C"]:
    rows = np.resize(xy.astype(np.float32), (-(-len(xy) // 1024), 1024, 2))  # OpenCV limits a side.
    values = cv2.remap(image, rows, np.empty(0), cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    return values.reshape(rows.size // 2, -1)[: len(xy)].astype(np.float32)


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
    nearness = np.minimum(wide[band], ~wide[band]) / np.float32(128)
    values = cv2.GaussianBlur(hard, (0, 0), reach / 4)[band] / np.float32(255)
    coverage, telling = _coverage(rgb, hard, band, reach)
    values += telling * np.sqrt(nearness) * (coverage - values)
    if before:
        earlier, alike = _carried(rgb, band, before[0][area], before[1][area])
        values += _MEMORY * alike * np.sqrt(nearness) * (earlier - values)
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
