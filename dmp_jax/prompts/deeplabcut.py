"""Points in DeepLabCut's tables: its labels, or its predictions."""

import collections
import math
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from dmp_jax.common.errors import InputError
from dmp_jax.common.names import number_in
from dmp_jax.common.tables import from_text, read_table
from dmp_jax.media.video import Video
from dmp_jax.prompts.points import Points

SEPARATOR = "/"  # In a point's id, between an individual and its body part.
_LEVELS = ("scorer", "individuals", "bodyparts", "coords")
_LIKELY = 0.6  # DeepLabCut's own cut-off for predictions.


def is_deeplabcut(path: Path) -> bool:
    """Whether a file begins as those tables do."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(16).lstrip('"').startswith(_LEVELS[0])


def _frames(
    path: Path, images: Sequence[PurePosixPath], video: Video, frame: int
) -> list[int | None]:
    """Each row's frame, by its image's name. A row that is of another video has None."""
    folders = {image.parent.name for image in images}
    if len(folders) > 1 and video.path.stem not in folders:
        raise InputError(f"{path} has labels of several videos, and none of {video.path.stem}")
    by_name = {image.stem: t for t, image in enumerate(video.images)}
    frames: list[int | None] = []
    for image in images:
        if len(folders) > 1 and image.parent.name != video.path.stem:
            frames.append(None)
        elif image.suffix and image.stem in by_name:
            frames.append(by_name[image.stem])
        elif (number := number_in(image.stem)) is None and len(images) > 1:
            raise InputError(f"{path} has a row for {image}, which names no frame of {video.path}")
        else:
            frames.append(frame if number is None else number)
    return frames


def read_deeplabcut(path: Path, video: Video, frame: int) -> dict[int, Points]:
    """The points of each frame. A lone row whose image has no number belongs to `frame`."""
    table = read_table(path)
    header = {row[0]: row for _, row in table[: len(_LEVELS)] if row[0] in _LEVELS}
    if not {"bodyparts", "coords"} <= header.keys() or "x" not in header["coords"]:
        raise InputError(f"{path} lacks DeepLabCut's header rows bodyparts and coords")
    first, rows = header["coords"].index("x"), table[len(header) :]
    columns: dict[str, dict[str, int]] = collections.defaultdict(dict)
    for k in range(first, len(header["coords"])):
        name = SEPARATOR.join(from_text(header[x][k]) for x in _LEVELS[1:3] if x in header)
        columns[name][header["coords"][k]] = k
    images = [PurePosixPath("/".join(row[:first]).replace("\\", "/")) for _, row in rows]
    found: dict[int, Points] = collections.defaultdict(dict)
    for (line, row), t in zip(rows, _frames(path, images, video, frame), strict=True):
        for name, places in columns.items():
            try:
                cells = {c: float(row[k].replace(",", ".") or "nan") for c, k in places.items()}
            except ValueError:
                raise InputError(f"line {line} of {path} has no number for {name}") from None
            xy = np.array([cells.get(axis, math.nan) for axis in "xy"])
            if t is not None and np.isfinite(xy).all() and cells.get("likelihood", 1) >= _LIKELY:
                found[t][name] = xy
    if not found:
        raise InputError(f"{path} holds no points")
    return dict(found)
