"""A YOLO dataset for segmentation, which also trains a detector."""

from pathlib import Path

import yaml

from dmp_jax.common.names import natural_order
from dmp_jax.export.formats import Options
from dmp_jax.export.polygons import rings
from dmp_jax.export.tracks import Tracks, present
from dmp_jax.media.frames import encode_jpeg

_HELD_OUT = 5  # One frame in so many validates.


def write(folder: Path, tracks: Tracks, options: Options) -> None:
    """Neighbouring frames are alike, so those that validate are the last, not a random draw."""
    classes, class_of = tracks.classes()
    images, labels, count = folder / "images/train", folder / "labels/train", 0
    images.mkdir(parents=True)
    labels.mkdir(parents=True)
    for frame, result in tracks.sampled(options.every):
        name, count = tracks.image_name(frame), count + 1
        (images / f"{name}.jpg").write_bytes(encode_jpeg(frame.rgb))
        with (labels / f"{name}.txt").open("w") as file:
            for number, inside in present(result):
                for ring in rings(inside):
                    # A quarter into its pixel, a vertex stays there, rounded or truncated.
                    shares = ((ring + 0.25) / inside.shape[::-1]).ravel().tolist()
                    print(class_of[number], *(f"{x:.6f}" for x in shares), file=file)
    held_out = -(-count // _HELD_OUT) if count > 1 else 0
    for train in (images, labels):
        train.with_name("val").mkdir()
        for path in sorted(train.iterdir(), key=natural_order)[count - held_out :]:
            path.rename(train.with_name("val") / path.name)
    # Without `path`, the folders are found beside this file, wherever the dataset is moved.
    data = {"train": "images/train", "val": "images/val" if held_out else "images/train"}
    text = yaml.safe_dump({**data, "names": dict(enumerate(classes))}, sort_keys=False)
    (folder / "data.yaml").write_text(text)
