import cv2
import jax
import numpy as np
import pytest

from pathtracker_jax import flow

pytestmark = pytest.mark.xdist_group("flow")  # They share one compilation.


@pytest.mark.parametrize("name", ["T32_D1", "T64_D15"])
def test_flow_is_close_to_opencv_s(shared, name):
    stored = np.load(shared / f"pathtracker/opencv_tvl1_{name}.npz")
    error = np.linalg.norm(flow.tvl1(stored["pairs"]) - stored["flow"], axis=-1).mean()
    assert error <= np.linalg.norm(stored["flow"], axis=-1).mean() / 4


def test_each_pair_gets_its_own_shift():
    rng = np.random.default_rng(0)
    texture = cv2.resize(rng.integers(0, 256, (9, 9), np.uint8), (40, 40), None, 0, 0, 2)
    shifts = rng.integers(-1, 2, (100, 2))
    pairs = [(texture[4:36, 4:36], texture[4 - y : 36 - y, 4 - x : 36 - x]) for x, y in shifts]
    found = np.median(flow.tvl1(np.array(pairs)), (1, 2))
    np.testing.assert_allclose(found, shifts, atol=0.1)


def test_the_encoding_is_the_dots_flow_and_the_frame_in_grey(monkeypatch):
    def change(pairs):
        return jax.numpy.stack([pairs[:, 1] / 255 - pairs[:, 0] / 255, 99 + 0.0 * pairs[:, 0]], -1)

    monkeypatch.setattr(flow, "tvl1", change)
    video = np.zeros((1, 2, 1, 4, 3), np.uint8)
    video[0, 0, 0, :3] = 255 * np.eye(3)
    expected = [[0, 20, 0.299], [-1, 20, 0.587], [0, 20, 0.114], [0, 20, 0]]
    encoded = np.asarray(flow.encode.__wrapped__(video))
    np.testing.assert_allclose(encoded[0, 0, 0], expected, atol=1e-6)
    assert not encoded[0, 1].any()


def test_the_median_is_opencv_s():
    x = np.random.default_rng(0).normal(size=(40, 30, 3)).astype("f4")
    np.testing.assert_array_equal(jax.jit(flow._median)(x), cv2.medianBlur(x, 5))
