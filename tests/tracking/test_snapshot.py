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


def format_1(name):
    """Saved by the first release after three frames, with a mask and a point, at short_side 48."""
    return Path(__file__).with_name(f"state_format_1{name}.safetensors")


@pytest.mark.parametrize(
    ("preset", "name", "dtype"),
    [("fast", "", "float32"), ("fast", "", "bfloat16"), ("paper", "_paper", "float32")],
)
def test_format_1_goes_on_on_any_hardware(preset, name, dtype, tmp_path):
    tracker = Tracker(preset, short_side=48, dtype=dtype)
    tracker.restore(format_1(name))
    assert tracker.ended_on(FRAMES[2])
    tracker.save(tmp_path / "again.safetensors")
    tracker.restore(tmp_path / "again.safetensors")
    result = tracker.step(FRAMES[3])
    assert (result.frame, result.point_ids, tracker.ids) == (3, ("eye",), (1, 2))
    assert min(iou(result.mask == k, TRUTH[3] == k) for k in (1, 2)) > (0.3 if name else 0.6)
    np.testing.assert_allclose(
        result.points, safetensors.numpy.load_file(format_1(name))["points/xy"] * 3, atol=8
    )


def test_paper_goes_on_with_its_earlier_weights_until_the_next_video():
    tracker = Tracker("paper", short_side=48)
    tracker.restore(format_1("_paper"))
    earlier = Tracker("paper", short_side=48, weights="reconstruction")
    np.testing.assert_array_equal(tracker.encode(FRAMES[3]), earlier.encode(FRAMES[3]))
    tracker.reset()
    assert tracker.config.weights == "two_branch"


def test_format_2_goes_on_as_it_would_have_and_its_points_keep_their_method(tmp_path):
    """Saved after three frames, with a mask and two points, at short_side 48."""
    tracker = Tracker("fast", short_side=48, dtype="float32")
    tracker.restore(Path(__file__).with_name("state_format_2.safetensors"))
    tracker.save(tmp_path / "again.safetensors")
    tracker.restore(tmp_path / "again.safetensors")
    result = tracker.step(FRAMES[3])
    assert (result.frame, result.point_ids, tracker.ids) == (3, ("eye", 3), (1,))
    assert iou(result.mask == 1, TRUTH[3] == 1) > 0.6
    np.testing.assert_allclose(result.points, [[54.571, 99.403], [207.525, 29.831]], atol=0.05)
    assert tracker.needs_features(points=False)
    tracker.reset()
    assert not tracker.needs_features(points=True)


def test_format_3_goes_on_and_its_points_are_tied_where_they_lie():
    """Saved after three frames, with three points, at short_side 48."""
    tracker = Tracker("fast", short_side=48, dtype="float32")
    tracker.restore(Path(__file__).with_name("state_format_3.safetensors"))
    assert (tracker._points.tracks.ties.slack < 1e4).sum(1).tolist() == [2, 2, 2]
    result = tracker.step(FRAMES[3])
    assert (result.frame, result.point_ids) == (3, ("eye", "ear", 3))
    np.testing.assert_allclose(
        result.points, [[56.08, 98.99], [63.11, 91.87], [207.71, 31.35]], atol=0.5
    )


def altered(folder, change):
    with safetensors.safe_open(format_1(""), "numpy") as file:
        tensors, metadata = safetensors.numpy.load_file(format_1("")), file.metadata()
    change(tensors)
    safetensors.numpy.save_file(tensors, folder / "state.safetensors", metadata)
    return folder / "state.safetensors"


def test_format_1_keeps_an_object_that_was_hidden_when_it_was_saved(tmp_path):
    def hide(tensors):
        tensors["objects/memory/short/values"][..., 2] += tensors["objects/memory/short/values"][
            ..., 3
        ]
        tensors["objects/memory/short/values"][..., 3] = 0

    tracker = Tracker("fast", short_side=48)
    tracker.restore(altered(tmp_path, hide))
    hidden = tracker._objects.state[0]
    assert tracker.ids == (1, 2) and hidden.memory.anchor.labels.max() > 0.9
    centre = np.argwhere(TRUTH[0] == 1).mean(0)[::-1]
    np.testing.assert_allclose(hidden.motion.centre, centre, atol=10)
    assert iou(tracker.step(FRAMES[3]).mask == 2, TRUTH[3] == 2) > 0.6


def test_format_1_is_refused_if_zeroed_or_from_other_weights(tmp_path):
    path = altered(tmp_path, lambda tensors: tensors["objects/memory/short/keys"].fill(0))
    with pytest.raises(InputError, match="corrupt"):
        Tracker("fast", short_side=48).restore(path)
    with pytest.raises(InputError, match="weights was"):
        Tracker("paper", short_side=48).restore(format_1(""))


def test_what_cannot_be_saved_or_restored_is_refused_and_changes_nothing(tmp_path):
    tracker, path = Tracker("fast", **SMALL), tmp_path / "state.safetensors"
    with pytest.raises(InputError, match="nothing to save"):
        tracker.save(path)
    tracker.step(FRAMES[0], points=[[40, 40]])
    tracker.save(path)
    with pytest.raises(InputError, match="other settings: weights was"):
        Tracker("fast", weights="reconstruction", **SMALL).restore(path)
    with pytest.raises(InputError, match="other settings: weights was"):
        Tracker("fast", refiner="none", **SMALL).restore(path)
    tracker.step(FRAMES[1], points={(1, 2): (9, 9)})
    with pytest.raises(InputError, match="strings or integers"):
        tracker.save(path)

    tensors = {"x": np.zeros(1)}
    for content, cause in (
        (path.read_bytes()[:-9], "cannot read the state"),
        (path.read_bytes()[:-9000] + bytes(9000), "corrupt"),
        (safetensors.numpy.save(tensors), "not a saved tracker state"),
        (safetensors.numpy.save(tensors, {"dmp_jax.state": '{"version": 5}'}), "later release"),
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            tracker.restore(path)
    assert tracker.step(FRAMES[2]).frame == 2
