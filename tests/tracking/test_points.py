import csv

import cv2
import numpy as np
import pytest

from dmp_jax import InputError, Tracker
from dmp_jax.core import points as core
from tests.support import SMALL, SMALL_FLAGS, write_frames

NOISE = np.random.default_rng(0).integers(0, 256, (2, 40, 64, 3), np.uint8)
WALL, COVER = (cv2.resize(x, None, None, 8, 8, cv2.INTER_CUBIC) for x in NOISE)
VELOCITY = np.array([-3.3, -1.4])
START = np.array([[60.5, 70.25], [130, 100], [200.75, 40]])


def panned(frames, zoom=1):
    """The wall, moving by `VELOCITY` pixels a frame, in frames `zoom` times as large."""
    moves = (np.column_stack([np.eye(2), t * VELOCITY]) for t in range(frames))
    small = (cv2.warpAffine(WALL, move, (256, 144)) for move in moves)
    return [cv2.resize(frame, None, None, zoom, zoom, cv2.INTER_CUBIC) for frame in small]


@pytest.fixture
def tracker():
    return Tracker("fast", **SMALL)


@pytest.mark.parametrize("zoom", [1, 3])
def test_points_are_followed_to_less_than_a_pixel_of_the_input(tracker, zoom):
    start = (START + 0.5) * zoom - 0.5
    for t, result in enumerate(tracker.track(panned(8, zoom), points=start)):
        np.testing.assert_allclose(result.points, start + t * zoom * VELOCITY, atol=0.75)
        assert result.visible.all() and result.point_ids == (0, 1, 2) and not result.mask.any()


def test_a_point_is_not_visible_while_covered_or_gone(tracker):
    frames = panned(14)
    for frame in frames[4:9]:
        frame[50:140, 60:160] = COVER[:90, :100] // 2
    results = list(tracker.track(frames, points={"covered": START[1], "gone": (15, 70)}))
    covered, gone = np.array([result.visible for result in results]).T
    assert covered.tolist() == [True] * 4 + [False] * 5 + [True] * 5
    assert gone[:3].all() and not gone[6:].any()
    np.testing.assert_allclose(results[-1].points[0], START[1] + 13 * VELOCITY, atol=3)


def test_points_join_late_are_corrected_and_do_not_recompile(tracker):
    frames = panned(4)
    tracker.step(frames[0], points={"a": START[0]})
    tracker.step(frames[1], points={"a": START[1]})
    compilations = core.advance._cache_size()
    crowd = np.random.default_rng(0).uniform(30, 110, (300, 2))
    tracker.step(frames[2], points=crowd)
    with pytest.raises(
        InputError, match=r"point 300 at \(256, 3\) is outside the frame of 256x144"
    ):
        tracker.step(frames[3], points=[[256, 3]])
    result = tracker.step(frames[3])
    assert result.point_ids == ("a", *range(300)) and core.advance._cache_size() == compilations
    np.testing.assert_allclose(result.points[0], START[1] + 2 * VELOCITY, atol=0.5)
    assert (abs(result.points[1:] - crowd - VELOCITY).max(1) < 0.5).mean() > 0.95


def test_the_command_writes_points_both_ways_from_mid_video(cli, refused, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_frames(tmp_path / "frames", panned(6))
    job = "track", "frames", "--points=p.csv", "--out=out", *SMALL_FLAGS
    for text, cause in (
        (b"1,2\n3,4\n", "names the columns x and y"),
        (b"x,y\n", "holds no points"),
        (b"x,y\n1,\n", "line 2"),
        (b"x,y\n1,5,2,5\n", "more values than the header"),
        (b"id,x,y\n1,2,3\n1,4,5\n", "line 3"),
        (b"x,y\n100,150\n", "outside the frame"),
        (b"x,y\nnan,1\n", "outside the frame"),
        (b"frame,x,y\n6,1,1\n", "has no frame 6"),
        ("x,y\n1,2\n".encode("utf-16"), "not UTF-8"),
        (b"x,y\n" + b"1,2\n" * 20001, "limit of 20000"),
    ):
        (tmp_path / "p.csv").write_bytes(text)
        refused(cause, *job)
    (tmp_path / "p.csv").write_text("frame,id,x,y\n2,=nose,130,100\n4,tail,60,70\n")
    assert cli(*job)[0] == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "dmp-manifest.json",
        "overlay.mp4",
        "points.csv",
    }
    header, *rows = csv.reader((tmp_path / "out/points.csv").read_text().splitlines())
    assert ",".join(header) == "frame,id,x,y,visible,confidence"
    assert [row[0] for row in rows if row[1] == "tail"] == ["4", "5"]
    nose = np.array([row[2:4] for row in rows if row[1] == "'=nose"], float)
    np.testing.assert_allclose(nose, (130, 100) + np.arange(-2, 4)[:, None] * VELOCITY, atol=0.5)
