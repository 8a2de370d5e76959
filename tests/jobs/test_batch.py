import csv
import shutil
import threading
from pathlib import Path

import jax
import pytest

from dmp_jax.media.indexed import read_ids
from tests.jobs import stand_in

ROWS = """Video;mask;box;names;end
../a.mp4;../left.png;;rat;
../bad.mp4;../left.png;;;
../b.mp4;;2, 2, 9, 9 20,2,29,9;x,y;3
../c.mp4;../left.png;;;many
"""


@pytest.fixture
def batch(job):
    for name in "abc":
        shutil.copy("clip.mp4", f"{name}.mp4")
    Path("bad.mp4").write_text("no video")
    Path("lists").mkdir()
    Path("lists/jobs.csv").write_text(ROWS, "utf-8-sig")
    return "batch", "lists/jobs.csv", "--out=all"


def report(name="dmp-batch.csv"):
    with Path("all", name).open() as file:
        return {row["out"]: (row["status"], row["notes"]) for row in csv.DictReader(file)}


def statuses(*name):
    return [status for status, _ in report(*name).values()]


def test_a_batch_goes_on_past_bad_rows_and_resumes(cli, batch):
    status, out, err = cli(*batch)
    assert status == 1 and "Tracked 2 of 4 videos" in out and "line 3 (bad): " in err
    assert statuses() == ["done", "failed", "done", "failed"]
    assert "not a readable video" in report()["bad"][1] and "many" in report()["c"][1]
    assert read_ids(Path("all/b/masks/00002.png"))[5, [5, 25]].tolist() == [1, 2]
    assert len(list(Path("all/b/masks").iterdir())) == 3

    shutil.copy("clip.mp4", "bad.mp4")
    Path("lists/jobs.csv").write_text(ROWS.replace("many", ""))
    assert cli(*batch)[0] == 0 and statuses() == ["done earlier", "done"] * 2
    shutil.copy("right.png", "left.png")
    assert cli(*batch)[0] == 1 and "pass --overwrite" in report()["a"][1]
    assert read_ids(Path("all/a/masks/00007.png"))[16, 10] == 1
    assert cli(*batch, "--overwrite")[0] == 0 and statuses()[1:3] == ["done", "done earlier"]
    assert read_ids(Path("all/a/masks/00007.png"))[16, 10] == 0


def test_an_interrupted_video_is_tracked_again(cli, batch, monkeypatch):
    steps = iter(range(99))

    def interrupt():
        if next(steps) == 5:
            raise KeyboardInterrupt

    stand_in.install(monkeypatch.setattr, interrupt)
    assert cli(*batch, "--shard=1/4")[0] == 130 and Path("all/a/unfinished").exists()
    assert cli(*batch, "--shard=1/4")[0] == 0 and not Path("all/a/unfinished").exists()
    assert statuses("dmp-batch-1-of-4.csv") == ["done"]


def test_shards_share_the_rows_and_devices_share_a_shard(cli, batch, monkeypatch):
    devices, both = set(), threading.Barrier(2, timeout=30)

    def meet():
        if (device := jax.config.jax_default_device) not in devices:
            devices.add(device)
            both.wait()

    stand_in.install(monkeypatch.setattr, meet)
    assert cli(*batch, "--shard=1/2")[0] == 0 and devices == set(jax.local_devices())
    assert cli(*batch, "--shard=2/2")[0] == 1 and cli(*batch, "--shard=9/9")[0] == 0
    assert [[*report(f"dmp-batch-{i}-of-2.csv")] for i in (1, 2)] == [["a", "b"], ["bad", "c"]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("video,masks\na.mp4,m.png", "has a column 'masks'"),
        ("video,box\na.mp4,1,1,9,9", "put quotes around"),
        ("video\nx/a.mp4\ny/A.mov", "would share the folder A"),
        ("video,mask", "a row for each video"),
    ],
)
def test_a_faulty_table_is_refused_before_any_work(refused, batch, text, cause):
    Path("lists/jobs.csv").write_text(text)
    refused(cause, *batch)
    assert not Path("all").exists()


def test_a_row_cannot_write_outside_the_folder(cli, batch):
    Path("lists/jobs.csv").write_text("video,mask,out\n../a.mp4,../left.png,../away")
    assert cli(*batch)[0] == 1 and not Path("away").exists()
