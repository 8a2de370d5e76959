"""The formats that results are exported to, and the choices that each takes."""

import dataclasses
from typing import NamedTuple

from dmp_jax.common.settings import setting

FOLDER = ""  # Among suffixes, it stands for a folder of files.


@dataclasses.dataclass(frozen=True)
class Options:
    """How to export. Each format says which of these it takes."""

    objects: tuple[int | str, ...] = setting((), "Only the objects with these ids or names.")
    grow: float = setting(0.0, "Move the edge out by this many pixels; below 0, in.", -500, 500)
    feather: float = setting(0.0, "Soften the edge over this many more pixels.", 0, 500)
    invert: bool = setting(False, "Take everything but the objects.")
    sound: bool = setting(True, "Keep the source's sound.")
    every: int = setting(1, "Take only every Nth frame into a dataset.", 1)


class Format(NamedTuple):
    """The module of this `name` has a function `write(path, tracks, options)`.

    Attributes:
        name: What `--to` calls it.
        title: One line for a menu.
        needs: What it shows, of "objects" and "points". The results must hold one of them.
        suffixes: What its path may end in, the usual one first.
        options: The fields of `Options` that act on it.
        files: What it puts directly into a `FOLDER`.
    """

    name: str
    title: str
    needs: tuple[str, ...]
    suffixes: tuple[str, ...]
    options: tuple[str, ...] = ()
    files: tuple[str, ...] = ()


_OBJECTS = ("objects",)
_EDITS = ("objects", "grow", "feather", "invert", "sound")
_PICKS = ("objects", "every")

FORMATS = {
    kind.name: kind
    for kind in (
        Format(
            "alpha",
            "The objects on a transparent background",
            _OBJECTS,
            (".mov", ".webm", FOLDER),
            _EDITS,
            ("*.png",),
        ),
        Format(
            "matte",
            "The objects in white on black",
            _OBJECTS,
            (".mov", ".mp4", ".webm", FOLDER),
            _EDITS,
            ("*.png",),
        ),
        Format(
            "blur",
            "The video with the objects blurred",
            _OBJECTS,
            (".mp4", ".mov", ".webm", FOLDER),
            _EDITS,
            ("*.png",),
        ),
        Format(
            "coco",
            "A COCO dataset of frames and exact masks",
            _OBJECTS,
            (FOLDER,),
            _PICKS,
            ("images", "annotations"),
        ),
        Format(
            "yolo",
            "A YOLO dataset of frames and polygons",
            _OBJECTS,
            (FOLDER,),
            _PICKS,
            ("images", "labels", "data.yaml"),
        ),
        Format(
            "mot",
            "A MOTChallenge sequence of frames and boxes",
            _OBJECTS,
            (FOLDER,),
            _PICKS,
            ("img1", "gt", "seqinfo.ini", "tracks.txt"),
        ),
        Format("deeplabcut", "The points as DeepLabCut's predictions", ("points",), (".csv",)),
        Format(
            "trails",
            "A plot of the paths, and of position against time",
            ("objects", "points"),
            (".png", ".pdf", ".svg"),
            ("objects",),
        ),
    )
}
