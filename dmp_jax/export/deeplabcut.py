"""Points as DeepLabCut writes its predictions: a row for each frame from 0."""

import csv
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dmp_jax.common.tables import as_text, write_table
from dmp_jax.export.formats import Options
from dmp_jax.export.tracks import Tracks
from dmp_jax.prompts.deeplabcut import SEPARATOR

_COORDS = ("x", "y", "likelihood")
_MISSING = (
    "",
    "",
    "0",
)  # pandas would take a first row that is all blank for a part of the header.


def _columns(names: list[str]) -> dict[str, list[str]]:
    """Each point's column, by the header's levels. Every individual gets every body part."""
    if not all(SEPARATOR in name for name in names):
        return {"bodyparts": names}
    levels = zip(*(name.split(SEPARATOR, 1) for name in names), strict=True)
    individuals, parts = zip(*itertools.product(*map(dict.fromkeys, levels)), strict=True)
    return {"individuals": list(individuals), "bodyparts": list(parts)}


def write(path: Path, tracks: Tracks, options: Options) -> None:
    """A point may begin late, so the rows wait on disk until the header is known."""
    slots: dict[str, int] = {}
    with tempfile.TemporaryFile("w+", dir=path.parent, newline="") as spool:
        waiting, due = csv.writer(spool), 0
        for frame, result in tracks.tracked():
            order = [slots.setdefault(str(name), len(slots)) for name in result.point_ids]
            values = np.tile([np.nan, np.nan, 0], (len(slots), 1))
            values[order] = np.c_[result.points, result.point_confidence * result.visible]
            waiting.writerows([()] * (frame.number - due))
            waiting.writerow("" if np.isnan(x) else f"{x:.4f}" for x in values.ravel())
            due = frame.number + 1
        levels = _columns(list(slots))
        columns = [SEPARATOR.join(parts) for parts in zip(*levels.values(), strict=True)]
        places = [3 * slots.get(name, len(slots)) + k for name in columns for k in range(3)]

        def rows() -> Iterator[list]:
            for level, names in {"scorer": ["dmp-jax"] * len(columns), **levels}.items():
                yield [level, *(as_text(name) for name in names for _ in _COORDS)]
            yield ["coords", *_COORDS * len(columns)]
            for number, row in enumerate(csv.reader(spool)):
                yield [number, *(row[k] if k < len(row) else _MISSING[k % 3] for k in places)]

        spool.seek(0)
        write_table(path, rows())
