import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest

from dmp_jax import InputError, Project
from dmp_jax.jobs.findings import Target
from dmp_jax.media.indexed import read_ids
from tests.jobs import stand_in
from tests.jobs.stand_in import StandIn
from tests.support import write_video

ONE, TWO, DOT = Target("object", 1), Target("object", 2), Target("point", 1)


def square(left, side=8):
    pixels = np.zeros((32, 48), bool)
    pixels[4 : 4 + side, left : left + side] = True
    return pixels


def lefts(project, target=ONE):
    """Where the target is in each frame: None if untracked, and -1 if absent."""
    shown = (project.results.at(t).get(target) for t in range(project.length))
    return [x and (x.found[0] if x.found.confidence else -1) for x in shown]


def stale(project):
    return {
        item.target: np.flatnonzero(~x).tolist() for item, _, x in project.results.confidences()
    }


def test_an_edit_outdates_only_what_depends_on_it_and_undo_brings_that_back(project):
    for target, frame, left in ((ONE, 1, 2), (ONE, 9, 2), (TWO, 4, 30)):
        project.draw(target, frame, square(left))
    list(project.track(StandIn()))
    assert lefts(project) == [2] * 12 and lefts(project, TWO) == [30] * 12
    project.draw(ONE, 5, square(14))
    assert stale(project) == {ONE: [2, 3, 4, 6, 7, 8], TWO: []}
    assert lefts(project) == [2] * 5 + [14] + [2] * 6  # Old results stay in view.
    assert list(project.track(StandIn())) == [4, 3, 2, 6, 7, 8, 8, 7, 6]
    assert lefts(project) == [2, 2, 2, 2, 14, 14, 14, 14, 2, 2, 2, 2]
    project.undo()
    assert not project.results.pending() and lefts(project) == [2] * 12
    project.redo()
    assert not project.results.pending() and lefts(project)[4] == 14


def test_a_range_limits_tracking_and_a_stopped_run_goes_on(project):
    project.draw(ONE, 4, square(2))
    project.place(DOT, 4, (7, 9))
    project.set_range(2, 10)
    steps = []
    tracker = StandIn(lambda: steps.append(1))
    for frame in project.track(tracker):
        if frame == 6:
            break
    assert project.results.pending() == 3
    with pytest.raises(InputError, match="out of date"):
        project.results.tracks()
    steps.clear()
    assert next(project.track(tracker)) == 7 and len(steps) == 1
    project.close()
    with contextlib.closing(Project("work")) as again:
        assert list(again.track(tracker)) == [8, 9]
        assert lefts(again) == [None] * 2 + [2] * 8 + [None] * 2
        assert lefts(again, DOT)[2:10] == [7] * 8


