import dataclasses
import itertools
from concurrent.futures import ThreadPoolExecutor

import cv2
import jax
import numpy as np
import pytest

from dmp_jax import PRESETS, InputError, Tracker
from dmp_jax.media import scaling
from dmp_jax.media.indexed import ids_in
from dmp_jax.prompts.boxes import box_around, filled
from dmp_jax.tracking import follower
from tests.support import SMALL, iou, scene, write_frames

FRAMES, TRUTH = scene(8)


@pytest.fixture
def tracker():
    return Tracker("fast", **SMALL)


@pytest.mark.parametrize(
    "settings", [{}, {"preset": "paper"}, {"preset": "paper", "stride": 4}], ids=str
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
        assert iou(results[-1].mask == k, ids[-1] == k) > (0.85 if tracker.config.windowed else 0.6)
        chances = results[-1].probability(k)
        assert chances.dtype == np.float32 and 0 <= chances.min() < chances.max() <= 1
        assert iou(chances > 0.5, results[-1].mask == k) > (
            0.99 if tracker.config.windowed else 0.85
        )
        assert ((chances > 0.1) & (chances < 0.9)).any()
        np.testing.assert_array_equal(results[0].probability(k), ids[0] == k)
        assert 0.5 < results[-1].confidence[k] <= 1


def test_one_compilation_and_one_state_serve_an_endless_video(tracker):
    halves = follower._see, follower._decode
    for half in halves:
        half.clear_cache()
    results = tracker.track(itertools.cycle([*FRAMES, *FRAMES[::-1]]), mask=TRUTH[0])
    next(itertools.islice(results, 2, None))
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


def test_a_correction_keeps_every_drawing_of_the_others_and_the_last_of_its_own(tracker):
    list(tracker.track(FRAMES[:3], TRUTH[0]))
    first, second = (one.memory.anchor for one in tracker._objects.state)
    tracker.step(FRAMES[3], TRUTH[3] == 1)
    list(tracker.track(FRAMES[4:]))
    corrected, other = (one.memory for one in tracker._objects.state)
    np.testing.assert_equal(*jax.device_get((other.anchor, second)))
    np.testing.assert_array_equal(corrected.bank.labels[0], first.labels)
    assert (corrected.anchor.labels != first.labels).any()


def test_a_still_scene_writes_nothing_to_memory_and_does_not_drift(tracker):
    *_, last = tracker.track([FRAMES[0]] * 25, TRUTH[0])
    assert all((one.memory.written < 0).all() for one in tracker._objects.state)
    assert min(iou(last.mask == k, TRUTH[0] == k) for k in (1, 2)) > 0.9


def test_a_line_of_two_pixels_in_4k_is_tracked():
    wall = cv2.resize(FRAMES[0], (3840, 2160))
    masks = [
        cv2.line(np.zeros((2160, 3840), np.uint8), (x, 900), (x + 500, 1300), 1, 2)
        for x in (900, 906)
    ]
    frames = [np.where(mask[..., None], np.uint8(255), wall) for mask in masks]
    *_, last = Tracker("fast").track(frames, masks[0])
    assert (last.mask[masks[1] > 0] == 1).mean() > 0.5 and last.mask.sum() < 4 * masks[1].sum()


def test_two_readers_or_two_threads_are_refused(tracker):
    one, other = (tracker.track(FRAMES, TRUTH[0]) for _ in range(2))
    next(one), next(other)
    with pytest.raises(InputError, match="moved on"):
        next(one)

    class Interrupted:
        def __array__(self, *_, **__):
            errors.append(pool.submit(tracker.step, FRAMES[1]).exception())
            return FRAMES[1]

    errors = []
    with ThreadPoolExecutor(1) as pool:
        assert tracker.step(Interrupted()).frame == 1
    assert errors and all("another thread" in str(error) for error in errors)


def test_a_path_is_a_video(tracker, tmp_path):
    results = list(tracker.track(str(write_frames(tmp_path, FRAMES[:2])), TRUTH[0]))
    assert len(results) == 2 and iou(results[1].mask == 1, TRUTH[1] == 1) > 0.8
    with pytest.raises(InputError, match="no object 3"):
        results[1].probability(3)


def test_features_must_be_as_encode_gives_them(tracker):
    features = tracker.encode(FRAMES[0])
    for wrong, cause in ((features[..., :9], "shape"), (3 * features, "length 1")):
        with pytest.raises(InputError, match=cause):
            tracker.step(FRAMES[0], TRUTH[0], features=wrong)
    assert tracker.step(FRAMES[0], points=[[9, 9]], features=features).frame == 0


def test_a_copy_takes_any_config(tracker):
    other = tracker.copy(config=dataclasses.replace(PRESETS["paper"], **SMALL))
    assert other.model.digest() == Tracker("paper").model.digest() != tracker.model.digest()
    assert other.config.dtype != "auto" and tracker.copy().model.digest() == tracker.model.digest()
    with pytest.raises(InputError, match="gamma must be"):
        tracker.copy(config=dataclasses.replace(tracker.config, gamma=2))
    with pytest.raises(InputError, match="no setting 'feedback'"):
        Tracker("fast", feedback=0.3)


def test_later_objects_may_have_smaller_windows():
    tracker = Tracker("fast", short_side=192)
    tracker.step(FRAMES[0], TRUTH[0])
    tiles = np.zeros_like(TRUTH[0])
    tiles[:32, :160] = 3 + np.arange(160) // 32
    tracker.step(FRAMES[0], tiles)
    mask = tracker.step(FRAMES[0]).mask
    assert {one.side for one in tracker._objects.state} == {128, 96}
    assert min(iou(mask == k, tiles + TRUTH[0] == k) for k in range(1, 8)) > 0.6


def test_thirty_objects_and_two_thousand_points(tracker):
    y, x = np.indices(TRUTH[0].shape)
    tiles = 1 + y // 48 * 10 + x * 10 // 256
    crowd = np.random.default_rng(0).uniform(10, 130, (2000, 2))
    *_, last = tracker.track([FRAMES[0]] * 3, tiles, crowd)
    assert (last.mask == tiles).mean() > 0.8 and len(ids_in(last.mask)) == 30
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
