import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io

from dmp_jax.common.store import Store
from dmp_jax.data import catalogue
from dmp_jax.data.builders import BUILDERS
from dmp_jax.media.frames import decode_image
from dmp_jax.media.indexed import write_mask
from tests.support import scene, write_frames, write_video

FRAMES, TRUTH = scene(4, 72)
JOINTS = np.arange(90.0).reshape(2, 15, 3)


def write_sequence(frames, annotations, masks):
    write_frames(frames, FRAMES, "jpg")
    annotations.mkdir(parents=True)
    for t, mask in enumerate(masks):
        write_mask(annotations / f"{t:05d}.png", mask)


def write_source(name, root):
    """A small download in the official layout, with one unreadable video in it."""
    if name == "video_folder":
        write_video(root / "a/é.MP4", np.tile(FRAMES, (10, 1, 1, 1)))
        write_frames(root / "b/frames", FRAMES)
        (root / "broken.mp4").write_text("junk")
        (root / "notes.txt").write_text("junk")
    elif name == "davis":
        (root / "ImageSets/2017").mkdir(parents=True)
        for split, names in (("train", "a\nbroken"), ("test-dev", "b")):
            (root / f"ImageSets/2017/{split}.txt").write_text(names)
        write_sequence(root / "JPEGImages/480p/a", root / "Annotations/480p/a", TRUTH)
        write_sequence(root / "JPEGImages/480p/b", root / "Annotations/480p/b", TRUTH[:1])
    elif name == "youtube_vos":
        for folder, masks in ((root / "train", TRUTH), (root / "valid", TRUTH[:1])):
            write_sequence(folder / "JPEGImages/a", folder / "Annotations/a", masks)
            videos = {"a": {}} | ({"broken": {}} if len(masks) > 1 else {})
            (folder / "meta.json").write_text(json.dumps({"videos": videos}))
    else:
        (root / "splits").mkdir(parents=True)
        (root / "splits/run_test_split1.txt").write_text("a.avi 1 \nbroken.avi 1\nb.avi 2\n")
        write_frames(root / "Rename_Images/run/a", FRAMES)
        write_video(root / "ReCompress_Videos/run/b.avi", FRAMES)
        for clip in "ab":
            (root / "joint_positions/run" / clip).mkdir(parents=True)
            scipy.io.savemat(
                root / f"joint_positions/run/{clip}/joint_positions.mat", {"pos_img": JOINTS}
            )
    return root


def check(name, data):
    builder = catalogue.open_dataset(name, Store(data))
    splits = {
        s: sorted(source, key=lambda x: len(x["frames"]))
        for s, source in builder.as_data_source().items()
    }
    assert {s: [len(x["frames"]) for x in examples] for s, examples in splits.items()} == {
        "video_folder": {"train": [2, 8, 32]},
        "davis": {"train": [4], "test_dev": [4]},
        "youtube_vos": {"train": [4], "valid": [4]},
        "jhmdb": {"train": [3], "test": [3]},
    }[name]
    assert ["broken" in skipped for skipped in builder.info.metadata["skipped"]] == [True]
    for example in (x for examples in splits.values() for x in examples):
        assert abs(decode_image(example["frames"][0], "").astype(int) - FRAMES[0]).mean() < 9
    if name == "jhmdb":
        np.testing.assert_array_equal(splits["test"][0]["joints"][2, 4], JOINTS[:, 4, 2] - 1)
    elif name != "video_folder":
        masks = [[bool(m) for m in examples[0]["masks"]] for examples in splits.values()]
        assert sorted(masks) == [[True, False, False, False], [True] * 4]


@pytest.mark.parametrize("name", BUILDERS)
def test_dmp_build(name, cli, tmp_path):
    source = write_source(name, tmp_path / "source")
    status, out, _ = cli("build", name, "--source", source, "--data_dir", tmp_path / "data")
    assert status == 0 and "1 videos skipped" in out
    check(name, tmp_path / "data")


@pytest.mark.parametrize("name", BUILDERS)
def test_the_real_tfds_build(name, tmp_path):
    tfds = os.environ.get("TFDS_COMMAND")
    if not tfds:
        pytest.skip("needs TFDS_COMMAND: the tfds program of an install with the tfds extra")
    folders = [
        f"--manual_dir={write_source(name, tmp_path / 'source')}",
        f"--data_dir={tmp_path / 'data'}",
    ]
    checkout = Path(__file__).parents[2]
    subprocess.run(
        [tfds, "build", f"datasets/{name}", *folders], cwd=checkout, check=True, timeout=300
    )
    check(name, tmp_path / "data")


def test_building_never_imports_tensorflow(tmp_path, cli):
    cli(
        "build",
        "davis",
        "--source",
        write_source("davis", tmp_path / "s"),
        "--data_dir",
        tmp_path / "d",
    )
    check("davis", tmp_path / "d")
    assert "tensorflow" not in sys.modules


def test_a_remote_source_builds_into_a_remote_folder(bucket, cli, tmp_path):
    source = Store("gs://bucket/videos")
    shutil.copytree(write_source("video_folder", tmp_path / "source"), source.mirror)
    source.push("")
    assert (
        cli("build", "video_folder", "--source", source.url, "--data_dir", "gs://bucket/data")[0]
        == 0
    )
    check("video_folder", "gs://bucket/data")


def test_short_videos_are_counted_and_a_changed_folder_is_refused(cli, refused, tmp_path):
    write_video(tmp_path / "v/still.mp4", FRAMES[:1])
    job = "build", "video_folder", "--source", tmp_path / "v", "--data_dir", tmp_path / "data"
    status, _, err = cli(*job)
    assert status == 1 and "none of the 1 videos" in err
    write_video(tmp_path / "v/grey.mp4", FRAMES[..., :1].repeat(3, -1))
    assert "1 in train; 1 videos skipped" in cli(*job)[1]
    assert cli(*job)[0] == 0
    write_video(tmp_path / "v/new.mp4", FRAMES)
    refused("built from other videos", *job)
    refused("not a JHMDB folder", "build", "jhmdb", *job[2:])


@pytest.mark.parametrize(
    ("name", "split", "count"), [("youtube-vos", "train", 2), ("davis-240p", "val", 1)]
)
def test_real_layouts(shared, name, split, count, tmp_path):
    dataset = name.removesuffix("-240p").replace("-", "_")
    builder = catalogue.build(dataset, Store(shared / name), Store(tmp_path))
    assert (
        len(builder.as_data_source(split=split)) == count and not builder.info.metadata["skipped"]
    )


def test_a_platform_without_array_record_is_told_so(refused, monkeypatch, tmp_path):
    write_frames(tmp_path / "videos/a", scene(2)[0])
    monkeypatch.setitem(sys.modules, "array_record", None)
    flags = "--source", tmp_path / "videos", "--data_dir", tmp_path / "data"
    refused("Windows and Intel Macs", "build", "video_folder", *flags)
