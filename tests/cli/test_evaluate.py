import csv
import json
import shutil
import zipfile

import numpy as np
import pytest
import scipy.io
from PIL import Image

from dmp_jax.evaluation import jhmdb
from dmp_jax.media.indexed import write_mask
from dmp_jax.tracking import networks
from tests.support import SMALL_FLAGS, scene, write_frames

FRAMES, TRUTH = scene(7)


def write_masks(folder, masks):
    folder.mkdir(parents=True)
    for t, mask in enumerate(masks):
        write_mask(folder / f"{t:05d}.png", mask)


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_frames(tmp_path / "davis/JPEGImages/480p/=clip", FRAMES, "jpg")
    write_masks(tmp_path / "davis/Annotations/480p/=clip", TRUTH)
    (tmp_path / "davis/ImageSets/2017").mkdir(parents=True)
    (tmp_path / "davis/ImageSets/2017/val.txt").write_bytes(b"\xef\xbb\xbf=clip\r\n\r\n")
    return "evaluate", "davis", "--root", "davis", "--out", "out"


def test_a_preset_is_scored_and_its_masks_score_the_same(cli, job, tmp_path):
    status, printed, _ = cli(*job, *SMALL_FLAGS, "--nolong-term")
    assert status == 0 and float(printed.split()[1]) > 0.75
    config = json.loads((tmp_path / "out/config.json").read_text())
    assert (config["preset"], config["settings"]["long_term"], config["split"]) == (
        "fast",
        False,
        "val",
    )
    assert cli(*job, "--predictions", "out/masks", "--overwrite")[:2] == (0, printed)
    assert len(list((tmp_path / "out/masks/=clip").iterdir())) == 7


def test_a_box_prompt_beats_a_filled_rectangle(cli, job):
    box, rectangle = (
        float(cli(*job, *SMALL_FLAGS, "--overwrite", f"--prompt={kind}")[1].split()[1])
        for kind in ("box", "rectangle")
    )
    assert 1 - box < (1 - rectangle) / 2


def test_no_score_rests_on_sam_unless_it_is_asked_for(cli, job, tmp_path):
    accurate = "--dino_share=0", "--short_side=144", "--prompt=box", f"--sam={tmp_path}"
    assert cli(*job, *accurate)[0] == 0
    assert "cannot read" in cli(*job, *accurate, "--segmenter=sam", "--overwrite")[2]


def test_sparse_truth_and_an_object_never_predicted(cli, job, tmp_path):
    for t in (1, 2, 4, 5):
        (tmp_path / f"davis/Annotations/480p/=clip/{t:05d}.png").unlink()
    write_masks(tmp_path / "mine/=clip", TRUTH % 2)
    assert cli(*job, "--predictions", "mine")[0] == 0
    assert (tmp_path / "out/global_results-val.csv").read_text() == (
        "J&F-Mean,J-Mean,J-Recall,J-Decay,F-Mean,F-Recall,F-Decay\n"
        "0.500,0.500,0.500,0.000,0.500,0.500,0.000\n"
    )
    assert (tmp_path / "out/per-sequence_results-val.csv").read_text() == (
        "Sequence,J-Mean,F-Mean\n'=clip_1,1.000,1.000\n'=clip_2,0.000,0.000\n"
    )


@pytest.mark.parametrize("listed", [True, False], ids=["manifest", "first release"])
def test_scoring_again_replaces_only_the_scores(cli, refused, job, listed, tmp_path):
    write_masks(tmp_path / "mine/=clip", TRUTH)
    job = *job, "--predictions=mine"
    (tmp_path / "out/masks").mkdir(parents=True)
    (tmp_path / "out/config.json").write_text("{}")
    refused("config.json is in the way", *job, "--overwrite")
    (tmp_path / "out/config.json").rename(tmp_path / "out/masks/notes.json")
    assert cli(*job)[0] == 0
    if not listed:
        (tmp_path / "out/dmp-manifest.json").unlink()
    refused("pass --overwrite", *job)
    assert cli(*job, "--overwrite")[0] == 0 and (tmp_path / "out/masks/notes.json").exists()


def test_the_2016_layout(cli, job, tmp_path):
    shutil.rmtree(tmp_path / "davis/ImageSets/2017")
    (tmp_path / "davis/ImageSets/480p").mkdir()
    lines = [
        f"/JPEGImages/480p/=clip/{t:05d}.jpg /Annotations/480p/=clip/{t:05d}.png \n"
        for t in range(7)
    ]
    (tmp_path / "davis/ImageSets/480p/val.txt").write_text("".join(lines))
    for t, mask in enumerate(TRUTH):
        image = Image.fromarray(mask > 0).convert("LA" if t == 3 else "L")
        image.save(tmp_path / f"davis/Annotations/480p/=clip/{t:05d}.png")
    write_masks(tmp_path / "mine/=clip", TRUTH.clip(0, 1))
    assert cli(*job, "--predictions", "mine")[1].startswith("J&F-Mean 1.000")
    assert json.loads((tmp_path / "out/config.json").read_text())["benchmark"] == "davis-2016"


def test_faults_end_with_a_line_and_no_tables(cli, refused, job, tmp_path):
    write_masks(tmp_path / "mine/=clip", TRUTH)
    refused("no split 'test'", *job, "--split", "test")
    refused("not a DAVIS folder", *job, "--root", "mine")
    refused("takes no preset", *job, "--predictions", "mine", "--preset", "fast")
    for mask, cause in (
        (TRUTH[3] * 2, "holds id 4"),
        (TRUTH[3, 1:], "is 256x143"),
        (None, "does not exist"),
    ):
        (tmp_path / "mine/=clip/00003.png").unlink()
        if mask is not None:
            write_mask(tmp_path / "mine/=clip/00003.png", mask)
        status, _, err = cli(*job, "--predictions", "mine")
        assert status == 1 and f"00003.png {cause}" in err.splitlines()[-1]
        assert not list((tmp_path / "out").iterdir())


