import json
import shutil

import pytest
from PIL import Image

from dmp_jax.io.masks import write_mask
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
