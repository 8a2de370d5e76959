import itertools

import cv2
import jax
import numpy as np
import pytest

from dmp_jax import InputError, Tracker
from dmp_jax.media import scaling
from dmp_jax.prompts.boxes import box_around, filled
from dmp_jax.tracking import model, object_tracker
from tests.support import SMALL, iou, scene

FRAMES, TRUTH = scene(8)


@pytest.fixture
def tracker():
    return Tracker("fast", **SMALL)


@pytest.mark.parametrize(
    "settings", [{}, {"preset": "paper"}, {"preset": "fast", "stride": 4}], ids=str
)
def test_each_preset_follows_objects_and_keeps_their_ids(settings, hub):
    tracker = (
        Tracker(**settings, **SMALL)
        if settings
        else Tracker(dino=hub(Tracker("fast").config.dino), **SMALL)
    )
    ids = np.uint8([0, 200, 7])[TRUTH]
    results = list(tracker.track(iter(FRAMES), mask=ids[0]))
    assert [result.frame for result in results] == list(range(8))
    np.testing.assert_array_equal(results[0].mask, ids[0])
    assert results[0].confidence == {7: 1, 200: 1}
    for k in (7, 200):
        assert iou(results[-1].mask == k, ids[-1] == k) > (
            0.7 if tracker.config.edge_aware else 0.6
        )
        assert 0.5 < results[-1].confidence[k] <= 1


def test_one_compilation_and_one_state_serve_an_endless_video(tracker):
    halves = model._encode, object_tracker._propagate_in_place
    for half in halves:
        half.clear_cache()
    results = tracker.track(itertools.cycle([*FRAMES, *FRAMES[::-1]]), mask=TRUTH[0])
    next(results)
    size = sum(x.nbytes for x in jax.live_arrays())
    assert next(itertools.islice(results, 46, None)).mask.any()
    assert sum(x.nbytes for x in jax.live_arrays()) <= size
    assert [half._cache_size() for half in halves] == [1, 1]


def test_a_new_mask_in_track_starts_a_new_video(tracker):
    first = [r.mask for r in tracker.track(FRAMES[:3], mask=TRUTH[0] == 1)]
    list(tracker.track(FRAMES[::-1], mask=TRUTH[-1]))
    again = [r.mask for r in tracker.track(FRAMES[:2], mask=TRUTH[0] == 1)]
    np.testing.assert_array_equal(first, [*again, next(tracker.track(FRAMES[2:])).mask])


def test_later_masks_add_and_correct_objects(tracker):
    assert not tracker.step(FRAMES[0]).mask.any()
    tracker.step(FRAMES[1], TRUTH[1] == 1)
    tracker.step(FRAMES[2], 5 * (TRUTH[2] == 2))
    result = tracker.step(FRAMES[3])
    assert min(iou(result.mask == 1, TRUTH[3] == 1), iou(result.mask == 5, TRUTH[3] == 2)) > 0.75
    tracker.step(FRAMES[4], TRUTH[4] == 2)  # Id 1 was really the other object.
    result = tracker.step(FRAMES[5])
    assert iou(result.mask == 1, TRUTH[5] == 2) > 0.75
    assert result.confidence[5] == 0


def test_room_grows_for_many_objects(tracker):
    tracker.step(FRAMES[0], TRUTH[0])
    tiles = np.zeros_like(TRUTH[0])
    tiles[:32, :160] = 3 + np.arange(160) // 32
    tracker.step(FRAMES[0], tiles)
    mask = tracker.step(FRAMES[0]).mask
    assert min(iou(mask == k, tiles + TRUTH[0] == k) for k in range(1, 8)) > 0.6


def test_thirty_objects_and_two_thousand_points(tracker):
    y, x = np.indices(TRUTH[0].shape)
    tiles = 1 + y // 48 * 10 + x * 10 // 256
    crowd = np.random.default_rng(0).uniform(10, 130, (2000, 2))
    *_, last = tracker.track([FRAMES[0]] * 3, tiles, crowd)
    assert (last.mask == tiles).mean() > 0.8 and len(np.unique(last.mask)) == 30
    np.testing.assert_allclose(last.points, crowd, atol=0.5)


def test_boxes_find_their_objects_and_take_free_ids(tracker):
    first, second = (box_around(TRUTH[0] == k) for k in (1, 2))
    results = list(tracker.track(FRAMES[:3], mask=TRUTH[0] == 1, boxes=[second]))
    rectangle = iou(filled(second, TRUTH[0].shape), TRUTH[0] == 2)
    assert iou(results[0].mask == 2, TRUTH[0] == 2) > rectangle + 0.1
    assert iou(results[2].mask == 2, TRUTH[2] == 2) > 0.75
    result = next(tracker.track(FRAMES, boxes={9: first, 4: (3, 3, 3, 3)}))
    assert iou(result.mask == 9, TRUTH[0] == 1) > 0.8 and result.mask[3, 3] == 4


def test_large_frames_give_masks_of_their_own_size(tracker):
    frames, truth = scene(3, 432)
    first, _, last = tracker.track(frames, mask=truth[0])
    np.testing.assert_array_equal(first.mask, truth[0])
    assert iou(last.mask == 1, truth[-1] == 1) > 0.8


@pytest.mark.parametrize(
    ("frame", "mask", "cause"),
    [
        (FRAMES[0] / 255, TRUTH[0], "RGB uint8"),
        (FRAMES[0, ..., 0], TRUTH[0], "RGB uint8"),
        (FRAMES[0, 1:], None, "frame 1 is 256x143, but earlier frames are 256x144"),
        (FRAMES[0], TRUTH[0].T, "the mask is 144x256, but the frames are 256x144"),
        (FRAMES[0], TRUTH[0] * 0, "no object"),
        (FRAMES[0], TRUTH[0] * 0.5, "integer ids"),
        (FRAMES[0], TRUTH[0].astype(int) * 200, "between 0 and 255"),
        (FRAMES[0], np.indices((144, 256))[0], "limit of 63"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_call_changes_nothing(tracker, frame, mask, cause):
    tracker.step(FRAMES[0], TRUTH[0])
    with pytest.raises(InputError, match=cause):
        tracker.step(frame, mask)
    result = tracker.step(FRAMES[1])
    assert (result.frame, list(result.confidence)) == (1, [1, 2])


@pytest.mark.parametrize("size", [(72, 128), (333, 601), (576, 1024)])
def test_resized_masks_are_the_argmax_of_resized_indicators(size):
    mask = np.roll(TRUTH[0], (40, -40), (0, 1))  # Across the border.
    shares = [cv2.resize((mask == k).astype(np.float32), size[::-1]) for k in range(3)]
    decided = np.max(shares, 0) > 0.53
    np.testing.assert_array_equal(
        scaling.resize_mask(mask, size)[decided], np.argmax(shares, 0)[decided]
    )


def test_working_sizes():
    sizes = [(480, 854), (480, 910), (2160, 3840), (1920, 1080), (100, 100)]
    expected = [(480, 854), (480, 910), (480, 853), (853, 480), (200, 200)]
    assert [scaling.working_size(size, 480) for size in sizes] == expected
