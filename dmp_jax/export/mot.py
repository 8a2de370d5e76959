"""A MOTChallenge sequence. Its frames, ids and coordinates all start at 1."""

import configparser
from pathlib import Path

import cv2
import numpy as np

from dmp_jax.export.formats import Options
from dmp_jax.export.tracks import Tracks, present
from dmp_jax.media.frames import encode_jpeg


def write(folder: Path, tracks: Tracks, options: Options) -> None:
    """The boxes come twice: as ground truth with classes, and as a tracker's with confidences."""
    classes, class_of = tracks.classes()
    (folder / "img1").mkdir()
    (folder / "gt").mkdir()
    (folder / "gt/labels.txt").write_text("".join(f"{name}\n" for name in classes), "utf-8")
    with (folder / "gt/gt.txt").open("w") as truth, (folder / "tracks.txt").open("w") as scored:
        for count, (frame, result) in enumerate(tracks.sampled(options.every), 1):
            (folder / f"img1/{count:06d}.jpg").write_bytes(encode_jpeg(frame.rgb))
            for number, inside in present(result):
                x, y, width, height = cv2.boundingRect(inside.view(np.uint8))
                box = f"{count},{number},{x + 1},{y + 1},{width},{height}"
                truth.write(f"{box},1,{class_of[number] + 1},1\n")
                scored.write(f"{box},{result.confidence[number]:.4f},-1,-1,-1\n")
    info = configparser.ConfigParser()
    info.optionxform = str  # type: ignore[assignment]  # Keeps the capitals.
    info["Sequence"] = {
        "name": tracks.video.path.stem.replace("%", "%%"),
        "imDir": "img1",
        "frameRate": f"{max(1, round(tracks.video.rate / options.every))}",  # Readers want an int.
        "seqLength": f"{count}",
        "imWidth": f"{frame.rgb.shape[1]}",
        "imHeight": f"{frame.rgb.shape[0]}",
        "imExt": ".jpg",
    }
    with (folder / "seqinfo.ini").open("w", encoding="utf-8", errors="replace") as file:
        info.write(file, space_around_delimiters=False)
