import gzip
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from dmp_jax import InputError
from dmp_jax.common.store import Store
from pathtracker_jax.condition import PAPER, SIZES, Condition
from pathtracker_jax.data import builder, files
from pathtracker_jax.experiments import training
from pathtracker_jax.experiments.config import RECIPES
from pathtracker_jax.stimuli import stream

VIDEOS = np.random.default_rng(0).choice(np.uint8([0, 255]), (11, 3, 32, 32, 3))


def read(path):
    names, videos, labels = zip(*files.read_videos(path), strict=True)
    return list(names), np.stack(videos), list(labels)


def test_the_authors_tfrecords_are_read(shared):
    stored = np.load(shared / "pathtracker/authors_gen_T64_D15.npz")
    order = [0, 200, 1, 201, 2, 202, 3, 203]
    _, videos, labels = read(shared / "pathtracker/test-batch_0--00000-of-00001")
    np.testing.assert_array_equal(videos, stored["videos"][order])
    assert labels == stored["labels"][order].tolist()


@pytest.mark.parametrize(
    "convert",
    [np.asarray, np.asfortranarray, lambda x: x / 255, lambda x: x.astype(">i4"), lambda x: x > 0],
)
def test_any_way_of_saving_gives_the_same_videos(convert, tmp_path):
    np.save(tmp_path / "a.npy", convert(VIDEOS))
    np.savez_compressed(tmp_path / "a.npz", videos=convert(VIDEOS))
    for name in ("a.npy", "a.npz"):
        np.testing.assert_array_equal(read(tmp_path / name)[1], VIDEOS)


def test_a_folder_is_read_by_name_and_labelled_by_its_subfolders(tmp_path):
    names = [f"negative/v{i}.npy" for i in (2, 10)] + ["positive/v1.npy"]
    for name, video in zip([*names, "positive/._v1.npy"], VIDEOS, strict=False):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, video)
    (tmp_path / "notes.txt").write_text("not a video")
    found, videos, labels = read(tmp_path)
    assert (found, labels) == (names, [0, 0, 1]) and (videos == VIDEOS[:3]).all()


def test_bad_files_get_a_message_that_names_the_cause(tmp_path):
    np.savez(tmp_path / "other.npz", clips=VIDEOS)
    np.savez(tmp_path / "uneven.npz", videos=VIDEOS, labels=[1])
    np.savez(tmp_path / "none.npz", videos=VIDEOS[:0])
    np.savez(tmp_path / "cut.npz", videos=VIDEOS)
    os.truncate(tmp_path / "cut.npz", 5000)
    np.save(tmp_path / "first.npy", np.moveaxis(VIDEOS, -1, 1))
    np.save(tmp_path / "pickle.npy", np.array([{}]))
    np.save(tmp_path / "signed.npy", VIDEOS / 127.5 - 1)
    np.save(tmp_path / "blank.npy", VIDEOS * (np.arange(11) != 4).reshape(-1, 1, 1, 1, 1))
    (tmp_path / "text.gz").write_bytes(gzip.compress(b"neither a header nor a record"))
    (tmp_path / "empty").touch()
    for name, cause in {
        "other.npz": "no array `videos`, only clips",
        "uneven.npz": "11 videos but 1 labels",
        "none.npz": "holds no videos",
        "cut.npz": "cannot read",
        "first.npy": r"shape is \(11, 3, 3, 32, 32\)",
        "pickle.npy": "Python objects",
        "signed.npy": "between 0 and 255",
        "blank.npy": "video 4 .* no blue marker",
        "text.gz": "not a TFRecord",
        "empty": "is not an .npz",
        "gone": "does not exist",
    }.items():
        with pytest.raises(InputError, match=cause):
            read(tmp_path / name)


def check_dataset(data):
    built = builder.open_dataset(builder.config(Condition()), Store(data))
    for split in SIZES:
        source, (expected,) = built.as_data_source(split=split), stream(Condition(), 0, split, 6)
        assert len(source) == 6
        for key, truth in zip(("video", "label", "trajectories"), expected, strict=True):
            np.testing.assert_array_equal([source[i][key] for i in range(6)], truth)


def test_there_is_a_config_for_every_condition():
    names = builder.Pathtracker.builder_configs
    assert len(PAPER) == 24 and all(condition.name in names for condition in PAPER)
    assert {"t128_d26_normal_engineered_flow", "t32_d6_very_fast_engineered"} <= set(names)


def test_a_dataset_builds_without_tensorflow(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(builder, "SIZES", dict.fromkeys(SIZES, 6))
    assert "6 in test" in cli("build", "--data_dir", tmp_path)[1]
    check_dataset(tmp_path)


def test_training_reads_the_flow_that_a_dataset_stores(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(builder, "SIZES", dict.fromkeys(SIZES, 6))
    monkeypatch.setattr(builder.flow, "encode", lambda videos: videos / 510)
    assert cli("build", "--inputs=flow", "--data_dir", tmp_path)[0] == 0
    run = RECIPES["i3d"].changed(inputs="flow", batch=6)
    batch = next(training._from_dataset(run, str(tmp_path))[0](0))
    assert batch["videos"].shape == (6, 32, 32, 32, 3) and batch["videos"].max() == 0.5
    assert sorted(batch["labels"]) == [0, 0, 0, 1, 1, 1]


@pytest.mark.skipif("TFDS_COMMAND" not in os.environ, reason="needs TFDS_COMMAND: the tfds extra")
def test_the_real_tfds_builds_it(tmp_path):
    flags = f"--config={Condition().name}", "--max_examples_per_split=6", f"--data_dir={tmp_path}"
    command = [os.environ["TFDS_COMMAND"], "build", "datasets/pathtracker", *flags]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=300)
    check_dataset(tmp_path)
