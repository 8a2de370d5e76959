import csv

import cv2
import jax
import numpy as np
import pytest

from dmp_jax import InputError, Tracker
from dmp_jax.core.paper import points as paper
from dmp_jax.core.points import ties
from dmp_jax.media import pyramid
from dmp_jax.tracking import point_follower
from dmp_jax.tracking.point_tracker import RefinedPoints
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


@pytest.fixture(params=["shipped", "none"])
def tracker(request):
    return Tracker("fast", refiner=request.param, **SMALL)


@pytest.fixture
def refined():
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
    core = point_follower if tracker.model.refiner else paper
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


def on_the_wall(sprite, *poses, light=1):
    """The wall with copies of an RGBA sprite on it, each at (x, y, degrees)."""
    frame, centre = WALL[:144, :256] * np.float32(light), (np.array(sprite.shape[1::-1]) - 1) / 2
    for x, y, angle in poses:
        matrix = cv2.getRotationMatrix2D(tuple(centre), angle, 1)
        matrix[:, 2] += (x, y) - centre
        layer = cv2.warpAffine(np.float32(sprite), matrix, (256, 144))
        frame = frame * (1 - layer[..., 3:] / 255) + layer[..., :3]
    return frame.round().astype(np.uint8)


@pytest.mark.parametrize(
    ("paint", "step", "light"), [(COVER[:80, :80], 15, 1), (np.full((80, 80, 3), 200), 0, 0.25)]
)
def test_points_move_with_a_surface_that_turns_or_is_plain(refined, paint, step, light):
    tile, times = np.dstack([paint, np.full((80, 80), 255)]), np.arange(10)
    frames = [on_the_wall(tile, (80 + 5 * t, 72, step * t), light=light) for t in times]
    truth = (80 + 5 * times + 72j)[:, None] + np.outer(
        np.exp(-1j * np.radians(step * times)), [0, 20 + 10j, -15 + 25j]
    )
    truth = np.dstack([truth.real, truth.imag])
    results = list(refined.track(frames, points=truth[0]))
    np.testing.assert_allclose([x.points for x in results], truth, atol=2)
    assert results[-1].visible.all()


def test_look_alikes_that_cross_are_told_apart_by_their_motion(refined):
    animal = cv2.circle(np.zeros((15, 15, 4), np.uint8), (7, 7), 6, (250, 240, 230, 255), -1)
    paths = (128, 72) + np.arange(-8, 9)[:, None, None] * np.array([[7, 2], [-5, 4]])
    frames = [on_the_wall(animal, (*a, 0), (*b, 0)) for a, b in paths]
    *_, last = refined.track(frames, points=paths[0])
    np.testing.assert_allclose(last.points, paths[-1], atol=1)


def test_a_point_does_not_depend_on_later_ones_or_on_spare_features(refined):
    frames, rng = panned(7), np.random.default_rng(1)
    frames[3][60:130, 90:150] = 0
    alone = list(refined.track(frames, points={"a": START[1]}))
    assert alone[3].point_confidence < 0.5 < alone[2].point_confidence
    refined.reset()
    for t, (frame, expected) in enumerate(zip(frames, alone, strict=True)):
        given = {(t, i): xy for i, xy in enumerate(rng.uniform(0, 140, (19, 2)))}
        found = refined.step(
            frame, None, given if t else {"a": START[1]}, features=refined.encode(frame)
        )
        np.testing.assert_allclose(found.points[0], expected.points[0], atol=1e-3)


def test_ties_hold_through_corrections_and_removals(refined):
    frames, given = panned(4), np.random.default_rng(2).uniform(30, 120, (20, 2))
    refined.step(frames[0], points=given)
    refined.step(frames[1], points={4: (200, 20), "late": (60, 60)})
    refined.remove(points=[0, 7])
    list(refined.track(frames[2:]))
    tracks = refined._points.tracks
    held = tracks.ties.slack < ties.CUT
    assert 0 < (~held).sum() < 40 and held[-1].sum() >= 10
    assert (tracks.neighbours != np.arange(19)[:, None])[held].all()
    gaps = tracks.xy[:, None] - tracks.xy[tracks.neighbours]
    np.testing.assert_allclose(tracks.ties.offset[held][:, :2], gaps[held], atol=1.5)


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_the_refiner_s_steps_lower_for_accelerators(refined, platform):
    tracks = RefinedPoints(refined.model).layout(16, (144, 256))
    frame, features = (
        pyramid.build(WALL, point_follower.DEPTH),
        np.zeros((4, 4, refined.model.channels), np.float32),
    )

    @jax.jit
    def step(tracks):
        tracks = point_follower.advance(refined.model.refiner, frame, tracks)
        near = jax.tree.map(lambda x: x[tracks.neighbours], tracks.place)
        return point_follower.recognise(frame, features, np.full(2, 8.0), tracks, near)

    exported = jax.export.export(step, platforms=[platform])(tracks)
    assert [x.shape for x in exported.out_avals] == [x.shape for x in jax.tree.leaves(tracks)]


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
    assert ",".join(header) == "frame,id,x,y,visible,confidence,time"
    assert [row[0] for row in rows if row[1] == "tail"] == ["4", "5"]
    nose = np.array([row[2:4] for row in rows if row[1] == "'=nose"], float)
    np.testing.assert_allclose(nose, (130, 100) + np.arange(-2, 4)[:, None] * VELOCITY, atol=0.5)
