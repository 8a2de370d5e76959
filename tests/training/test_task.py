import dataclasses
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest
import scipy.special
from absl import flags

from dmp_jax import Tracker
from dmp_jax.cli import train
from dmp_jax.common.commands import options
from dmp_jax.common.config import MatchingConfig
from dmp_jax.common.settings import check
from dmp_jax.training import losses
from dmp_jax.training.config import LoopConfig, TaskConfig
from dmp_jax.training.step import initial_state, make_optimiser, make_step, shard
from dmp_jax.training.task import ReconstructionTask
from tests.support import scene, unit_noise, write_video

LAUNCH = Path(__file__).parents[2] / "launch"
FLAGFILES = [LAUNCH / f"{x}.flags" for x in ("distilled", "paper", "two_branch", "short")]


@pytest.mark.parametrize("flagfile", FLAGFILES, ids=lambda path: path.stem)
def test_each_flagfile_s_step_lowers_for_tpu(flagfile, tiny_dino):
    values = flags.FlagValues()
    train.COMMAND.define(values)
    values(["dmp", f"--flagfile={flagfile}", f"--teacher={tiny_dino}", "--dtype=bfloat16"])
    config, loop = (
        kind(**options.read_settings(values, kind)) for kind in (TaskConfig, LoopConfig)
    )
    check(loop)
    task, optimiser = ReconstructionTask(dataclasses.replace(config, crop=64)), make_optimiser(loop)
    frames = config.references + 1
    batch = {"frames": np.zeros((4, frames, 64, 64, 3), np.uint8), "gains": np.ones((4, frames, 3))}
    batch |= {"hidden": np.ones(4, np.int32), "weight": np.ones(4)}
    state = jax.eval_shape(partial(initial_state, task, optimiser, 0))
    inputs = state, task.frozen, shard(batch), np.zeros((jax.local_device_count(), 2), np.int32)
    text = jax.export.export(jax.jit(make_step(task, optimiser, 0)), platforms=["tpu"])(
        *inputs
    ).mlir_module()
    assert "all_reduce" in text and "xbf16>" in text


def test_reconstruction_does_not_see_the_chroma_that_it_predicts():
    rng, config = np.random.default_rng(0), MatchingConfig(fusion=False, region_size=2)
    features, chroma = unit_noise(rng, 2, 8, 8, 4), rng.random((2, 8, 8, 1), np.float32)
    copy = jax.jit(partial(losses.reconstruct_chroma, config, features))
    assert config.chroma_toll > 0
    np.testing.assert_array_equal(copy(chroma), copy(np.stack([chroma[0], 1 - chroma[1]])))


@pytest.mark.parametrize(("frames", "two_branch"), [(2, False), (2, True), (3, True)])
def test_true_matches_reconstruct_and_wrong_ones_get_a_gradient(frames, two_branch):
    rng = np.random.default_rng(0)
    config = MatchingConfig(2, 0.05, 0, 0, two_branch, two_branch, region_size=2)
    cells, colours = unit_noise(rng, 8, 8, 32), rng.normal(size=(8, 8, 1)).astype(np.float32)
    features, chroma = (
        np.stack([x] * (frames - 1) + [x[:, [1, 0, 3, 2, 5, 4, 7, 6]]]) for x in (cells, colours)
    )

    @jax.jit
    @jax.value_and_grad
    def loss(features):
        return losses.chroma_loss(losses.reconstruct_chroma(config, features, chroma), chroma[-1])

    right, (wrong, gradient) = loss(features)[0], loss(unit_noise(rng, *features.shape))
    assert right < 0.01 * wrong
    assert np.isfinite(gradient).all() and all(frame.any() for frame in gradient)


def test_distillation_is_the_divergence_between_the_two_softmaxes(monkeypatch):
    monkeypatch.setattr(losses.upsample, "bilateral", lambda tokens, *_: tokens)
    rng = np.random.default_rng(0)
    student, teacher = unit_noise(rng, 2, 3, 4, 5), unit_noise(rng, 2, 3, 4, 7)
    got = losses.distillation_loss(student, teacher.copy(), np.zeros((2, 3, 4, 3)), "float32")
    teacher -= teacher.mean((0, 1, 2))
    teacher /= np.linalg.norm(teacher, axis=-1, keepdims=True)
    ours, theirs = (10 * x[0].reshape(12, -1) @ x[1].reshape(12, -1).T for x in (student, teacher))
    softmax, divergence = scipy.special.softmax, scipy.special.rel_entr
    expected = [divergence(softmax(theirs, axis), softmax(ours, axis)).sum(axis) for axis in (0, 1)]
    assert got == pytest.approx(np.mean(expected), rel=1e-4)


def test_one_command_goes_from_videos_to_a_tracker_in_a_bucket(
    cli, refused, bucket, tmp_path, tiny_dino
):
    frames, truth = scene(8)
    write_video(tmp_path / "videos/a.mp4", frames)
    job = [
        "train",
        "--videos",
        tmp_path / "videos",
        "--workdir",
        "gs://bucket/run",
        "--teacher",
        tiny_dino,
    ]
    status, out, err = cli(*job, "--steps=3", "--batch=2", "--crop=32", "--optimiser=adam")
    assert status == 0 and "--weights gs://bucket/run" in out and "3/3" in err
    tracker = Tracker("fast", weights="gs://bucket/run", short_side=144)
    assert set(list(tracker.track(frames[:2], mask=truth[0]))[1].mask.ravel()) == {0, 1, 2}
    status, _, err = cli(*job, "--workdir", tmp_path / "many", "--references=8")
    assert status == 1 and "no clip has the 9 frames" in err
    refused("multiple of 16", *job, "--crop=40")
    refused("either --videos or --dataset", *job, "--dataset=davis")
    refused("is not a folder", *job, "--videos", tmp_path / "gone")
    refused(
        "dmp build davis",
        "train",
        "--dataset=davis",
        "--workdir",
        tmp_path / "w",
        "--data_dir",
        tmp_path,
        "--distil=0",
    )
