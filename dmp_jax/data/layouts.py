"""Where the official DAVIS, YouTube-VOS and JHMDB downloads keep their sequences."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dmp_jax.common.errors import InputError, first_line


class Sequence(NamedTuple):
    """A video file or frame folder, and its annotation: a folder of masks, or a file of joints."""

    name: str
    video: Path
    annotation: Path


def _lines(path: Path) -> list[str]:
    return [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]


def _davis_lists(root: Path, year: int | None) -> list[Path]:
    """Folders of split files, best first. The 2016 download calls its folder 480p."""
    names = {None: ("2017", "2016", "480p"), 2017: ("2017",), 2016: ("2016", "480p")}[year]
    return [root / "ImageSets" / name for name in names if (root / "ImageSets" / name).is_dir()]


def davis_splits(root: Path, year: int | None = None) -> list[str]:
    """The names of the splits under `root`."""
    folders = _davis_lists(root, year)
    if not folders:
        raise InputError(f"{root} is not a DAVIS folder: it has no ImageSets/{year or 2017}")
    return sorted(path.stem for path in folders[0].glob("*.txt"))


def davis_year(root: Path, year: int | None = None) -> int:
    """`year`, or the latest edition under `root`."""
    davis_splits(root, year)
    return 2017 if _davis_lists(root, year)[0].name == "2017" else 2016


def davis(root: Path, split: str, year: int | None = None) -> list[Sequence]:
    """The 480p sequences of a split, whose file lists sequence names or, in 2016, frame paths."""
    splits = davis_splits(root, year)
    if split not in splits:
        raise InputError(f"{root} has no split {split!r}: it has {', '.join(splits) or 'none'}")
    lines = _lines(_davis_lists(root, year)[0] / f"{split}.txt")
    names = dict.fromkeys(Path(x.split()[0]).parent.name if "/" in x else x for x in lines)
    if not names:
        raise InputError(f"split {split!r} of {root} lists no sequences")
    return [Sequence(n, root / "JPEGImages/480p" / n, root / "Annotations/480p" / n) for n in names]


def youtube_vos(root: Path) -> dict[str, list[Sequence]]:
    """The sequences of each split that is there, at the annotated rate of 6 frames a second."""
    splits = {}
    for folder in (root / split for split in ("train", "valid", "test")):
        if (folder / "meta.json").is_file():
            listed = json.loads((folder / "meta.json").read_bytes())["videos"]
            names = sorted({*listed, *(p.name for p in folder.glob("JPEGImages/[!.]*/"))})
            splits[folder.name] = [
                Sequence(n, folder / "JPEGImages" / n, folder / "Annotations" / n) for n in names
            ]
    if not splits:
        raise InputError(f"{root} is not a YouTube-VOS folder: it has no train/meta.json")
    return splits


def jhmdb(root: Path) -> dict[str, list[Sequence]]:
    """The train and test clips of split 1, from the frames if they are there, else the videos."""
    splits: dict[str, list[Sequence]] = {}
    for listing in sorted(root.glob("splits/*_test_split1.txt")):
        action = listing.name.removesuffix("_test_split1.txt")
        for file, flag in (line.rsplit(maxsplit=1) for line in _lines(listing)):
            name = f"{action}/{file.removesuffix('.avi')}"
            frames = root / "Rename_Images" / name
            video = frames if frames.is_dir() else root / "ReCompress_Videos" / action / file
            joints = root / "joint_positions" / name / "joint_positions.mat"
            split = "test" if flag == "2" else "train"
            splits.setdefault(split, []).append(Sequence(name, video, joints))
    if not splits:
        raise InputError(f"{root} is not a JHMDB folder: it has no splits/*_test_split1.txt")
    return splits


def jhmdb_joints(path: Path) -> Float[np.ndarray, "T 15 2"]:
    """A clip's joints, as (x, y) pixels from 0."""
    import scipy.io  # Slow to import.

    try:
        return scipy.io.loadmat(str(path))["pos_img"].T.astype(np.float32) - 1
    except (ValueError, KeyError, scipy.io.matlab.MatReadError) as error:
        raise InputError(f"{path} holds no joints: {first_line(error)}") from error
