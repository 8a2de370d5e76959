import csv
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dmp_jax.media.video import read_frames
from pathtracker_jax.condition import Condition
from pathtracker_jax.data import trials
from pathtracker_jax.data.files import Example
from pathtracker_jax.experiments import predictions

pytestmark = pytest.mark.xdist_group("motion")


def test_a_trial_is_its_video_and_tells_nothing_more(cli, refused, tmp_path):
    job = "trials", "--distractors=15", "--count=16", "--zoom=4", "--out", tmp_path
    assert cli(*job)[0] == 0
    key = list(csv.DictReader((tmp_path / "key.csv").read_text().splitlines()))
    assert [row["video"] for row in key] == sorted(x.name for x in (tmp_path / "videos").iterdir())
    labels = [int(row["label"]) for row in key]
    assert sum(labels) == 8 and 0 < sum(labels[::2]) < 8
    condition, seed, numbers = trials.read(tmp_path)
    assert condition == Condition(32, 15)
    for example, label in zip(trials.examples(condition, seed, numbers), labels, strict=True):
        shown = np.stack([*read_frames(tmp_path / "videos" / example.name)])
        expected = example.video.repeat(4, 1).repeat(4, 2)
        assert example.label == label and ((shown > 127) == (expected > 127)).mean() > 0.999
    refused("pass --overwrite", *job)


def scores(text, tmp_path):
    (tmp_path / "a.csv").write_text(text, "utf-8-sig")
    examples = [Example(f"trial_{k}.mp4", np.full((2, 1), k), k % 2) for k in range(5)]
    observers = {"small": lambda videos: videos[:, 0, 0] < 2}
    found = predictions.compare(predictions.read(tmp_path / "a.csv"), examples, observers.copy, "x")
    return {name: (score.correct, score.total) for name, score in found}


def test_answers_are_read_as_experiments_save_them(tmp_path):
    text = "Participant;rt;Stimulus;Response\nann;1;videos\\trial_1.mp4;Yes\nann;1;trial_2;0,7\n"
    with pytest.warns(UserWarning, match="1 of 4 rows have no answer"):
        found = scores(text + "bo;1;trial_2.mp4;N\nbo;9;trial_4.mp4;\n", tmp_path)
    assert found == {"ann": (1, 2), "bo": (1, 1), "all of those": (2, 3), "small": (2, 2)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("video,label\ntrial_1.mp4,1", "needs the columns"),
        ("video,prediction\ntrial_1.mp4,-2.5", "line 2 of"),
        ("video,prediction\ntrial_9.mp4,1", "no such video"),
    ],
)
def test_answers_that_cannot_be_scored_are_refused(text, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        scores(text, tmp_path)


def test_the_example_with_pytorch_s_workers_runs(tmp_path):
    pytest.importorskip("torch")
    text = (Path(__file__).parents[2] / "docs/pathtracker.md").read_text()
    (example,) = (x for x in re.findall(r"```python\n(.*?)```", text, re.DOTALL) if "torch" in x)
    (tmp_path / "load.py").write_text(example)
    out = subprocess.check_output([sys.executable, tmp_path / "load.py"], text=True, timeout=300)
    assert out.count("torch.Size([16, 32, 32, 32, 3])") == 4