@pytest.mark.parametrize("seed", range(4))
def test_after_any_edits_the_results_are_those_of_a_replay(project, seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        target, frame, left = [ONE, TWO][rng.integers(2)], *rng.integers((12, 3)).tolist()
        left = 4 * left + 24 * (target == TWO)
        match rng.integers(9):
            case 0 | 1:
                project.draw(target, frame, square(left))
            case 2:
                project.place(DOT, frame, (left, 5))
            case 3 if project.document.item(target):
                project.draw(target, frame, square(0, side=0))
            case 4 if item := project.document.item(target):
                project.unmark(target, int(rng.choice([frame, *item.keyframes])))
            case 5:
                (project.undo if left % 8 else project.redo)()
            case 6:
                list(zip(range(frame), project.track(StandIn()), strict=False))
            case 7:
                list(project.track(StandIn()))
            case 8 if frame < 3 and project.document.item(target):
                project.remove(target)
    list(project.track(StandIn()))
    with contextlib.closing(Project("work", read_only=True)) as replay:
        list(replay.track(StandIn()))
        assert replay.document == project.document and not project.results.pending()
        for target in (ONE, TWO, DOT):
            assert lefts(replay, target) == lefts(project, target)


def test_an_absence_needs_a_drawing_and_the_smaller_object_is_in_front(project):
    project.draw(ONE, 2, square(0, side=0))
    assert not project.results.pending()
    project.draw(ONE, 8, square(2, side=20))
    project.draw(TWO, 0, square(4))
    list(project.track(StandIn()))
    assert lefts(project) == [-1] * 3 + [2] * 9
    assert {result.mask[6, 6] for _, result in project.results.tracks().tracked()} == {2}


def test_an_object_is_not_looked_for_between_two_absences(project):
    project.draw(ONE, 0, square(2))
    list(project.track(StandIn()))
    for frame in (3, 11):
        project.draw(ONE, frame, square(0, side=0))
    assert list(project.track(StandIn())) == [2, 1]
    assert lefts(project) == [2] * 3 + [-1] * 9 and stale(project) == {ONE: []}


def test_a_refused_edit_changes_nothing(project):
    project.place(DOT, 0, (1, 1))
    project.place(project.new("point"), 0, (2, 2))
    before = Path("work/project.json").read_bytes()
    for cause, edit in {
        "no frame 12": lambda: project.draw(ONE, 12, square(2)),
        "must have the shape": lambda: project.draw(ONE, 0, np.ones((4, 4))),
        "outside the frame": lambda: project.place(DOT, 0, (99, 0)),
        "another point is called 2": lambda: project.describe(DOT, name="2"),
        "colour": lambda: project.describe(DOT, colour="red"),
        "name": lambda: project.describe(DOT, name="two\nlines"),
        "no object 1": lambda: project.remove(ONE),
        "no frames 5 to 2": lambda: project.set_range(5, 3),
    }.items():
        with pytest.raises(InputError, match=cause):
            edit()
    assert Path("work/project.json").read_bytes() == before and project.history == (2, 0)


def test_what_is_wrong_with_a_folder_is_named(project):
    project.draw(ONE, 0, square(2))
    with pytest.raises(InputError, match="open in another process"):
        Project("work")
    with pytest.raises(InputError, match="is not empty"):
        Project.create(".", "clip.mp4")
    project.close()
    other = write_video(Path("other.mp4"), np.zeros((12, 32, 48, 3), np.uint8))
    with pytest.raises(InputError, match="is not the video of the project"):
        Project("work", other)
    with contextlib.closing(sqlite3.connect("work/results.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="later release"):
        Project("work")
    Path("work/results.sqlite").write_text("not a database" * 20)
    with pytest.raises(InputError, match="delete it, and track again"):
        Project("work")
    path = Path("work/project.json")
    text = path.read_text()
    name = json.loads(text)["items"][0]["keyframes"]["0"]["mask"]
    for cause, content in {
        "later release": text.replace('"version": 1', '"version": 2'),
        "is corrupt": text[:50],
        "mask: String should match": text.replace(name, "../../secret"),
        "no frame 77": text.replace('"0": {', '"77": {'),
    }.items():
        path.write_text(content)
        with pytest.raises(InputError, match=cause):
            Project("work")


def test_a_project_is_replayed_and_exported_after_a_move(project, cli, refused, monkeypatch):
    stand_in.install(monkeypatch.setattr)
    monkeypatch.setattr(Project, "tracker", lambda self: StandIn())
    replay = "track", "--project=work", "--out=out"
    refused("nothing is marked", *replay)
    project.draw(ONE, 3, square(2))
    project.place(DOT, 3, (7, 9))
    project.describe(ONE, name="=cat")
    project.describe(DOT, name="nose")
    project.set_range(1, 12)
    refused("takes no --box", *replay, "--box=1,1,5,5")
    assert cli(*replay)[0] == 0  # While the project is open.
    assert not Path("out/masks/00000.png").exists()
    np.testing.assert_array_equal(read_ids(Path("out/masks/00011.png")), square(2))
    assert "\n11,nose,7.000,9.000,1," in Path("out/points.csv").read_text()
    assert "'=cat" in Path("out/objects.csv").read_text()

    project.close()
    for name in ("work", "clip.mp4"):
        shutil.move(name, Path("far").mkdir(exist_ok=True) or "far")
    export = "export", "far/work", "--to=matte", "--out=matte"
    refused("out of date", *export)
    with contextlib.closing(Project("far/work")) as moved:
        list(moved.track(StandIn()))
    assert cli(*export)[0] == 0 and len(list(Path("matte").glob("*.png"))) == 11
    Path("far/clip.mp4").rename("renamed.mp4")
    refused("no longer there", "track", "--project=far/work", "--out=again")
    assert cli("track", "renamed.mp4", "--project=far/work", "--out=again")[0] == 0
