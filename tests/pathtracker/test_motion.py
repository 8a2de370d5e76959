import csv
import dataclasses

import jax
import numpy as np
import pytest
from PIL import Image

from pathtracker_jax.condition import Condition
from pathtracker_jax.experiments import scoring
from pathtracker_jax.models import motion, network
from pathtracker_jax.stimuli import stream
from pathtracker_jax.stimuli.markers import markers

pytestmark = pytest.mark.xdist_group("motion")  # They share compilations.

CLUTTER = Condition(64, 15)


def made(condition, count):
    return next(stream(condition, 1, "test", count))


def test_the_shipped_tracker_follows_the_target_in_either_encoding():
    videos, labels, trajectories = made(CLUTTER, 64)
    answer = network.load()(videos)
    assert ((answer.logit > 0) == labels).mean() > 0.9
    assert (answer.path == trajectories[:, 0]).all(-1).mean() > 0.85
    green = made(dataclasses.replace(CLUTTER, encoding="engineered"), 64).videos
    assert (green != videos).any()
    np.testing.assert_array_equal(network.load()(green).logit, answer.logit)


def test_it_solves_the_authors_own_videos(shared, cli):
    out = cli("evaluate", "--videos", shared / "pathtracker/authors_gen_T64_D15.npz")[1]
    assert "400 videos" in out and float(out.split()[-2]) >= 92


def test_without_shortcuts_only_tracking_works():
    fair = Condition(64, 15, variant="shortcut_free")
    assert scoring.measure(network.load(), fair, 0, 128).score.percent > 85
    videos, labels, trajectories = made(fair, 64)
    video, _, frame = np.indices(trajectories.shape[:3])
    assert (videos[video, frame, trajectories[..., 1], trajectories[..., 0]] == 255).all()
    ends = trajectories[np.arange(64), [[0] * 64, 1 - labels], [[0], [-1]]].swapaxes(0, 1)
    np.testing.assert_array_equal(jax.jit(jax.vmap(markers))(videos), ends)


@pytest.mark.parametrize(("variant", "accuracy"), [("original", 80.5), ("shortcut_free", 50)])
def test_what_the_markers_give_away(variant, accuracy):
    condition = Condition(variant=variant)
    trees = scoring.baselines.trees("markers", condition, 0, 6000)
    found = scoring.on_split(trees, condition, 0, "test", 2000)
    assert found.percent == pytest.approx(accuracy, abs=3)


def test_overlapping_markers_are_told_apart():
    offsets = np.indices((5, 5)).reshape(2, -1).T - 2
    videos = np.zeros((25, 2, 32, 32, 3), np.uint8)
    ring = np.pad([[False]], 1, constant_values=True)
    for video, (x, y) in zip(videos, offsets, strict=True):
        video[:, 19:22, 9:12][:, ring] = 255, 0, 0
        video[:, 19 + y : 22 + y, 9 + x : 12 + x][:, ring] = 0, 0, 255
    found = np.asarray(jax.jit(jax.vmap(markers))(videos))
    assert (found[:, 0] == (10, 20)).all() and (found[:, 1] - (10, 20) == offsets).all()


@pytest.mark.parametrize("seed", range(4))
def test_pruning_keeps_the_likeliest_pixels_and_all_their_belief(seed):
    rng = np.random.default_rng(seed)
    places, belief = rng.integers(0, 3, (12, 2)), rng.dirichlet(np.ones(12)).astype("f4")
    kept, shares = map(np.asarray, jax.jit(motion._prune, static_argnums=2)(places, belief, 4))
    totals = np.zeros((3, 3))
    np.add.at(totals, tuple(places.T), belief)
    best = np.sort(totals.ravel())[:-5:-1]
    np.testing.assert_allclose(totals[tuple(places[kept].T)], best, rtol=1e-5)
    np.testing.assert_allclose(shares, best / best.sum(), rtol=1e-5)


def test_predict_answers_in_order_for_files_and_folders(cli, refused, tmp_path):
    videos, labels, _ = made(CLUTTER, 11)
    np.savez(tmp_path / "a.npz", videos=videos)
    (tmp_path / "folder").mkdir()
    for number, video in enumerate(videos):
        np.save(tmp_path / f"folder/={number}.npy", video)
    tables = []
    for source in ("a.npz", "folder"):
        assert cli("predict", tmp_path / source, "--out", tmp_path / "p.csv", "--overwrite")[0] == 0
        header, *rows = csv.reader((tmp_path / "p.csv").read_text().splitlines())
        tables.append(np.array(rows))
    assert header == ["video", "probability", "prediction"]
    assert (tables[0][10, 0], tables[1][10, 0]) == ("10", "'=10.npy")
    assert (tables[0][:, 1:] == tables[1][:, 1:]).all()
    assert (tables[0][:, 2].astype(int) == labels).sum() >= 10

    before = (tmp_path / "p.csv").read_text()
    (tmp_path / "folder/z.npy").write_text("junk")
    job = "predict", tmp_path / "folder", "--out", tmp_path / "p.csv"
    refused("--overwrite", *job)
    refused("z.npy is not", *job, "--overwrite")
    refused("cannot read the weights", *job, "--overwrite", "--weights", tmp_path / "a.npz")
    refused("has no label", "evaluate", "--videos", tmp_path / "a.npz")
    assert (tmp_path / "p.csv").read_text() == before and len(list(tmp_path.iterdir())) == 3


def test_show_draws_the_guess(cli, tmp_path):
    videos, labels, trajectories = made(CLUTTER, 2)
    np.savez(tmp_path / "a.npz", videos=videos, labels=labels, trajectories=trajectories)
    assert cli("show", "--videos", tmp_path / "a.npz", "--out", tmp_path)[0] == 0
    with Image.open(tmp_path / "videos.gif") as gif, Image.open(tmp_path / "paths.png") as plot:
        y, x = np.nonzero((np.asarray(gif.convert("RGB"))[:, :324] == (255, 200, 0)).all(-1))
        np.testing.assert_allclose(
            [x.mean(), y.mean()], trajectories[0, 0, 0] * 10 + (7, 29), atol=1
        )
        assert gif.n_frames > 50 and plot.width == 800


def test_the_appearance_tracker_is_scored_too(cli, tmp_path):
    out = cli("evaluate", "--baseline=dmp", "--count=2", "--out", tmp_path)[1]
    assert out.startswith("dmp on 2 videos") and len(list(tmp_path.glob("results/dmp_*"))) == 1
