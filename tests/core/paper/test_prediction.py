from functools import partial

import jax
import numpy as np
import pytest
import scipy.ndimage

from dmp_jax.common.config import MatchingConfig
from dmp_jax.core.affinity import References
from dmp_jax.core.paper import clustering, prediction
from tests.core import reference


def frames(seed, count):
    """Smooth features that change a little from frame to frame."""
    rng = np.random.default_rng(seed)
    base = scipy.ndimage.gaussian_filter(rng.normal(size=(16, 20, 12)), (2, 2, 0))
    return reference.unit(base + 0.08 * rng.normal(size=(count, 16, 20, 12))).astype(np.float32)


@pytest.mark.parametrize(("seed", "capacity"), [(0, 10), (1, 32), (2, 80)])
def test_clusters_match_the_sequential_procedure(seed, capacity):
    target, other = frames(seed, 2)

    @jax.jit
    def run():
        clusters, ids = clustering.cluster(clustering.split(target, 2), capacity, 0.6)
        return clusters, ids, clustering.assign(clustering.split(other, 2), clusters, 0.6)

    clusters, ids, (joined, weights) = run()
    centres, expected = reference.cluster(*reference.regions(target, 2), capacity, 0.6)
    np.testing.assert_array_equal(ids, expected)
    assert clusters.active.sum() == len(centres) > clustering.SEEDS
    np.testing.assert_allclose(
        clusters.centres.features[: len(centres)], [f for f, _ in centres], atol=1e-5
    )
    expected, expected_weights = reference.assign(*reference.regions(other, 2), centres, 0.6)
    assert 0 < (expected < 0).mean() < 1
    np.testing.assert_array_equal(joined, expected)
    np.testing.assert_allclose(weights, expected_weights, atol=1e-4)


@pytest.mark.parametrize(
    ("forward", "backward", "fusion", "recent"),
    [(1, 0, 1, 1), (0, 1, 1, 1), (1, 1, 1, 1), (1, 1, 0, 1), (0, 1, 0, 0)],
)
def test_both_branches_match_the_equations(forward, backward, fusion, recent):
    config = MatchingConfig(
        3, 0.1, 0.4, 5.0, *map(bool, (forward, backward, fusion)), 2, 16, alpha=0.7
    )
    features = frames(3, 4)
    values = np.random.default_rng(0).random((4, 16, 20, 4), np.float32)
    short = References(features[1:3], values[1:3], np.full((2, 1, 1), recent, np.float32))
    long = References(features[3:], values[3:], np.ones((1, 1, 1), np.float32))
    inputs = features[0], values[0, ..., :2], short, long
    got = jax.jit(partial(prediction.reconstruct, config))(*inputs).values
    np.testing.assert_allclose(got, reference.reconstruct(config, *inputs), atol=2e-4)


def test_fusion_favours_the_branch_with_the_smaller_loss():
    colour = np.zeros((2, 2, 1), np.float32)
    good, bad = np.full((2, 2, 2), [0.1, 1.0]), np.full((2, 2, 2), [0.7, 0.0])
    np.testing.assert_allclose(prediction.fuse(good, bad, colour)[..., 1], 0.9 / 1.2, rtol=1e-6)
    np.testing.assert_allclose(prediction.fuse(bad + 9, bad + 11, colour), bad + 10, rtol=1e-6)
