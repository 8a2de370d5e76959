import contextlib

import numpy as np
import pytest

from dmp_jax.jobs.findings import Findings, Region, Target, join, split
from dmp_jax.jobs.pipeline import follow
from dmp_jax.media.video import open_video
from dmp_jax.prompts.timeline import Prompts
from dmp_jax.tracking.result import Result
from tests.jobs.stand_in import StandIn
from tests.support import write_frames

LENGTH = 20


def bar(start, stop):
    mask = np.zeros((4, 40), np.uint8)
    mask[:, start:stop] = 1
    return mask


class Slipping(StandIn):
    """Is right until its frame in `slips`, forwards or back. Pixels hold the frame's number."""

    def __init__(self, slips):
        super().__init__()
        self.slips, self.seen = slips, []

    def step(self, rgb, mask=None, *prompts, **options):
        self.seen.append(number := int(rgb[0, 0, 0]))
        backwards = len(self.seen) > 1 and self.seen[-2] > number
        if mask is None and number == self.slips[backwards]:
            mask = bar(20, 25) if backwards else bar(30, 40)
        return super().step(rgb, mask, *prompts, **options)


@pytest.mark.parametrize(
    ("slips", "wrong", "reached"),
    [((3, None), [], 2), ((14, 5), [], 13), ((5, 12), list(range(5, 13)), 1)],
    ids=["early in the gap", "the way back slips later", "both slip"],
)
def test_a_correction_mends_the_frames_back_to_the_slip(tmp_path, slips, wrong, reached):
    frames = np.arange(LENGTH, dtype=np.uint8)[:, None, None, None] + np.zeros((4, 40, 3), np.uint8)
    video, tracker = open_video(write_frames(tmp_path, frames)), Slipping(slips)
    results = list(follow(tracker, video, Prompts({0: bar(0, 10), 17: bar(0, 10)})))
    assert [(x.number, y.frame) for x, y in results] == [(t, t) for t in range(LENGTH)]
    assert [t for t, (_, x) in enumerate(results) if (x.mask != bar(0, 10)).any()] == wrong
    assert tracker.seen == [*range(18), *range(16, reached - 1, -1), 18, 19]


def test_results_come_back_from_disk_as_they_were():
    rng = np.random.default_rng(0)
    with contextlib.closing(Findings()) as findings:
        for frame in range(10):
            mask = rng.choice(np.uint8([0, 3, 255]), rng.integers(3, 20, 2))
            sure = {3: rng.random(), 9: 0.0, 255: 1.0}
            points = ("a", 1, "1"), rng.normal(size=(3, 2)), rng.random(3) > 0.5, rng.random(3)
            found = split(result := Result(frame, mask, sure, *points))
            findings.put(frame, ((index, *pair) for index, pair in enumerate(found.items())))
            again = join(frame, mask.shape, {x: findings.get(x, frame) for x in found})
            np.testing.assert_equal(vars(again), vars(result))
        assert findings.get(Target("object", 4), 0) is None


def test_a_drawn_object_is_in_front_of_a_tracked_one():
    for confidence, front in ((0.9, 2), (1.0, 1)):
        regions = Region.of(bar(0, 20) > 0, confidence), Region.of(bar(5, 9) > 0, 0.8)
        result = join(0, (4, 40), {Target("object", k): x for k, x in enumerate(regions, 1)})
        assert result.mask[0, 6] == front and result.confidence[2] == 0.8 * (front == 2)
