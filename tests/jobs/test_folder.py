import json
import multiprocessing
import signal
from pathlib import Path

import numpy as np
import pytest

from dmp_jax.common import manifest, signals
from dmp_jax.media.indexed import read_ids
from dmp_jax.media.video import read_frames
from tests.jobs import stand_in
from tests.support import write_frames, write_video

MINE = ("masks/notes.txt", "masks/sketch.png", "cutouts/art.psd", "points.csv", "state.safetensors")


def contents(folder="out"):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def add_mine(names=MINE, folder="out"):
    for name in names:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text("mine")
    return dict.fromkeys(names, b"mine")


def sides():
    """Where each frame has the object, by the masks. The table and the overlay must agree."""
    masks = [read_ids(path) for path in sorted(Path("out/masks").glob("0*.png"))]
    found = "".join("L" if mask[16, 10] else "R" for mask in masks)
    rows = Path("out/objects.csv").read_text().splitlines()[1:]
    assert "".join("L" if row.split(",")[2] == "4" else "R" for row in rows) == found
    tinted = (np.ptp(rgb[16, 10]) > 40 for rgb in read_frames("out/overlay.mp4"))
    assert "".join("L" if left else "R" for left in tinted) == found
    return found


def test_the_manifest_names_the_source_the_prompts_and_each_file(cli, job, tmp_path):
    assert cli(*job, "--mask=left.png", "--end=2")[0] == 0
    content = json.loads((tmp_path / "out" / manifest.NAME).read_text())
    (run,) = content["runs"]
    assert (content["version"], run["start"], run["end"], run["preset"]) == (1, 0, 2, "accurate")
    assert Path(run["source"]["path"]).samefile("clip.mp4")
    assert Path(run["prompts"]["mask"]).samefile("left.png")
    assert {*content["files"], manifest.NAME} == set(contents())


def test_only_what_a_run_wrote_is_replaced(cli, refused, job):
    mine = add_mine()
    assert cli(*job, "--mask=left.png")[0] == 0
    refused("already holds masks: pass --overwrite", *job, "--mask=right.png")
    assert cli(*job, "--mask=right.png", "--overwrite")[0] == 0 and sides() == "R" * 8
    refused("points.csv is in the way", *job, "--points=p.csv", "--overwrite")
    refused("would replace", *job, "--mask=out/masks/00000.png", "--overwrite")
    mine |= add_mine(["masks/00003.png"])
    refused("00003.png is in the way", *job, "--mask=left.png", "--overwrite")
    assert cli(*job, "--mask=left.png", "--overwrite", "--start=4")[0] == 0
    assert mine.items() <= contents().items()


@pytest.mark.parametrize("source", ["clip.mp4", "frames"])
@pytest.mark.parametrize("listed", [True, False], ids=["manifest", "first release"])
def test_redoing_a_range_keeps_the_rest(cli, job, listed, source, tmp_path):
    for path in write_frames(tmp_path / "frames", read_frames("clip.mp4")).iterdir():
        path.rename(path.with_stem(f"0{int(path.stem) + 11}"))
    job[1] = source
    assert cli(*job, "--mask=left.png", "--points=p.csv", "--cutouts")[0] == 0
    mine = add_mine(MINE[:3])
    if not listed:
        Path("out", manifest.NAME).unlink()
    assert cli(*job, "--mask=right.png", "--start=2", "--end=5", "--overwrite")[0] == 0
    assert sides() == "LLRRRLLL" and len(list(Path("out/cutouts").glob("*.png"))) == 5
    assert [row[0] for row in Path("out/points.csv").read_text().splitlines()[1:]] == [*"01567"]
    assert cli(*job, "--mask=right.png", "--start=7", "--overwrite")[0] == 0
    assert sides() == "LLRRRLLR" and len(manifest.read(Path("out")).runs) == 2 + listed
    assert cli(*job, "--points=p.csv", "--overwrite")[0] == 0
    assert set(contents()) == {*mine, "overlay.mp4", "points.csv", manifest.NAME}


def test_two_videos_are_never_mixed(cli, refused, job, tmp_path):
    assert cli(*job, "--mask=left.png")[0] == 0
    job += ["--mask=right.png", "--end=2", "--overwrite"]
    write_video(tmp_path / "clip.mp4", [np.full((32, 48, 3), 90, np.uint8)] * 4)
    refused("has changed since", *job)
    Path("clip.mp4").rename("other.mp4")
    assert cli("track", "other.mp4", *job[2:])[0] == 0 and sides() == "RR"


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
@pytest.mark.parametrize("number", [*signals.STOPS, getattr(signal, "SIGKILL", 0)])
def test_a_run_stopped_anywhere_leaves_all_else_whole(cli, job, number, tmp_path):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([stand_in.__name__])
    rng, scratch = np.random.default_rng(number), tmp_path / "scratch"
    scratch.mkdir()
    mine = add_mine()
    for moving in (False, False, False, True, True):
        assert cli(*job, "--mask=left.png", "--overwrite")[0] == 0
        before = contents()
        start, end = (0, 8) if rng.random() < 0.5 else sorted(rng.choice(9, 2, replace=False))
        words = [*job, "--mask=right.png", "--overwrite", f"--frame={rng.integers(start, end)}"]
        words += [f"--start={start}", f"--end={end}"] * bool(end - start < 8)
        countdown = rng.integers(end - start + 3 * moving)
        arguments = words, number, countdown, moving, str(scratch)
        child = processes.Process(target=stand_in.run_until_signal, args=arguments)
        child.start()
        child.join(120)

        killed = number == signal.SIGKILL
        assert child.exitcode == (-number if killed else 128 + number)
        assert mine.items() <= contents().items() and not list(scratch.iterdir())
        if moving:  # Results that are whole move in: at once, or else when the folder is next used.
            assert not killed or "already holds" in cli(*job, "--mask=left.png")[2]
            assert sides() == "L" * start + "R" * (end - start) + "L" * (8 - end)
        else:
            assert before.items() <= contents().items()
            if not killed and (done := list(Path("out/unfinished/masks").glob("*"))):
                rows = Path("out/unfinished/objects.csv").read_text().splitlines()[1:]
                assert len(done) == len(rows) == len([*read_frames("out/unfinished/overlay.mp4")])
