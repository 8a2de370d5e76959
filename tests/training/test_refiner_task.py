import numpy as np
import pytest

from dmp_jax import InputError, load_model
from dmp_jax.encoders import weights
from dmp_jax.encoders.refiner import Estimate
from dmp_jax.training.refiner_task import point_losses
from tests.support import scene, write_video


def test_losses_against_hand_worked_values():
    pose = np.float32([[[3, 4, np.pi, 0], [30, 40, 1, 1]]]).swapaxes(1, 2)
    estimate = Estimate(pose, *(np.full((1, 2), x, np.float32) for x in (np.log(3), 0.5, 7)))
    losses = point_losses(estimate, np.zeros((4, 2)), np.ones(2, bool), np.full(2, 6.0))
    expected = {
        "position": np.sqrt([5.3, 50.3]),
        "turn": [2, 0],  # The second point is lost, so it should not be called visible either.
        "visibility": -np.log([0.75, 0.25]),
        "spread": np.log(25) + np.array([2, 20]),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(losses[name][0], values, rtol=1e-3)


def test_videos_tune_every_layer_of_a_refiner(cli, refused, tmp_path):
    write_video(tmp_path / "videos/a.mp4", scene(4)[0])
    job = "train", "--task=refiner", "--videos", tmp_path / "videos", "--workdir", tmp_path / "run"
    job = *job, "--steps=1", "--batch=2", "--clips=1", "--optimiser=adam", "--weight_decay=0"
    for flag in ("crop=64", "weights=distilled", "distil=0"):
        refused("does not apply to --task refiner", *job, f"--{flag}")
    assert f"--refiner {tmp_path / 'run'}" in cli(*job, "--init=shipped")[1]
    before, after = (
        load_model("paper", refiner=x).refiner["params"] for x in ("shipped", str(tmp_path / "run"))
    )
    for name, layer in before.items():
        assert 0 < abs(after[name]["kernel"] - layer["kernel"]).max() < 0.01, name
    with pytest.raises(InputError, match="does not hold the weights of a refiner"):
        load_model("paper", refiner=str(weights.shipped("decoder")))
