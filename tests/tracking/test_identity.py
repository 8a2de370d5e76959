"""Objects that hide, leave, come back elsewhere, or cross one that looks the same."""

import cv2
import numpy as np
import pytest

from dmp_jax import Tracker
from tests.support import SMALL, iou, scene

WIDTH = 512
Y, X = np.indices((144, WIDTH))


def texture(seed, dark, light, grain):
    noise = np.random.default_rng(seed).random((144 // grain, WIDTH // grain, 1), np.float32)
    share = cv2.resize(noise, (WIDTH, 144), interpolation=cv2.INTER_CUBIC).clip(0, 1)[..., None]
    return np.uint8(share * light + (1 - share) * dark)


GRASS = texture(0, (35, 80, 40), (140, 175, 85), 12)
WALL = texture(1, (70, 70, 80), (170, 165, 160), 6)
BALL = texture(2, (190, 40, 30), (255, 205, 70), 8)


def render(*balls, wall=(0, 0), radius=20):
    """Identical balls at (x, y), or None for one that is away, behind a wall from x0 to x1."""
    frame, mask = GRASS.copy(), np.zeros(X.shape, np.uint8)
    for number, centre in enumerate(balls, 1):
        if centre:
            x, y = map(round, centre)
            inside = np.hypot(X - x, Y - y) < radius
            frame[inside], mask[inside] = np.roll(BALL, (y - 40, x - 40), (0, 1))[inside], number
    frame[:, slice(*wall)], mask[:, slice(*wall)] = WALL[:, slice(*wall)], 0
    return frame, mask


def track(clip, first=None):
    frames, truth = zip(*clip, strict=True)
    tracker = Tracker("fast", short_side=240)
    return list(tracker.track(frames, truth[0] if first is None else first)), truth


def test_an_object_hidden_for_twenty_frames_is_found_again_far_away():
    results, truth = track(render((40 + 12 * t, 70), wall=(110, 400)) for t in range(37))
    hidden = [r for r, mask in zip(results, truth, strict=True) if not mask.any()]
    assert len(hidden) >= 20
    assert not any(r.mask.any() or r.confidence[1] for r in hidden)
    assert iou(results[-1].mask == 1, truth[-1] == 1) > 0.75 and results[-1].confidence[1] > 0.7


def test_an_object_that_leaves_is_found_where_its_motion_does_not_lead():
    path = [(60 - 12 * t, 60) for t in range(10)] + [(540 - 12 * t, 90) for t in range(10)]
    results, truth = track(render(centre) for centre in path)
    assert not results[9].mask.any()
    assert iou(results[-1].mask == 1, truth[-1] == 1) > 0.75


def test_an_object_that_is_hidden_while_another_is_given_is_not_forgotten():
    tracker = Tracker("fast", short_side=240)
    tracker.step(*render((60, 60)))
    tracker.step(render()[0])
    tracker.step(render()[0], 2 * (np.hypot(X - 250, Y - 70) < 20))
    frame, truth = render((420, 80))
    assert iou(list(tracker.track([frame] * 3))[-1].mask == 1, truth == 1) > 0.75


def test_masks_go_empty_when_the_scene_cuts():
    frames, truth = scene(3)
    others = [np.roll(x[:, :256], t, 1) for x in (WALL, WALL[..., ::-1] // 3) for t in range(3)]
    for result in list(Tracker("fast", **SMALL).track([*frames, *others], truth[0]))[3:]:
        assert not result.mask.any() and result.confidence == {1: 0, 2: 0}


@pytest.mark.parametrize(("marked", "gap"), [((1, 2), 8), ((1,), 46), ((2,), 46)], ids=str)
def test_identical_objects_keep_their_ids_when_marked_ones_cross_or_an_unmarked_one_passes(
    marked, gap
):
    clip = [render((170 + 5 * t, 64), (330 - 5 * t, 64 + gap)) for t in range(33)]
    results, truth = track(clip, clip[0][1] * np.isin(clip[0][1], marked))
    for number in marked:
        assert iou(results[-1].mask == number, truth[-1] == number) > 0.75


def test_an_object_with_a_twin_may_still_grow():
    clip = [render((120, 70), (380, 70), radius=radius) for radius in np.geomspace(20, 38, 16)]
    results, truth = track(clip, clip[0][1] == 1)
    assert iou(results[-1].mask == 1, truth[-1] == 1) > 0.85


@pytest.mark.parametrize("speed", [(25, 9), (-70, 4)])
def test_a_square_of_six_pixels_is_followed_across_1080p(speed):
    lawn, clip = cv2.resize(GRASS, (1920, 1080)), []
    for t in range(8):
        x, y = 900 + t * speed[0], 500 + t * speed[1]
        frame, mask = lawn.copy(), np.zeros(lawn.shape[:2], np.uint8)
        frame[y : y + 6, x : x + 6], mask[y : y + 6, x : x + 6] = (230, 40, 40), 1
        clip.append((frame, mask))
    frames, truth = zip(*clip, strict=True)
    results = Tracker("fast").track(frames, truth[0])
    assert min(iou(r.mask > 0, mask > 0) for r, mask in zip(results, truth, strict=True)) > 0.5


def test_an_object_is_kept_when_the_lights_dim():
    clip = [render((100 + 8 * t, 70)) for t in range(8)]
    results, truth = track([(frame // (1, 4)[t > 3], mask) for t, (frame, mask) in enumerate(clip)])
    assert iou(results[-1].mask == 1, truth[-1] == 1) > 0.85