def test_an_evaluation_resumes_on_every_device_and_test_dev_is_zipped(cli, refused, job, tmp_path):
    (tmp_path / "davis/ImageSets/2017/test-dev.txt").write_text("a\nb\nc")
    for name in "abc":
        write_frames(tmp_path / f"davis/JPEGImages/480p/{name}", FRAMES[: 3 + 4 * (name == "c")])
        write_masks(tmp_path / f"davis/Annotations/480p/{name}", TRUTH[:1])
    last = tmp_path / "davis/JPEGImages/480p/c/00006.png"
    last.write_text("junk")
    job = *job, *SMALL_FLAGS, "--split=test-dev"
    assert cli(*job)[0] == 1
    masks = tmp_path / "out/unfinished/masks"
    done = {path.relative_to(masks): path.stat().st_ino for path in masks.glob("*/*")}
    assert done and "c" not in {path.parent.name for path in done}

    Image.fromarray(FRAMES[6]).save(last)
    refused("beta was 0.15, now 0.2", *job, "--beta=0.2")
    assert "submission.zip" in cli(*job)[1]
    assert all((tmp_path / "out/masks" / p).stat().st_ino == inode for p, inode in done.items())
    names = zipfile.ZipFile(tmp_path / "out/submission.zip").namelist()
    assert len(names) == 13 and names[0] == "a/00000.png"


def test_youtube_vos_starts_objects_late_and_keeps_the_listed_frames(cli, tmp_path):
    frames = [f"{t:05d}" for t in (0, 2, 4, 6)]
    objects = {"2": {"frames": frames}, "1": {"frames": frames[1:]}}
    for split in ("train", "valid"):
        write_frames(tmp_path / f"{split}_all_frames/JPEGImages/v", FRAMES)
        write_masks(tmp_path / f"{split}/Annotations/v", TRUTH)
        (tmp_path / split / "meta.json").write_text(
            json.dumps({"videos": {"v": {"objects": objects}}})
        )
    job = "evaluate", "youtube-vos", "--root", tmp_path, "--overwrite", "--out", tmp_path / "out"
    assert float(cli(*job, *SMALL_FLAGS, "--split=train")[1].split()[1]) > 0.75
    assert cli(*job, "--predictions", tmp_path / "out/masks")[0] == 0
    assert not list((tmp_path / "out").glob("*.csv"))
    archive = zipfile.ZipFile(tmp_path / "out/submission.zip")
    assert archive.namelist() == [f"Annotations/v/{frame}.png" for frame in frames]
    first, last = (np.unique(Image.open(archive.open(x))) for x in archive.namelist()[::3])
    assert (first.tolist(), last.tolist()) == ([0, 2], [0, 1, 2])


def test_jhmdb_is_scored_beside_its_baselines(cli, tmp_path):
    write_frames(tmp_path / "Rename_Images/run/a", [np.roll(FRAMES[0], 4 * t, 1) for t in range(6)])
    start = np.random.default_rng(0).uniform((30, 80), (70, 120), (15, 2))
    joints = start + np.arange(5)[:, None, None] * (4, 0)
    for folder in ("splits", "joint_positions/run/a"):
        (tmp_path / folder).mkdir(parents=True)
    scipy.io.savemat(
        tmp_path / "joint_positions/run/a/joint_positions.mat", {"pos_img": joints.T + 1}
    )
    (tmp_path / "splits/run_test_split1.txt").write_text("a.avi 2")
    out = cli("evaluate", "jhmdb", "--root", tmp_path, "--out", tmp_path / "out", *SMALL_FLAGS)[1]
    assert out == "PCK@0.1: tracker 100.0, left in place 0.0, Lucas-Kanade 100.0\n"


def test_pck_pools_frames_by_joint_and_has_three_rules_for_lost_joints():
    truth = np.tile([[0.0, 0], [60, 80]], (3, 1, 1))  # A joint may be 6 pixels off at alpha 0.1.
    guesses = np.dstack([truth, np.ones((3, 2))])
    guesses[0, 0, 0], guesses[1, 0, 0], guesses[2, 0, 0], guesses[2, 1, 2] = 99, 5.9, 6.1, 0
    found = [
        jhmdb.pck([(guesses, truth)], lost)[:2].tolist() for lost in ("kept", "dropped", "wrong")
    ]
    # Without its second joint, the last frame's box shrinks to nothing.
    assert found == [[75, 100], [75, 75], [50, 75]]


def test_ablation_encodes_each_frame_once_and_agrees_with_evaluation(
    cli, job, monkeypatch, tmp_path
):
    plain = "--preset=paper", "--short_side=144"
    score = 100 * float(cli(*job, *plain)[1].split()[1])
    calls, features = [], networks.features
    monkeypatch.setattr(networks, "features", lambda *x: calls.append(1) or features(*x))
    assert cli("ablate", "--root=davis", "--out=ablated", *plain, "--studies=beta,gamma")[0] == 0
    rows = list(csv.DictReader((tmp_path / "ablated/ablation.csv").read_text().splitlines()))
    assert len(calls) == len(FRAMES) and len(rows) == 10
    assert float(rows[2]["J&F"]) == pytest.approx(score, abs=0.11)
    assert (tmp_path / "ablated/sensitivity.png").exists()
