import cv2
import jax
import numpy as np
import pytest
from PIL import Image

from dmp_jax.core.sampling import box_blur, resample, shifted, warp

IMAGE = np.random.default_rng(0).random((60, 90), np.float32)


@pytest.mark.parametrize("seed", range(6))
def test_resampling_a_box_matches_pillow_at_any_zoom(seed):
    rng = np.random.default_rng(seed)
    low = rng.uniform(8, 20, 2)
    box = np.stack([low, low + rng.uniform(3, (60, 30))])
    expected = Image.fromarray(IMAGE).resize((16, 12), Image.BILINEAR, tuple(box.ravel()))
    got = jax.jit(resample, static_argnums=2)(IMAGE, box, (12, 16))
    np.testing.assert_allclose(got, expected, atol=1e-4)


def test_warp_shift_and_blur_match_opencv():
    flow = np.random.default_rng(1).integers(-200, 200, (2, 60, 90)).astype(np.float32) / 32
    y, x = np.indices(IMAGE.shape, np.float32)
    edge = cv2.BORDER_REPLICATE
    expected = cv2.remap(IMAGE, x + flow[0], y + flow[1], cv2.INTER_LINEAR, borderMode=edge)
    np.testing.assert_allclose(warp(IMAGE[..., None], flow)[..., 0], expected, atol=3e-3)
    np.testing.assert_array_equal(
        shifted(IMAGE, 2, -3), cv2.remap(IMAGE, x - 3, y + 2, 0, borderMode=edge)
    )
    np.testing.assert_allclose(
        box_blur(IMAGE, 2), cv2.blur(IMAGE, (5, 5), borderType=edge), atol=1e-5
    )
