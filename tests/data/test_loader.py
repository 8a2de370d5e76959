import itertools
from functools import partial

import cv2
import jax
import numpy as np
import pytest

from dmp_jax.data import clips, loader
from dmp_jax.training.config import TaskConfig


def clip(frames, tint=50):
    """Frame t is flat, with a red of 10 t."""
    images = (
        np.full((40, 60, 3), (10 * t + tint, 10 * t, 10 * t), np.uint8) for t in range(frames)
    )
    return {
        "name": "x",
        "rate": 10.0,
        "frames": [cv2.imencode(".png", x)[1].tobytes() for x in images],
    }


def take(step, count):
    def sample(example, rng):
        return {"x": example + rng.random()}

    return np.array(
        [b["x"] for b in itertools.islice(loader.batches(range(6), sample, 4, 0, step), count)]
    )


def test_batches_depend_on_the_step_alone_and_hosts_split_them(monkeypatch):
    whole = take(0, 6)
    np.testing.assert_array_equal(take(4, 2), whole[4:])
    assert sorted(whole[:3].astype(int).ravel()) == sorted(2 * [*range(6)])
    assert len(np.unique(whole)) == whole.size
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    for host in (0, 1):
        monkeypatch.setattr(jax, "process_index", partial(int, host))
        np.testing.assert_array_equal(take(1, 5), whole[1:, host::2])


@pytest.mark.parametrize("channels", ["a", "ab"])
def test_samples_are_evenly_spaced_and_count_only_with_a_hidden_channel(channels):
    config = TaskConfig(references=2, crop=32, min_gap=0.2, max_gap=0.4, channels=channels)
    samples = [clips.sample(config, clip(12), np.random.default_rng(seed)) for seed in range(40)]
    for sample in samples:
        gaps = np.diff(sample["frames"][:, 0, 0, 0].astype(int))
        assert (
            sample["frames"].shape == (3, 32, 32, 3)
            and gaps[0] == gaps[1]
            and 20 <= abs(gaps[0]) <= 40
        )
        assert sample["weight"] == (not sample["gains"][:, sample["hidden"]].any())
    assert {int(sample["hidden"]) for sample in samples} == set(range(1, 1 + len(channels)))
    assert {float(sample["weight"]) for sample in samples} == {0, 1}


def test_a_grey_clip_has_its_lightness_predicted_and_nothing_hidden():
    config = TaskConfig(crop=32, full_colour=0)
    sample = clips.sample(config, clip(12, tint=0), np.random.default_rng(0))
    assert (sample["hidden"], sample["weight"]) == (0, 1) and sample["gains"].all()


def test_a_host_may_get_a_single_example():
    batches = loader.batches([{"x": 7}], lambda example, _: example, 1, 0, 3)
    assert next(batches)["x"].tolist() == [7]
