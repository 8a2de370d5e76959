import cv2
import jax
import numpy as np
import pytest

from dmp_jax.common.numerics import block_mean
from dmp_jax.core import upsample
from dmp_jax.core.colour import to_lab


def test_lab_matches_opencv():
    rgb = np.random.default_rng(0).integers(256, size=(40, 40, 3), dtype=np.uint8)
    rgb[0, :2] = [[0] * 3, [255] * 3]
    expected = cv2.cvtColor(rgb.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    np.testing.assert_allclose(50 * to_lab(rgb) + np.array([50, 0, 0]), expected, atol=0.5)


@pytest.mark.parametrize("factor", [1, 2, 8])
def test_bilinear_matches_opencv(factor):
    cells = np.random.default_rng(0).random((3, 5, 2), np.float32)
    expected = cv2.resize(cells, None, fx=factor, fy=factor)
    np.testing.assert_allclose(upsample.bilinear(cells, factor), expected, atol=1e-6)


def test_bilateral_finds_a_corner_inside_a_cell():
    inside = np.zeros((32, 40, 1), np.float32)
    inside[11:, 13:] = 1
    labels, lab = block_mean(inside, 8), np.tile(inside, 3) / 4
    snapped = jax.jit(lambda: upsample.bilateral(labels, lab, 2, 1.0, 0.1))()
    np.testing.assert_array_equal(snapped > 0.5, inside)
    assert ((upsample.bilinear(labels, 8) > 0.5) != inside).any()
