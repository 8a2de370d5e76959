"""Videos for people to look at: an enlarged GIF, and the paper's Figure 2."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Int, UInt8
from matplotlib.figure import Figure
from PIL import Image

_ZOOM = 10
_MILLISECONDS = 90
_GUESS = (255, 200, 0)


class Shown(NamedTuple):
    """A video with its caption and, where they are known, the true paths and a tracker's guess."""

    caption: str
    video: UInt8[np.ndarray, "T 32 32 3"]
    trajectories: Int[np.ndarray, "dots T 2"] | None
    guess: Int[np.ndarray, "T 2"] | None


def _enlarged(shown: Shown, t: int) -> np.ndarray:
    t = min(t, len(shown.video) - 1)
    frame = shown.video[t].repeat(_ZOOM, 0).repeat(_ZOOM, 1)
    if shown.guess is not None:
        cv2.circle(frame, (shown.guess[t] * _ZOOM + _ZOOM // 2).tolist(), _ZOOM, _GUESS, 2)
    frame = np.pad(frame, ((24, 2), (2, 2), (0, 0)), constant_values=64)
    cv2.putText(frame, shown.caption, (6, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255))
    return frame


def write_gif(path: Path, videos: list[Shown]) -> None:
    """The videos side by side, with a ring on the tracker's guess. It rests on both ends."""
    length = max(len(shown.video) for shown in videos)
    first, *rest = (
        Image.fromarray(np.hstack([_enlarged(shown, t) for shown in videos])) for t in range(length)
    )
    times = [_MILLISECONDS * (10 if t in (0, length - 1) else 1) for t in range(length)]
    first.save(path, save_all=True, append_images=rest, duration=times, loop=0)


def write_plot(path: Path, videos: list[Shown]) -> None:
    """Each video's frames superimposed, under the paths of its dots."""
    figure = Figure(figsize=(4 * len(videos), 4.6), layout="constrained")
    panels = figure.subplots(1, len(videos), squeeze=False)[0]
    for axes, shown in zip(panels, videos, strict=True):
        visited, last = shown.video[..., 1].max(0)[..., None], shown.video[-1]
        axes.imshow(np.where(last[..., 1:2] < last.max(-1, keepdims=True), last, visited // 5))
        if shown.trajectories is not None:
            target, decoy, *others = shown.trajectories
            for dot in others:
                axes.plot(*dot.T, color="goldenrod", linewidth=0.8, alpha=0.6)
            axes.plot(*decoy.T, color="orangered", linewidth=2, label="Decoy")
            axes.plot(*target.T, color="deepskyblue", linewidth=3, label="Target")
        if shown.guess is not None:
            axes.plot(*shown.guess.T, ":", color="lime", linewidth=2, label="Tracker's guess")
        axes.set(title=shown.caption, xticks=[], yticks=[])
    handles, labels = panels[0].get_legend_handles_labels()
    if handles:
        figure.legend(handles, labels, loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=100)
