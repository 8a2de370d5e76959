import csv
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pandas
import pytest

from dmp_jax.export import trails
from dmp_jax.export.formats import FORMATS
from dmp_jax.jobs.exporting import export, open_results
from dmp_jax.media.indexed import write_mask
from dmp_jax.media.video import read_frames
from tests.support import write_frames, write_video


def table(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def as_first_release(folder="out"):
    Path(folder, "dmp-manifest.json").unlink()
    for name, columns in (("objects.csv", 8), ("points.csv", 6)):
        rows = (row.split(",")[:columns] for row in Path(folder, name).read_text().splitlines())
        Path(folder, name).write_text("".join(",".join(row) + "\n" for row in rows))


def test_the_tables_have_times_centroids_and_names(cli, refused, job):
    job += ["--mask=left.png", "--points=p.csv"]
    refused("the names a,b do not fit the objects, which are 1", *job, "--names=a,b")
    assert cli(*job, "--names==é()", "--start=2")[0] == 0
    row = table("out/objects.csv")[1]
    assert [*row.values()][8:] == ["0.300000", "11.500", "15.500", "'=é()"]
    assert table("out/points.csv")[1]["time"] == "0.300000"
    assert open_results(Path("out")).names == {1: "=é()"}
    assert cli(*job, "--start=6", "--overwrite")[0] == 0
    assert {row["name"] for row in table("out/objects.csv")} == {"'=é()"}


def test_a_folder_of_the_first_release_exports_and_takes_a_new_range(cli, refused, job):
    job += ["--mask=left.png", "--points=p.csv"]
    assert cli(*job)[0] == 0
    whole = table("out/objects.csv"), table("out/points.csv")
    as_first_release()
    words = "export", "out", "--to=mot", "--out=mot"
    refused("name that with --video", *words)
    assert cli(*words, "--video=clip.mp4")[1] == "Exported frames 0-7 to mot\n"
    assert cli(*job, "--start=3", "--end=5", "--overwrite")[0] == 0
    assert (table("out/objects.csv"), table("out/points.csv")) == whole


def test_an_export_replaces_nothing_but_an_earlier_one(cli, refused, job):
    assert cli(*job, "--mask=left.png")[0] == 0
    blur, matte = (["export", "out", f"--to={to}", "--overwrite"] for to in ("blur", "matte"))
    refused("would change", *blur, "--out=clip.mp4")
    refused("would change", *matte, "--out=out/masks")
    refused("belongs to the results", *blur, "--out=out/overlay.mp4")
    refused("holds results of another kind", *matte, "--out=out")
    refused("is in the way", *matte, "--out=.")
    for out in ("m.mp4", "m"):
        assert cli(*matte, f"--out={out}")[0] == cli(*matte, f"--out={out}")[0] == 0
        refused("pass --overwrite", *matte[:-1], f"--out={out}")
    assert len(list(Path("m").glob("*.png"))) == 8
    before = Path("m.mp4").read_bytes()
    Path("out/masks/00005.png").unlink()
    refused("00005.png does not exist", *matte, "--out=m.mp4")
    assert Path("m.mp4").read_bytes() == before and not list(Path().glob(".dmp*"))


def test_mistakes_are_named(cli, refused, job):
    refused("holds no finished results", "export", ".", "--to=coco", "--out=x")
    assert cli(*job, "--mask=left.png")[0] == 0
    words = "export", "out", "--out=x"
    refused("a .mov file, a .webm file or a folder", *words, "--to=alpha", "--out=x.mp4")
    refused("written as a folder", *words, "--to=coco", "--out=x.json")
    refused("--grow does not apply to coco", *words, "--to=coco", "--grow=2")
    refused("no object 'dog': the results have 1", *words, "--to=coco", "--objects=dog")
    refused("needs points", *words, "--to=deeplabcut")
    write_mask(Path("out/masks/00002.png"), np.full((32, 48), 9, np.uint8))
    refused("00002.png holds id 9", *words, "--to=blur", "--out=x.mp4")
    shutil.copy("right.png", "out/masks/00002.png")
    shutil.move("clip.mp4", "moved.mp4")
    refused("give its new place with --video", *words, "--to=coco")
    write_video(Path("other.mp4"), np.zeros((8, 32, 48, 3), np.uint8))
    refused("is not the video", *words, "--to=coco", "--video=other.mp4")
    assert not Path("x").exists() and cli(*words, "--to=coco", "--video=moved.mp4")[0] == 0
    Path("out/objects.csv").write_text(Path("out/objects.csv").read_text().replace(",", ";"))
    refused("its header is not frame,id", *words, "--to=coco", "--video=moved.mp4")


LABELS = """scorer,,,me,me,me,me,me,me
individuals,,,m1,m1,m1,m1,m2,m2
bodyparts,,,snout,snout,tail,tail,snout,snout
coords,,,x,y,x,y,x,y
labeled-data,clip,img002.png,1.5,2,3,4,,
labeled-data,other,img003.png,9,9,9,9,9,9
labeled-data,clip,img005.png,,,,,5,6
"""


@pytest.fixture
def poses(cli, job):
    Path("labels.csv").write_text(LABELS)
    assert cli(*job, "--points=labels.csv", "--start=1")[0] == 0
    assert cli("export", "out", "--to=deeplabcut", "--out=poses.csv")[0] == 0
    expected = np.full((8, 2, 2, 2), np.nan)  # Frame, individual, body part, axis.
    expected[1:, 0], expected[5:, 1, 0] = [(1.5, 2), (3, 4)], (5, 6)
    return expected


def test_deeplabcut_s_labels_come_back_as_its_predictions(cli, job, poses):
    found = pandas.read_csv("poses.csv", header=[0, 1, 2, 3], index_col=0)  # As DeepLabCut does.
    assert found.columns.names == ["scorer", "individuals", "bodyparts", "coords"]
    assert found["dmp-jax", "m2", "snout", "likelihood"][7] == 1
    np.testing.assert_array_equal(found.to_numpy().reshape(8, 2, 2, 3)[..., :2], poses)
    assert cli(*job, "--points=poses.csv", "--start=1", "--out=again")[0] == 0
    assert table("again/points.csv") == table("out/points.csv")


@pytest.mark.filterwarnings("ignore")
def test_movement_reads_them_too(poses):
    found = pytest.importorskip("movement.io.load_poses").from_dlc_file("poses.csv").position
    np.testing.assert_array_equal(np.transpose(found.to_numpy(), (0, 3, 2, 1)), poses)


def test_the_plot_holds_each_path_and_thins_a_long_one(cli, job, monkeypatch):
    Path("p.csv").write_text("id,x,y\n_$\\nose$,5,6\n")
    assert cli(*job, "--mask=left.png", "--points=p.csv", "--names=rat")[0] == 0
    monkeypatch.setattr(trails, "_MOST_FRAMES", 4)
    names, times, xy = trails._gather(open_results(Path("out")))
    assert (names, times) == (["rat 1", "_$\\nose$"], [0, 0.2, 0.4, 0.6])
    assert (xy[:, :2] == [(11.5, 15.5), (5, 6)]).all()
    assert cli("export", "out", "--to=trails", "--out=t.svg")[0] == 0
    assert all(x in Path("t.svg").read_text() for x in (*names, "Time (s)"))


def peak_memory(results, to, name):
    tracemalloc.start()
    try:
        export(open_results(results), to, Path(name + FORMATS[to].suffixes[0]))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_does_not_grow_with_length(cli, job):
    frame, peaks = np.kron(next(read_frames("clip.mp4")), np.ones((4, 4, 1), np.uint8)), {}
    for length in (32, 96):
        write_frames(Path(f"in{length}"), [frame] * length)
        assert cli("track", f"in{length}", "--box=9,9,60,60", f"--out=out{length}")[0] == 0
        for to in ("alpha", "blur", "coco"):
            # Once in many thousands of paths, Python copies its table of interned strings: 8 MB.
            tries = [peak_memory(Path(f"out{length}"), to, f"{to}{length}{x}") for x in "ab"]
            peaks.setdefault(to, []).append(min(tries))
    assert all(long - short < 12 * frame.nbytes for short, long in peaks.values()), peaks
