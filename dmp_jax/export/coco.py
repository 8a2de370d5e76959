"""COCO instances, with masks as run lengths, so that they are exact."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pycocotools.mask

from dmp_jax.export.formats import Options
from dmp_jax.export.tracks import Tracks, present
from dmp_jax.media.frames import encode_jpeg


def write(folder: Path, tracks: Tracks, options: Options) -> None:
    """Both long lists of the file are written as they come: the second waits on disk."""
    classes, class_of = tracks.classes()
    categories = [{"id": k, "name": x, "supercategory": ""} for k, x in enumerate(classes, 1)]
    (folder / "images").mkdir()
    (folder / "annotations").mkdir()
    with (
        (folder / "annotations/instances_default.json").open("w") as file,
        tempfile.TemporaryFile("w+", dir=folder) as annotations,
    ):
        file.write(f'{{"info": {{}}, "licenses": [], "categories": {json.dumps(categories)},\n')
        file.write('"images": [')
        count = 0
        for index, (frame, result) in enumerate(tracks.sampled(options.every)):
            name, (height, width) = f"{tracks.image_name(frame)}.jpg", result.mask.shape
            (folder / "images" / name).write_bytes(encode_jpeg(frame.rgb))
            image = {"id": frame.number + 1, "file_name": name, "height": height, "width": width}
            file.write("," * bool(index) + f"\n{json.dumps(image)}")
            for number, inside in present(result):
                runs = pycocotools.mask.encode(np.asfortranarray(inside.view(np.uint8)))
                annotation = {
                    "id": (count := count + 1),
                    "image_id": image["id"],
                    "category_id": class_of[number] + 1,
                    "segmentation": {"size": runs["size"], "counts": runs["counts"].decode()},
                    "area": int(pycocotools.mask.area(runs)),
                    "bbox": pycocotools.mask.toBbox(runs).tolist(),
                    "iscrowd": 0,
                    "score": round(result.confidence[number], 4),
                    "attributes": {"track_id": number},
                }
                annotations.write("," * (count > 1) + f"\n{json.dumps(annotation)}")
        file.write('\n],\n"annotations": [')
        annotations.seek(0)
        shutil.copyfileobj(annotations, file)
        file.write("\n]}\n")
