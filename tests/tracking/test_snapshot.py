from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from dmp_jax import InputError, Tracker
from tests.support import SMALL, iou, scene

FRAMES, TRUTH = scene(26)


def test_stopping_at_frame_twenty_and_resuming_equals_one_pass(tmp_path):
    one, other = (Tracker("fast", **SMALL) for _ in range(2))
    list(one.track(FRAMES[:20], np.uint8([0, 9, 4])[TRUTH[0]], {"eye": (46, 104), 3: (210, 30)}))
    one.save(tmp_path / "state.safetensors")
    other.restore(tmp_path / "state.safetensors")
    for expected, got in zip(one.track(FRAMES[20:]), other.track(FRAMES[20:]), strict=True):
        np.testing.assert_equal(vars(got), vars(expected))
    assert got.frame == 25 and got.mask.any()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_format_1_opens_on_any_hardware(dtype):
    """Saved in bfloat16 after three frames, with a mask and a point, by the first release."""
    tracker = Tracker("fast", short_side=48, dtype=dtype)
    tracker.restore(Path(__file__).with_name("state_format_1.safetensors"))
    result = tracker.step(FRAMES[3])
    assert (result.frame, result.point_ids, tracker.ids) == (3, ("eye",), (1, 2))
    assert iou(result.mask > 0, TRUTH[3] > 0) > 0.5


def test_what_cannot_be_saved_or_restored_is_refused_and_changes_nothing(tmp_path):
    tracker, path = Tracker("fast", **SMALL), tmp_path / "state.safetensors"
    with pytest.raises(InputError, match="nothing to save"):
        tracker.save(path)
    tracker.step(FRAMES[0], points=[[40, 40]])
    tracker.save(path)
    with pytest.raises(InputError, match="other settings: weights was"):
        Tracker("fast", weights="reconstruction", **SMALL).restore(path)
    tracker.step(FRAMES[1], points={(1, 2): (9, 9)})
    with pytest.raises(InputError, match="strings or integers"):
        tracker.save(path)

    tensors = {"x": np.zeros(1)}
    for content, cause in (
        (path.read_bytes()[:-9], "cannot read the state"),
        (safetensors.numpy.save(tensors), "not a saved tracker state"),
        (safetensors.numpy.save(tensors, {"dmp_jax.state": '{"version": 2}'}), "later release"),
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            tracker.restore(path)
    assert tracker.step(FRAMES[2]).frame == 2
