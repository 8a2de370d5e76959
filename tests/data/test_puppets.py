import cv2
import numpy as np
import pytest

from dmp_jax.data import puppets, tracks
from dmp_jax.media.frames import encode_jpeg

NOISE = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
EXAMPLES = [{"name": "noise", "frames": [encode_jpeg(cv2.resize(NOISE, (360, 240)))]}]


@pytest.mark.parametrize("seed", range(4))
def test_visible_points_keep_their_colour_and_their_velocity_is_their_step(seed):
    clip = puppets.make_clip(np.random.default_rng(seed), 160, EXAMPLES, [0, 1, 2], 200)
    xy, seen = clip.poses[..., :2], clip.visible.all(0)
    np.testing.assert_allclose(clip.velocity[1:, :, :2], np.diff(xy, axis=0), atol=1e-3)
    assert seen.sum() > 40 and (abs(xy[clip.visible] - 79.5) <= 80).all()

    def change(shift):
        a, b = (
            cv2.remap(clip.rgb[t], xy[t, None, seen] + np.float32(shift) * t, None, 1)
            for t in (0, 2)
        )
        return cv2.absdiff(a, b).mean()

    assert change(0) < 0.8 * np.mean([change(x) for x in ((1, 1), (-1, 1), (1, -1), (-1, -1))])


def test_a_sample_starts_exactly_where_its_points_are_visible(tmp_path):
    clip = tracks.Corpus(EXAMPLES, tmp_path, 1, 0)[0]
    samples = [tracks.sample(clip, np.random.default_rng(seed)) for seed in range(20)]
    assert {x["fresh"][0] for x in samples} == {0, 1}
    for sample in samples:
        drift = abs(sample["held"] - sample["poses"][: tracks.REMEMBERED]).max((1, 2))
        assert sample["visible"][0].all() and drift[0] == 0
        assert (drift[2] == 0) == (not sample["velocity"].any()) == sample["fresh"][0]
