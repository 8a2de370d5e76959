"""A plot of where each point and each object's centroid went, and when."""

import warnings
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from jaxtyping import Float, UInt8
from matplotlib.figure import Figure

from dmp_jax.common.errors import InputWarning
from dmp_jax.export.formats import Options
from dmp_jax.export.tracks import Tracks, present
from dmp_jax.media.indexed import centroid
from dmp_jax.media.overlay import object_label

_MOST_FRAMES = 8192  # More than the plot has pixels for. A longer video is thinned evenly.
_MOST_TRAILS, _MOST_NAMED = 200, 60

Samples = Float[np.ndarray, "T trails 2"]


def _gather(tracks: Tracks) -> tuple[list[str], list[float], Samples]:
    """The trails' names, the frames' times, and the positions: NaN where out of sight."""
    slots: dict[tuple[bool, str], int] = {}
    xy = np.full((_MOST_FRAMES, _MOST_TRAILS, 2), np.nan, np.float32)
    times: list[float] = []
    origin, stride = next(tracks.video.frames()).time, 1
    for index, (frame, result) in enumerate(tracks.gapless()):
        if index % stride:
            continue
        if len(times) == _MOST_FRAMES:
            times, stride = times[::2], 2 * stride
            xy[: len(times)] = xy[::2]
            xy[len(times) :] = np.nan
        if result:
            found = {
                (False, object_label(k, tracks.names)): centroid(x) for k, x in present(result)
            }
            points = zip(result.point_ids, result.points, result.visible, strict=True)
            found |= {(True, str(name)): place for name, place, seen in points if seen}
            for key, place in found.items():
                if (slot := slots.setdefault(key, len(slots))) < _MOST_TRAILS:
                    xy[len(times), slot] = place
        times.append(float(frame.time - origin))
    if len(slots) > _MOST_TRAILS:
        message = f"the plot shows only the first {_MOST_TRAILS} of {len(slots)} trails"
        warnings.warn(message, InputWarning, stacklevel=2)
    return [name for _, name in slots][:_MOST_TRAILS], times, xy[: len(times)]


def _plot(
    rgb: UInt8[np.ndarray, "H W 3"], names: list[str], times: list[float], xy: Samples
) -> Figure:
    figure = Figure((13, 5.5), layout="constrained")
    axes = figure.subplot_mosaic([["paths", "x"], ["paths", "y"]])
    axes["paths"].imshow(rgb, alpha=0.45)
    axes["paths"].set(xlabel="x (px)", ylabel="y (px)", title="Paths, from each dot")
    axes["paths"].autoscale(False)
    axes["x"].sharex(axes["y"])
    axes["x"].set(ylabel="x (px)", title="Position against time")
    axes["y"].set(ylabel="y (px)", xlabel="Time (s)")
    axes["y"].invert_yaxis()
    lines = []
    for k in range(len(names)):
        spread = matplotlib.colormaps["turbo"](k / len(names))
        style: Any = {"color": f"C{k}" if len(names) <= 10 else spread, "linewidth": 1}
        start = int(np.isfinite(xy[:, k, 0]).argmax())
        lines += axes["paths"].plot(*xy[:, k].T, marker="o", markevery=[start], ms=4, **style)
        axes["x"].plot(times, xy[:, k, 0], **style)
        axes["y"].plot(times, xy[:, k, 1], **style)
    if 0 < len(names) <= _MOST_NAMED:
        columns = -(-len(names) // 20)
        figure.legend(lines, names, loc="outside right upper", ncols=columns, frameon=False)
    return figure


def write(path: Path, tracks: Tracks, options: Options) -> None:
    """The paths lie over the first frame that was tracked."""
    with matplotlib.rc_context({"text.parse_math": False}):
        _plot(next(tracks.tracked())[0].rgb, *_gather(tracks)).savefig(path, dpi=150)
