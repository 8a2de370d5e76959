from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from dmp_jax.media.indexed import read_ids
from dmp_jax.media.video import read_frames
from tests.support import write_frames

RED, GREEN, WHITE, GREY = (250, 0, 0), (0, 250, 0), (255, 255, 255), (90, 90, 90)


def paint(name, left=0, right=0):
    image = np.zeros((32, 48, 3), np.uint8)
    image[8:24, 4:20], image[8:24, 28:44] = left, right
    Path(name).parent.mkdir(exist_ok=True)
    Image.fromarray(image).save(name)


def ids(frame):
    return read_ids(Path(f"out/masks/{frame:05d}.png"))[16, [10, 36]].tolist()


@pytest.mark.parametrize(
    ("first", "second", "expected", "suffix"),
    [
        (RED, GREEN, [1, 2], "png"),
        (RED, GREEN, [1, 2], "jpg"),
        (RED, GREEN, None, "gif"),
        (RED, WHITE, [1, 2], "png"),
        (GREY, WHITE, [90, 255], "png"),
    ],
)
def test_a_colour_means_one_object_throughout_a_job(cli, job, first, second, expected, suffix):
    paint(f"marks/0.{suffix}", first, second)
    paint(f"marks/4.{suffix}", right=second)
    status, _, err = cli(*job, "--mask=marks")
    expected = expected or ids(0)
    assert status == 0 and ids(0) == ids(7) == expected and len({0, *expected}) == 3
    assert f"Frame 4: id {expected[1]} (#" in err and f", 256 px) from marks/4.{suffix}" in err
    for flags in (["--mask=marks", "--out=new"], [f"--mask=marks/4.{suffix}", "--overwrite"]):
        assert f"Frame 4: id {expected[1]} " in cli(*job, "--start=4", *flags)[2]


def test_a_white_mask_corrects_the_only_object(cli, refused, job):
    paint("marks/4.png", right=WHITE)
    job += ["--mask=marks", "--box=4,8,19,23", "--overwrite"]
    assert cli(*job)[0] == 0 and (ids(1), ids(3), ids(4)) == ([1, 0], [0, 1], [0, 1])
    refused("4.png: it does not say which of the objects 1, 2", *job, "--box=0,0,3,3")
    paint("marks/4.png", right=RED)
    assert cli(*job)[0] == 0 and ids(4) == [1, 2]


def test_masks_go_to_the_frame_that_their_names_number(cli, refused, job, tmp_path):
    paint("marks/cam2_frame_000001.png", RED)
    err = cli(*job, "--mask=marks")[2]
    assert "Frame 1: id 1 (#fa0000, 256 px) from marks/cam2_frame_000001.png" in err
    assert "went to the second frame" in err
    for path in write_frames(tmp_path / "frames", read_frames("clip.mp4")).iterdir():
        path.rename(path.with_stem(f"shot{int(path.stem) + 1}"))
    assert "Frame 0: id 1" in cli("track", "frames", "--mask=marks", "--out=new")[2]
    paint("marks/01.png", RED)
    refused("are both for frame 1", *job, "--mask=marks")
    Path("marks/01.png").rename("marks/3_4.png")
    refused("3_4.png is not named as any frame", *job, "--mask=marks")


def test_frames_too_wide_to_encode_are_refused(refused, job, tmp_path):
    write_frames(tmp_path / "wide", np.zeros((2, 16, 17000, 3), np.uint8))
    refused("17000x16 exceed the limit", "track", "wide", "--points=p.csv", "--out=out")
