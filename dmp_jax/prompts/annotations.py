"""Named shapes, as LabelMe and COCO files hold them."""

import base64
import collections
import contextlib
import io
import json
import math
import re
import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pycocotools.mask
from jaxtyping import Bool
from PIL import Image, ImageDraw

from dmp_jax.common.errors import InputError, InputWarning, first_line

Size = tuple[int, int]  # Height, width.
Pixels = Bool[np.ndarray, "H W"]

HOLES = ("_background_", "__ignore__")  # LabelMe's labels for what belongs to no object.


class Shape(NamedTuple):
    """An object, or a part of one.

    Attributes:
        label: Its class.
        group: What tells it from others of that class, in every frame; None if nothing does.
        pixels: Draws it at the size of its image. A mere box has None.
        box: That box, by its first and last pixels.
    """

    label: str
    group: str | None
    pixels: Callable[[], Pixels] | None
    box: tuple[float, ...] = ()


class Annotated(NamedTuple):
    """One image of a file."""

    path: Path
    image: PurePosixPath
    size: Size
    shapes: list[Shape]

    def __str__(self) -> str:
        """What a message calls it."""
        return f"{self.image} in {self.path}"


@contextlib.contextmanager
def as_annotations(path: Path) -> Iterator[None]:
    """Reports whatever is amiss within the file as one line."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path} is neither LabelMe nor COCO: it lacks {error}") from None
    except (ValueError, TypeError, IndexError, AttributeError, OverflowError, OSError) as error:
        raise InputError(
            f"{path} is not readable as LabelMe or COCO: {first_line(error)}"
        ) from error


def _label(name: object) -> str:
    return " ".join(str(name).encode(errors="replace").decode().split())


def _image(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/"))


def _drawn(shape: dict[str, Any], kind: str, size: Size) -> Pixels:
    canvas = Image.new("L", size[::-1])
    points, pen = [(float(x), float(y)) for x, y in shape["points"]], ImageDraw.Draw(canvas)
    if kind == "mask":
        part = Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"])
        canvas.paste(part.convert("L"), (int(points[0][0]), int(points[0][1])))
    elif kind == "circle":
        (x, y), radius = points[0], math.dist(*points)
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill=1, outline=1)
    elif kind == "rectangle":
        pen.rectangle([*np.min(points, 0), *np.max(points, 0)], fill=1)
    else:
        pen.polygon(points, fill=1, outline=1)
    return np.asarray(canvas) > 0


def _labelme(path: Path, content: dict[str, Any]) -> list[Annotated]:
    size, shapes = (int(content["imageHeight"]), int(content["imageWidth"])), []
    for shape in content["shapes"]:
        label, kind = _label(shape["label"]), shape.get("shape_type") or "polygon"
        group = None if shape.get("group_id") is None else str(shape["group_id"])
        if kind == "rectangle" and label not in HOLES:
            box = (*np.min(shape["points"], 0).tolist(), *np.max(shape["points"], 0).tolist())
            shapes.append(Shape(label, group, None, box))
        elif kind in ("polygon", "circle", "mask", "rectangle", "oriented_rectangle"):
            shapes.append(Shape(label, group, partial(_drawn, shape, kind, size)))
        else:
            message = f"{path}: the {kind} {label!r} has no area, and is not used"
            warnings.warn(message, InputWarning, stacklevel=2)
    return [Annotated(path, _image(content.get("imagePath") or path.name), size, shapes)]


def _decoded(segmentation: Any, size: Size) -> Pixels:
    if isinstance(segmentation, list):
        rings = np.clip(np.concatenate(segmentation, dtype=float), -max(size), 2 * max(size))
        ends = np.cumsum([len(ring) for ring in segmentation])[:-1]
        if not (polygons := [x.tolist() for x in np.split(rings, ends) if len(x) >= 6]):
            return np.zeros(size, bool)
        runs = pycocotools.mask.merge(pycocotools.mask.frPyObjects(polygons, *size))
    elif tuple(segmentation["size"]) != size:
        raise ValueError("a mask is not of its image's size")
    elif isinstance(segmentation["counts"], list):
        runs = pycocotools.mask.frPyObjects(segmentation, *size)
    else:
        runs = segmentation
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Its own NumPy.
        return np.ascontiguousarray(pycocotools.mask.decode(runs)) > 0


def _coco(path: Path, content: dict[str, Any]) -> list[Annotated]:
    sizes = {x["id"]: (int(x["height"]), int(x["width"])) for x in content["images"]}
    labels = {x["id"]: _label(x["name"]) for x in content["categories"]}
    shapes = collections.defaultdict(list)
    for x in content["annotations"]:
        track = (x.get("attributes") or {}).get("track_id", x.get("track_id"))
        named = labels[x["category_id"]], None if track is None else str(track)
        if x.get("segmentation"):
            shape = Shape(*named, partial(_decoded, x["segmentation"], sizes[x["image_id"]]))
        else:
            left, top, width, height = x["bbox"]
            shape = Shape(*named, None, (left, top, left + width - 1, top + height - 1))
        shapes[x["image_id"]].append(shape)
    names = {x["id"]: _image(x["file_name"]) for x in content["images"]}
    return [Annotated(path, names[k], sizes[k], found) for k, found in shapes.items()]


@lru_cache(1)  # Every row of a batch may name the same large file.
def _parsed(path: Path, data: bytes) -> list[Annotated]:
    content = json.loads(data)
    return _labelme(path, content) if "shapes" in content else _coco(path, content)


def holds_annotations(path: Path) -> bool:
    """Whether a JSON file is meant as one of those, and not as a note beside some masks."""
    return bool(re.search(rb'"(shapes|annotations)"\s*:', path.read_bytes()))


def read_annotations(path: Path) -> list[Annotated]:
    """The images of a LabelMe or COCO file that have any shape."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    with as_annotations(path):
        return [image for image in _parsed(path, path.read_bytes()) if image.shapes]
