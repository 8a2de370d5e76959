import zipfile
from pathlib import Path

import numpy as np
import pytest

import dmp_jax
from dmp_jax.media.indexed import read_ids, write_mask
from tests.support import write_frames

WORDS = "evaluate", "folders", "--frames=JPEGImages", "--masks=Annotations", "--out=scores"


@pytest.fixture
def truths(job):
    """As LVOS: names step by 5, and object 2 starts late. Object 1 moves by half its width."""
    masks = np.zeros((5, 32, 48), np.uint8)
    masks[0, 4:12, 4:12], masks[1:, 4:12, 8:16], masks[2:, 20:28, 30:40] = 1, 1, 2
    Path("Annotations/v").mkdir(parents=True)
    for path in write_frames(Path("JPEGImages/v"), np.zeros((5, 32, 48, 3), np.uint8)).iterdir():
        name = f"{1 + 5 * int(path.stem):08d}"
        write_mask(Path(f"Annotations/v/{name}.png"), masks[int(path.stem)])
        path.rename(path.with_stem(name))
    return masks


def test_each_object_is_given_once_and_scored_from_then_on(cli, truths):
    status, out, _ = cli(*WORDS)
    rows = Path("scores/per-sequence_results-all.csv").read_text().splitlines()
    assert status == 0 and [row[:9] for row in rows[1:]] == ["v_1,0.333", "v_2,1.000"]
    masks = [read_ids(path) for path in sorted(Path("scores/masks/v").iterdir())]
    assert f"J&F-Mean {dmp_jax.score(masks, truths)['J&F']:.3f}" in out
    assert cli(*WORDS, "--predictions=Annotations", "--out=best")[1].startswith("J&F-Mean 1.000")
    one = "--frames=JPEGImages/v", "--masks=Annotations/v", "--out=one"
    assert cli(*WORDS, *one)[1] == out


def test_first_masks_alone_give_a_submission(cli, refused, truths):
    for path in sorted(Path("Annotations/v").iterdir())[1:]:
        path.unlink()
    assert "Wrote submission.zip" in cli(*WORDS)[1]
    with zipfile.ZipFile("scores/submission.zip") as archive:
        assert archive.namelist()[::4] == ["v/00000001.png", "v/00000021.png"]
    refused("--root does not apply", *WORDS, "--root=.")
    write_mask(Path("Annotations/v/7.png"), truths[0])
    refused("7.png is not named as any frame", *WORDS)


def test_scoring_in_a_notebook_skips_unlabelled_frames_and_refuses_a_mismatch(truths):
    assert dmp_jax.score([truths[0]] * 3, [truths[0], None, truths[1]])["J"] == pytest.approx(1 / 3)
    for results, cause in ((truths[:4], "fewer results"), (truths[:, 1:], "48x31, not 48x32")):
        with pytest.raises(dmp_jax.InputError, match=cause):
            dmp_jax.score(results, truths)
