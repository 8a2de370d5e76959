from functools import partial

import jax
import numpy as np
import pytest

from dmp_jax import InputError, Tracker, load_model
from dmp_jax.encoders.decoder import Decoded
from dmp_jax.training.config import DecoderConfig, LoopConfig, TaskConfig
from dmp_jax.training.decoder_task import DecoderTask, mask_losses
from dmp_jax.training.step import initial_state, make_optimiser, make_step, shard
from tests.support import SMALL, iou, scene, write_video


def test_losses_against_hand_worked_values():
    truth = np.float32([[[1, 1], [0, 0]]])
    losses = mask_losses(
        Decoded(np.float32([[[30, -30], [-30, -30]]]), np.zeros(1, np.float32)), truth
    )
    expected = {"pixels": 7.5, "jaccard": 1 / 3, "quality": np.log(2), "iou": 2 / 3}
    assert {name: float(x) for name, x in losses.items()} == pytest.approx(expected, rel=1e-4)


def test_the_decoder_s_step_lowers_for_tpu(tiny_dino):
    task = DecoderTask(TaskConfig(teacher=tiny_dino, dtype="bfloat16"), DecoderConfig())
    shapes = {"rgb": (32, 32, 3), "cells": (4, 4, 192), "tokens": (2, 2, 16), "masks": (32, 32)}
    batch = {name: np.zeros((2, 5, *shape), np.float32) for name, shape in shapes.items()}
    batch |= {
        "rgb": batch["rgb"].astype(np.uint8),
        "banked": np.ones(2, bool),
        "dino": np.ones(2, bool),
    }
    optimiser = make_optimiser(LoopConfig())
    state = jax.eval_shape(partial(initial_state, task, optimiser, 0))
    inputs = state, task.frozen, shard(batch), np.zeros((jax.local_device_count(), 2), np.int32)
    step = jax.jit(make_step(task, optimiser, 0))
    assert "all_reduce" in jax.export.export(step, platforms=["tpu"])(*inputs).mlir_module()


def test_videos_give_an_adapter_and_a_decoder_that_track(cli, refused, tmp_path, tiny_dino):
    frames, truth = scene(4)
    write_video(tmp_path / "videos/a.mp4", frames)
    assert (
        cli("build", "video_folder", "--source", tmp_path / "videos", "--data_dir", tmp_path)[0]
        == 0
    )
    job = "train", "--dataset=video_folder", "--data_dir", tmp_path, "--teacher", tiny_dino
    job = *job, "--steps=2", "--batch=2", "--crop=64", "--clips=2", "--optimiser=adam"
    adapter, decoder = str(tmp_path / "adapter"), str(tmp_path / "decoder")
    assert f"--adapter {adapter}" in cli(*job, "--task=adapter", "--workdir", adapter)[1]
    tune = "--task=decoder", "--init=shipped", "--learning_rate=1e-4", "--adapter", adapter
    assert f"--decoder {decoder}" in cli(*job, *tune, "--workdir", decoder)[1]

    tracker = Tracker("fast", adapter=adapter, decoder=decoder, **SMALL)
    assert abs(tracker.model.adapter["cells"]["kernel"]).max() > 0
    assert tracker.model.digest() != load_model("fast", adapter=adapter).digest()
    assert iou(list(tracker.track(frames, truth[0]))[-1].mask == 1, truth[-1] == 1) > 0.8
    refused("--distil does not apply", *job, "--task=decoder", "--distil=0", "--workdir=w")
    refused("--clips does not apply", *job, "--workdir=w")
    refused("multiple of 32", *job, "--task=decoder", "--crop=48", "--workdir=w")
    for settings, cause in (
        ({"decoder": adapter}, "does not hold the weights of a decoder"),
        ({"adapter": decoder}, "does not hold the weights of an adapter"),
        ({"adapter": adapter, "weights": "reconstruction"}, "trained on other networks"),
    ):
        with pytest.raises(InputError, match=cause):
            load_model("fast", **settings)


def test_the_shipped_adapter_fits_the_shipped_networks_and_no_others(hub, tiny_dino):
    assert {*load_model(dino=hub(TaskConfig.teacher)).adapter} == {"cells", "tokens"}
    assert {*load_model(dino=tiny_dino).adapter} == {"cells"}
    assert not load_model("fast", weights="reconstruction").adapter
