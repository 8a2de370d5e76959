import numpy as np
import pytest

from dmp_jax import InputError, Tracker
from tests.support import SMALL, iou, scene

FRAMES, TRUTH = scene(6)
POINTS = {"a": (50, 100), "b": (210, 35), "c": (120, 120)}


@pytest.fixture(params=["fast", "paper"])
def tracker(request):
    tracker = Tracker(request.param, **SMALL)
    list(tracker.track(FRAMES[:2], mask=TRUTH[0], points=POINTS))
    return tracker


def assert_same(a, b):
    assert (a.frame, a.confidence, a.point_ids) == (b.frame, b.confidence, b.point_ids)
    np.testing.assert_array_equal(a.mask, b.mask)
    np.testing.assert_array_equal(a.points, b.points)


def test_a_fork_is_a_point_to_rewind_to_any_number_of_times(tracker):
    fork = tracker.fork()
    expected = list(tracker.track(FRAMES[2:4]))
    for _ in range(2):
        tracker.remove(1, points=["a"])
        tracker.step(FRAMES[5], mask=3 * TRUTH[5], points={"d": (9, 9), "b": (20, 20)})
        tracker.rewind(fork)
        for found, wanted in zip(tracker.track(FRAMES[2:4]), expected, strict=True):
            assert_same(found, wanted)
    assert_same(fork.step(FRAMES[2]), expected[0])
    with pytest.raises(InputError, match="only to a `fork"):
        tracker.rewind(Tracker("fast", **SMALL))


def test_what_is_removed_is_gone_and_the_rest_goes_on(tracker, tmp_path):
    kept = tracker.fork().step(FRAMES[2])
    for ids, points in (([1, 7], []), ([1], ["z"])):
        with pytest.raises(InputError, match="there is no"):
            tracker.remove(*ids, points=points)
    tracker.remove(1, points=["b"])
    tracker.save(tmp_path / "state.safetensors")
    tracker.restore(tmp_path / "state.safetensors")
    result = tracker.step(FRAMES[2])
    assert list(result.confidence) == [2] and iou(result.mask > 0, kept.mask == 2) > 0.98
    assert result.point_ids == ("a", "c")
    np.testing.assert_allclose(result.points, kept.points[::2], atol=0.5)
    again = tracker.step(FRAMES[3], mask=TRUTH[3] == 1)
    assert iou(again.mask == 2, TRUTH[3] == 2) > 0.6 and tracker.ids == (1, 2)
    tracker.remove(1, 2, points=["a", "c"])
    assert not tracker.step(FRAMES[4]).mask.any()


def test_an_absent_object_is_empty_there_and_found_again(tracker):
    for refused, cause in (({"absent": [5]}, "no object 5"), ({"mask": TRUTH[2]}, "both marked")):
        with pytest.raises(InputError, match=cause):
            tracker.step(FRAMES[2], **{"absent": [1]} | refused)
    result = tracker.step(FRAMES[2], absent=[1])
    assert set(np.unique(result.mask)) == {0, 2}
    assert result.confidence[1] == 0 and result.probability(1).max() < 0.01
    *_, last = tracker.track(FRAMES[3:])
    assert iou(last.mask == 2, TRUTH[5] == 2) > 0.6
    assert iou(last.mask == 1, TRUTH[5] == 1) > 0.8 or not tracker.config.windowed
