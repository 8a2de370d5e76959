import jax
import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage

from dmp_jax.core.paper import frechet, gates


@pytest.mark.parametrize("channels", [5, 64, 192])
def test_frechet_distance_matches_scipy(channels):
    rng = np.random.default_rng(channels)
    mixing = rng.normal(size=(4, 1, channels, channels)) * np.geomspace(1, 0.02, channels)[:, None]
    features = (rng.normal(size=(4, 20, 20, channels)) @ mixing / channels + 0.05).astype("f4")
    stats = jax.jit(jax.vmap(frechet.fit))(features)
    got = jax.jit(frechet.distance)(jax.tree.map(lambda x: x[0], stats), stats)
    x = features.reshape(4, 400, -1)[..., :: -(-channels // 64)].astype(float)
    means, covariances = x.mean(1), [np.cov(cells.T, bias=True) for cells in x]
    expected = [
        ((means[0] - mean) ** 2).sum()
        + np.trace(covariances[0] + c - 2 * scipy.linalg.sqrtm(covariances[0] @ c).real)
        for mean, c in zip(means, covariances, strict=True)
    ]
    np.testing.assert_allclose(got, expected, atol=2e-3 * max(expected))


def test_frechet_distance_of_flat_frames_is_that_of_their_means():
    stats = jax.vmap(frechet.fit)(
        np.ones((2, 3, 3, 4), "f4") * np.float32([0, 0.5]).reshape(2, 1, 1, 1)
    )
    np.testing.assert_allclose(
        frechet.distance(jax.tree.map(lambda x: x[0], stats), stats), [0, 1], atol=1e-5
    )


@pytest.mark.parametrize("seed", range(4))
def test_peak_is_the_maximum_of_the_blurred_channel_sum(seed):
    features = np.random.default_rng(seed).random((14, 22, 6), np.float32)

    def blur(x):
        return scipy.ndimage.gaussian_filter(x, 2.0, mode="constant", truncate=12)

    y, x = np.unravel_index((blur(features.sum(-1)) / blur(np.ones((14, 22)))).argmax(), (14, 22))
    np.testing.assert_allclose(
        gates.peak(features, 2).xy, [[(x + 0.5) / 22, (y + 0.5) / 14]] * 2, rtol=1e-6
    )


def test_centroids_and_the_beta_gate_ignore_absent_objects():
    masks = np.zeros((3, 10, 10), int)
    masks[0, 2:4, 2:4], masks[1, 2:4, 3:5], masks[2, 4:6, 2:4], masks[0, 9, 9] = 1, 1, 1, 2
    positions = jax.vmap(gates.centroids)(np.eye(3)[masks])
    np.testing.assert_allclose(positions.xy[:, 0], [[0.3, 0.3], [0.4, 0.3], [0.3, 0.5]], rtol=1e-6)
    here = jax.tree.map(lambda x: x[0], positions)
    assert gates.within(here, positions, 0.15).tolist() == [True, True, False]
    assert gates.within(here, positions, 0.05).tolist() == [True, False, False]


def test_iou_is_the_mean_over_objects_present():
    a, b = np.random.default_rng(0).integers(3, size=(2, 9, 9))
    expected = np.mean([((a == k) & (b == k)).sum() / ((a == k) | (b == k)).sum() for k in (1, 2)])
    assert gates.mean_iou(np.eye(5)[a], np.eye(5)[b]) == pytest.approx(expected)
    assert gates.mean_iou(np.eye(5)[0 * a], np.eye(5)[0 * b]) == 0
