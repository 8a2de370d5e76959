import configparser
import json

import cv2
import motmetrics
import numpy as np
import pytest
import supervision
from pycocotools.coco import COCO

from dmp_jax.export.formats import Options
from dmp_jax.export.polygons import rings
from dmp_jax.jobs.exporting import export
from tests.support import iou

# From within pycocotools.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


def ragged(rng, size=(144, 256)):
    """Blobs with holes, islands in those, thin lines and specks."""
    noise = cv2.GaussianBlur(rng.normal(size=size), (0, 0), rng.uniform(0.5, 8))
    level = np.quantile(noise, rng.choice([0.2, 0.5, 0.9, 0.999]))
    return abs(noise - level) < noise.std() / 8 if rng.random() < 0.3 else noise > level


def test_coco_holds_our_masks_exactly(make_tracks, clip, tmp_path):
    masks = [*clip[1][:3], None, 0 * clip[1][0], ragged(np.random.default_rng(0)).view(np.uint8)]
    export(make_tracks(masks), "coco", tmp_path / "out")
    coco = COCO(tmp_path / "out/annotations/instances_default.json")
    assert sorted(coco.imgs) == [1, 2, 3, 5, 6]
    for number, image in coco.imgs.items():
        found = np.zeros((image["height"], image["width"]), np.uint8)
        for annotation in coco.imgToAnns[number]:
            inside, track = coco.annToMask(annotation), annotation["attributes"]["track_id"]
            found += inside * track
            assert coco.cats[annotation["category_id"]]["name"] == {1: "rock", 2: "kite: #2"}[track]
            assert annotation["bbox"] == list(cv2.boundingRect(inside))
            assert annotation["area"] == inside.sum()
        np.testing.assert_array_equal(found, masks[number - 1])
        bgr = cv2.imread(tmp_path / "out/images" / image["file_name"])
        assert abs(bgr[..., ::-1] - clip[0][number - 1].astype(int)).mean() < 8


def test_yolo_holds_one_polygon_for_each_object(make_tracks, clip, tmp_path):
    export(make_tracks(), "yolo", out := tmp_path / "out")
    frames = []
    for split in ("train", "val"):
        paths = (out / "images" / split, out / "labels" / split, out / "data.yaml")
        dataset = supervision.DetectionDataset.from_yolo(*map(str, paths))
        assert dataset.classes == ["kite: #2", "rock"]
        frames.append([int(path[-9:-4]) for path, _, _ in dataset])
        for path, _, found in dataset:
            assert found.class_id.tolist() == [1, 0]
            for number, inside in enumerate(found.mask, 1):
                assert iou(inside, clip[1][int(path[-9:-4])] == number) >= 0.95
    assert frames == [[0, 1, 2, 3], [4, 5]]


@pytest.mark.parametrize("seed", range(40))
def test_rings_fill_to_any_mask(seed):
    inside = ragged(np.random.default_rng(seed), (60, 80))
    found = rings(inside)
    filled = np.any([supervision.polygon_to_mask(ring, (80, 60)) for ring in found], 0)
    assert iou(filled, inside) >= 0.95 and min(map(len, found)) >= 3
    assert len(found) in (1, cv2.connectedComponents(inside.view(np.uint8))[0] - 1)


@pytest.mark.filterwarnings("ignore:Operation with tuple")  # From within motmetrics.
def test_mot_counts_from_one(make_tracks, clip, tmp_path):
    export(make_tracks(), "mot", out := tmp_path / "out", Options(objects=("rock",), every=2))
    boxes = [cv2.boundingRect((mask == 1).view(np.uint8)) for mask in clip[1][::2]]
    for name, confidence in (("gt/gt.txt", 1), ("tracks.txt", 0.9)):
        table = motmetrics.io.loadtxt(out / name, fmt="mot16")
        assert table.index.tolist() == [(1, 1), (2, 1), (3, 1)]
        np.testing.assert_array_equal(table[["X", "Y", "Width", "Height"]], boxes)
        assert (table["Confidence"] == confidence).all()
    (info := configparser.ConfigParser()).read(out / "seqinfo.ini")
    assert (info["Sequence"]["seqLength"], info["Sequence"]["frameRate"]) == ("3", "5")
    assert sorted(x.name for x in (out / "img1").iterdir())[::2] == ["000001.jpg", "000003.jpg"]


def test_an_export_names_no_path(make_tracks, tmp_path):
    export(make_tracks(), "yolo", tmp_path / "out")
    assert json.loads((tmp_path / "out/dmp-manifest.json").read_text())["files"]
    assert not any(tmp_path.name.encode() in x.read_bytes() for x in tmp_path.glob("out/**/*.*"))
