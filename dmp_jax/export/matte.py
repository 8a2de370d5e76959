"""The objects in white on black, with soft and steady edges."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dmp_jax.export import edges
from dmp_jax.export.formats import Options
from dmp_jax.export.pictures import write_pictures
from dmp_jax.export.tracks import Tracks
from dmp_jax.media.frames import Frame


def mattes(tracks: Tracks, options: Options) -> Iterator[tuple[Frame, edges.Alpha]]:
    """Each frame with its alpha. One that was not tracked shows nothing, even if inverted."""
    before = None
    for frame, result in tracks.gapless():
        if result is None:
            before = None
            yield frame, np.zeros(frame.rgb.shape[:2], np.uint8)
            continue
        alpha = edges.soft(frame.rgb, result.mask > 0, before)
        before = frame.rgb, alpha
        alpha = edges.feathered(edges.grown(alpha, options.grow), options.feather)
        yield frame, ~alpha if options.invert else alpha


def write(path: Path, tracks: Tracks, options: Options) -> None:
    """Writes grey pictures."""
    frames = (frame._replace(rgb=alpha) for frame, alpha in mattes(tracks, options))
    write_pictures(path, tracks.video, frames, options.sound)
