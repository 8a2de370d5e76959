import base64
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dmp_jax.jobs.exporting import open_results
from dmp_jax.media.indexed import read_ids
from dmp_jax.media.video import read_frames
from tests.support import iou, write_frames


def square(label, x, y=4, side=8, **more):
    points = [[x, y], [x + side, y], [x + side, y + side], [x, y + side]]
    return {"label": label, "points": points, "shape_type": "polygon", "group_id": None} | more


def labelme(path, *shapes, image=None, width=48):
    image = image or f"..\\images\\{Path(path).stem}.jpg"
    content = {"shapes": shapes, "imagePath": image, "imageHeight": 32, "imageWidth": width}
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps(content, ensure_ascii=False), "utf-8-sig")


def mask(frame=0, out="out"):
    return read_ids(Path(f"{out}/masks/{frame:05d}.png"))


def test_labelme_shapes_of_every_kind_become_named_objects(cli, job):
    Image.fromarray(np.eye(4, dtype=np.uint8)).save(png := io.BytesIO(), "PNG")
    drawn = {"points": [[40, 24], [43, 27]], "mask": base64.b64encode(png.getvalue()).decode()}
    labelme(
        "first.json",
        square("plate", 4, 6, 2),
        square("Käfer", 2, group_id=0),
        square("Käfer", 14, group_id=0),
        square("Käfer", 26),
        square("_background_", 28, 6, 2),
        {"label": "ball", "points": [[8, 24], [8, 28]], "shape_type": "circle"},
        {"label": "box", "points": [[30, 28], [20, 20]], "shape_type": "rectangle"},
        {"label": "wire", "shape_type": "mask", **drawn},
        {"label": "eye", "points": [[1, 1]], "shape_type": "point"},
    )
    status, _, err = cli(*job, "--mask=first.json", "--names=1=sign")
    assert status == 0 and "the point 'eye' has no area" in err and "id 5 in the box 20,20," in err
    assert [*open_results(Path("out")).names.values()] == [
        "sign",
        "Käfer",
        "Käfer",
        "ball",
        "box",
        "wire",
    ]
    assert np.bincount(mask().ravel())[1:].tolist() == pytest.approx(
        [9, 153, 72, 60, 99, 4], rel=0.05
    )


def test_later_files_correct_the_object_of_their_name(cli, refused, job, tmp_path):
    job[1] = write_frames(tmp_path / "frames", read_frames("clip.mp4"))
    labelme("frames/00000.json", square("cat", 2), square("dog", 14))
    labelme("frames/00006.json", square("dog", 30))
    assert cli(*job, "--mask=frames")[0] == 0
    assert mask(7)[8, [4, 16, 32]].tolist() == [1, 0, 2]
    labelme("fix.json", square("dog", 38), image="00007.png")
    assert cli(*job, "--mask=fix.json", "--start=6", "--overwrite")[0] == 0
    assert mask(7)[8, 42] == 2 and open_results(Path("out")).names == {1: "cat", 2: "dog"}
    labelme("frames/00006.json", square("dog", 30), square("dog", 2))
    refused("does not say which 'dog' is which", *job, "--mask=frames", "--out=new")


def test_our_own_coco_comes_back_exactly(cli, job):
    labelme("first.json", square("cat", 2), square("cat", 14))
    for _ in range(2):  # A range meets the names of the run before it.
        assert cli(*job, "--mask=first.json", "--end=8", "--overwrite")[0] == 0
    assert cli("export", "out", "--to=coco", "--every=4", "--out=set")[0] == 0
    err = cli(*job, "--mask=set/annotations/instances_default.json", "--out=again")[2]
    assert "Frame 4: id 1 (cat), id 2 (cat)" in err and (mask(7, "again") == mask(7)).all()


def test_one_coco_file_serves_many_videos(cli, refused, job):
    images = [{"id": k, "file_name": f"clip{k}.jpg", "height": 32, "width": 48} for k in (1, 2)]
    shapes = [
        (1, {"segmentation": [[0, 0, 9, 0, 9, 9]]}),
        (2, {"segmentation": [[4, 8, 20, 8, 20, 24, 4, 24], [1, 1]]}),
        (2, {"segmentation": {"size": [32, 48], "counts": [32 * 46, 64]}, "iscrowd": 1}),
        (2, {"segmentation": [], "bbox": [30, 2, 4, 5]}),
    ]
    annotations = [{"image_id": k, "category_id": 7, **shape} for k, shape in shapes]
    content = {"images": images, "annotations": annotations, "categories": [{"id": 7, "name": "a"}]}
    Path("all.json").write_text(json.dumps(content))
    Path("clip.mp4").rename("clip2.mp4")
    assert cli("track", "clip2.mp4", "--mask=all.json", "--out=out")[0] == 0
    assert iou(mask() == 1, read_ids(Path("left.png")) == 1) == 1
    assert (mask()[:, 46:] == 2).all() and (mask() == 3).sum() == 20
    Path("clip2.mp4").rename("clip3.mp4")
    refused("but none for clip3", "track", "clip3.mp4", "--mask=all.json", "--out=new")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not readable as LabelMe or COCO"),
        ("[]", "not readable as LabelMe or COCO"),
        ('{"frames": 3}', "it lacks 'images'"),
        ('{"shapes": [], "imageHeight": 32, "imageWidth": 48}', "holds no shapes"),
    ],
)
def test_other_json_is_refused(refused, job, text, cause):
    Path("a.json").write_text(text)
    refused(cause, *job, "--mask=a.json")


def test_a_note_beside_painted_masks_is_passed_over(cli, job):
    Path("marks").mkdir()
    Path("left.png").rename("marks/0.png")
    Path("marks/meta.json").write_text('{"camera": 3}')
    assert cli(*job, "--mask=marks")[0] == 0 and mask().any()


def test_shapes_that_do_not_fit_are_refused(refused, job):
    labelme("a.json", square("cat", 2), width=96)
    refused("is 96x32, but the frames are 48x32", *job, "--mask=a.json")
    labelme("a.json", square("cat", 2), square("dog", 200))
    refused("no pixel is left of the shape 'dog'", *job, "--mask=a.json")


@pytest.mark.parametrize("delimiter", ",;")
def test_deeplabcut_s_labels_go_to_the_frame_of_their_image(cli, refused, job, delimiter):
    rows = [
        "scorer,me,me",
        "bodyparts,snout,snout",
        "coords,x,y",
        "labeled-data\\m4\\img003.png,7,9",
    ]
    Path("p.csv").write_text("\r\n".join(rows).replace(",", delimiter), "utf-8-sig")
    assert "Frame 3: points 'snout'" in cli(*job, "--points=p.csv")[2]
    assert "0,snout,7.000,9.000" in Path("out/points.csv").read_text()
    Path("p.csv").write_text("\n".join(rows).replace("7,9", "7,nine"))
    refused("line 4 of p.csv has no number for snout", *job, "--points=p.csv")
