import cv2
import numpy as np
import pytest

from dmp_jax.data import cutouts, episodes, scenes
from dmp_jax.data.corpus import Corpus
from dmp_jax.media.frames import encode_jpeg
from tests.support import iou, scene

EXAMPLES = [{"name": "demo", "frames": [encode_jpeg(frame) for frame in scene(3)[0]]}]


def colour_tokens(frames, size=16):
    means = np.stack(
        [cv2.resize(x, None, None, 1 / size, 1 / size, cv2.INTER_AREA) for x in frames]
    )
    x = np.concatenate([means / np.float32(64) - 2, np.ones_like(means[..., :1])], -1)
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def test_the_object_in_the_middle_is_cut_out():
    frame = np.random.default_rng(0).normal((60, 120, 60), 6, (224, 288, 3)).astype(np.uint8)
    disc = cv2.circle(np.zeros((224, 288), np.uint8), (150, 110), 50, 1, -1) > 0
    frame[disc] += np.uint8([150, 0, 0])
    (rgba,) = cutouts.cut_out([frame], colour_tokens)
    assert rgba[..., 3].astype(bool).sum() == pytest.approx(disc.sum(), rel=0.1)
    assert (rgba[rgba[..., 3] > 0, 0] > 170).mean() > 0.98


def test_a_mask_covers_only_pixels_of_the_object_and_a_crowd_has_others():
    agreements = []
    for seed in range(8):
        clip = scenes.make_clip(np.random.default_rng(seed), 64, EXAMPLES, [], crowd=True)
        assert clip.rgb.shape == (scenes.FRAMES, 64, 64, 3) and clip.mask[:2].any((1, 2)).all()
        own = (clip.regions > 0) & (clip.regions < scenes.PARTS)
        agreements.append(iou(clip.mask > 127, own))
        assert ((clip.regions >= scenes.PARTS) & (clip.regions != scenes.SHADOW)).any()
    assert np.median(agreements) > 0.95


def test_clips_are_made_once_from_the_seed_and_samples_flaw_only_the_memory(tmp_path):
    def corpus(folder, encode):
        return Corpus(EXAMPLES, tmp_path / folder, 4, 64, 0, encode, colour_tokens)

    def encode(rgb):
        return colour_tokens([rgb], 8)[0], colour_tokens([rgb])[0]

    clip = corpus("a", encode)[1]
    np.testing.assert_equal(corpus("a", None)[1], clip)
    np.testing.assert_equal(corpus("b", encode)[1], clip)
    flawed = 0
    for seed in range(20):
        masks = episodes.sample(clip, np.random.default_rng(seed))["masks"]
        areas = (clip["mask"] / 255).sum((1, 2))
        assert all(abs(areas - mask.sum()).min() < 0.01 for mask in masks[3:])
        flawed += abs(areas - masks[episodes.PREVIOUS].sum()).min() > 0.1 * areas.max()
    assert flawed > 2
    np.testing.assert_equal(corpus("a", None)[1], clip)
