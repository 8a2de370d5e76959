import itertools
import signal

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dmp_jax.common import signals
from dmp_jax.common.errors import InputError
from dmp_jax.common.store import Store
from dmp_jax.training import loop
from dmp_jax.training.config import LoopConfig
from dmp_jax.training.step import Outcome
from dmp_jax.training.workdir import claim


class Regression:
    """The smallest task, with noise drawn from the loop's key."""

    frozen = np.float32(3)

    def init(self, key):
        return {"params": {"kernel": 0.1 * jax.random.normal(key, (2, 2))}}

    def loss(self, variables, frozen, batch, key):
        x = batch["x"] + 0.01 * jax.random.normal(key, batch["x"].shape)
        loss = jnp.mean((x @ variables["params"]["kernel"] - frozen * x) ** 2)
        return Outcome(loss, {}, {}, {"blank": jnp.zeros((4, 4, 3), jnp.uint8)})

    def export(self, variables):
        return {"kernel.bin": variables["params"]["kernel"].tobytes()}

    def settings(self):
        return {"task": "regression"}


def train(url, poison=None, data="a", **changes):
    def batches(start):
        for step in itertools.count(start + 1):
            x = np.random.default_rng(step).normal(size=(4, 2)).astype(np.float32)
            yield {"x": x * np.nan if step == poison else x}

    settings = {"steps": 12, "batch": 4, "learning_rate": 0.7, "save_minutes": 0, "log_every": 1}
    config = LoopConfig(**settings | {"optimiser": "adam"} | changes)
    with claim(str(url)) as workdir:
        return loop.train(Regression(), batches, config, workdir, {"data": data})


@pytest.mark.parametrize("optimiser", ["adam", "muon"])
def test_the_loss_falls_and_tensorboard_can_read_it(tmp_path, optimiser):
    train(tmp_path, optimiser=optimiser, save_minutes=9)
    events = EventAccumulator(str(tmp_path / "curves")).Reload()
    losses = events.Scalars("loss")
    assert [point.step for point in losses] == list(range(1, 13))
    assert sum(p.value for p in losses[-4:]) < 0.7 * sum(p.value for p in losses[:4])
    assert events.Images("pictures/blank")[0].step == 12


@pytest.mark.parametrize("remote", [False, True])
def test_a_non_finite_loss_keeps_the_last_good_checkpoint(tmp_path, bucket, remote):
    url = "gs://bucket/run" if remote else tmp_path / "run"
    with pytest.raises(InputError, match="not finite at step 7; the checkpoint of step 6 is kept"):
        train(url, poison=7)
    assert Store(url).children("checkpoints") == ["4", "6", "latest"]
    assert np.isfinite(np.frombuffer(Store(url).read("kernel.bin"), np.float32)).all()
    resumed, unbroken = train(url, poison=3), train(tmp_path / "unbroken")
    np.testing.assert_array_equal(resumed.params["kernel"], unbroken.params["kernel"])
    assert len(Store(url).children("curves")) == 2


def test_resuming_with_other_settings_or_data_is_refused(tmp_path):
    done = train(tmp_path, save_minutes=9)
    with pytest.raises(InputError, match=r"learning_rate was 0\.7, now 0\.1; data was a, now b"):
        train(tmp_path, learning_rate=0.1, data="b")
    np.testing.assert_array_equal(train(tmp_path, poison=1).params["kernel"], done.params["kernel"])
    for file in (tmp_path / "checkpoints/12").rglob("d/*"):
        file.write_bytes(b"")
    with pytest.raises(InputError, match="cannot read"):
        train(tmp_path)


def test_a_folder_in_use_or_with_other_files_is_refused(tmp_path):
    with claim(str(tmp_path / "run")), pytest.raises(InputError, match="another run is using"):
        train(tmp_path / "run")
    with pytest.raises(InputError, match="not empty"):
        train(tmp_path)


def test_of_two_runs_in_one_bucket_the_earlier_stops(bucket, tmp_path):
    state = train(tmp_path / "local", steps=1)
    with (
        claim("gs://b/run") as first,
        claim("gs://b/run"),
        pytest.raises(InputError, match="taken over"),
    ):
        first.save(state, {})


@pytest.mark.parametrize("number", signals.STOPS)
def test_a_signal_asks_for_a_stop_and_ctrl_c_then_forces_it(number):
    with loop._stop_requests() as requested:
        signal.raise_signal(number)
        assert requested.is_set()
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_a_batch_that_the_devices_do_not_divide_is_refused(tmp_path):
    with pytest.raises(InputError, match=f"does not divide among {jax.device_count()} devices"):
        train(tmp_path, batch=2 * jax.device_count() + 1)
