"""Runs docs/recipes.md, a section at a time. Only sizes are changed, so that it is quick."""

import functools
import json
import re
import shlex
import shutil
from pathlib import Path

import jax
import pytest
import sklearn.ensemble

import dmp_jax
from dmp_jax.cli.main import main as dmp
from dmp_jax.common.config import DINO_SMALL
from dmp_jax.encoders import weights
from dmp_jax.media.indexed import write_mask
from dmp_jax.media.video import read_frames
from pathtracker_jax.cli.main import main as pathtracker
from pathtracker_jax.experiments import baselines
from tests.jobs import stand_in
from tests.support import SMALL, scene, write_frames, write_video

PAGE = (Path(__file__).parents[1] / "docs/recipes.md").read_text()
SMALLER = {
    "train": ["--steps=2", "--batch=2", "--crop=32", "--distil=0", "--optimiser=adam"],
    "evaluate": ["--preset=fast", "--short_side=144"],
}


def blocks(who):
    (section,) = (x for x in PAGE.split("\n## ") if re.match(f"An? {who}:", x))
    return re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL)


def run(chosen):
    assert chosen
    for language, text in chosen:
        if language == "csv":
            Path("jobs.csv").write_text(text)
        elif name := re.match(r"# (\w+\.py)\n", text):
            Path(name[1]).write_text(text)
        elif language == "python":
            exec(text, {})
        else:
            for program, *words in map(shlex.split, text.splitlines()):
                words += SMALLER.get(words[0], []) * (program == "dmp")
                assert {"dmp": dmp, "pathtracker": pathtracker}[program](words) == 0, words


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames, masks = scene(4)
    shutil.copy(write_video(Path("clip.mp4"), frames), "other.mp4")
    shutil.copy(write_video(Path("my_videos/mouse.mp4"), frames[..., :1].repeat(3, -1)), ".")
    write_mask(Path("first.png"), masks[0])
    write_frames(Path("JPEGImages/dog"), frames, "jpg")
    write_frames(Path("Annotations/dog"), masks)
    shapes = [{"label": "dog", "points": [[20, 60], [60, 60], [40, 99]]}]
    Path("first.json").write_text(
        json.dumps({"shapes": shapes, "imageHeight": 144, "imageWidth": 256})
    )
    Path("CollectedData.csv").write_text("scorer,me,me\nbodyparts,a,a\ncoords,x,y\nimg0.png,7,9")
    trials = (f"ann,trial_{k:02d}.mp4,yes" for k in range(1, 21))
    Path("answers.csv").write_text("\n".join(["subject,video,prediction", *trials]))


@pytest.fixture
def small_baselines(monkeypatch):
    trees = functools.partial(sklearn.ensemble.HistGradientBoostingClassifier, max_iter=2)
    monkeypatch.setattr(sklearn.ensemble, "HistGradientBoostingClassifier", trees)
    monkeypatch.setattr(baselines, "trees", functools.partial(baselines.trees, count=128))


@pytest.mark.parametrize(
    ("who", "products"),
    [
        ("editor", ["dog.mov", "matte.mp4", "hidden.mp4"]),
        ("annotator", ["coco/images", "yolo/data.yaml", "mot/gt/gt.txt", "other_coco/images"]),
        ("biologist", ["poses.csv", "trails.png"]),
    ],
)
def test_from_a_video_to_another_tool_s_files(who, products, monkeypatch):
    stand_in.install(monkeypatch.setattr)
    run(blocks(who))
    assert all(Path(name).stat().st_size for name in products)
    assert who != "editor" or all(len([*read_frames(name)]) == 4 for name in products)


def j_and_f(out):
    return [float(x) for x in re.findall(r"J&F(?:-Mean|':) ([\d.]+)", out)]


def test_the_researcher_s_backbone(hub, capsys):
    pytest.importorskip("transformers")
    hub(DINO_SMALL)
    run(blocks("researcher")[:2])
    assert j_and_f(capsys.readouterr().out)[0] > 0.7


def test_the_researcher_s_fine_tuning_on_grey_video_and_notebook(capsys, monkeypatch, refused):
    monkeypatch.setattr(dmp_jax, "Tracker", functools.partial(dmp_jax.Tracker, **SMALL), False)
    run(blocks("researcher")[2:])
    tuned, shipped = j_and_f(capsys.readouterr().out)
    assert tuned > 0.7 and shipped > 0.7
    before, after = (weights.load(x)[1]["params"] for x in ("distilled", "runs/mine"))
    changes = jax.tree.leaves(jax.tree.map(lambda a, b: abs(a - b).max(), before, after))
    assert 0 < max(changes) < 2e-3
    train = "train", "--videos=my_videos", "--workdir=runs/mine", *SMALLER["train"]
    refused("takes no width", *train, "--init=shipped", "--width=8")
    assert dmp([*train, "--init=reconstruction"]) == 1 and "init was" in capsys.readouterr().err


@pytest.mark.xdist_group("motion")
def test_the_scientist_s_subjects(capsys, small_baselines):
    run(blocks("vision scientist")[:1])
    out = capsys.readouterr().out
    assert re.search(
        r"ann +20  50.0 .*\nmotion network +20  (9|10).*\nmarkers.*\nends.*\npeople", out
    )


@pytest.mark.xdist_group("motion")
def test_the_scientist_s_model(capsys, small_baselines):
    pytest.importorskip("torch")
    run(blocks("vision scientist")[1:])
    assert re.search(r"mine +20 .*\nmotion network +20 .*\nmarkers", capsys.readouterr().out)
