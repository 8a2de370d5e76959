import jax
import numpy as np
import pytest

from dmp_jax.core.paper import motion

Y, X = np.indices((20, 60))


@jax.jit
def step(state, owned, given):
    return motion.follow(motion.forecast(state), np.zeros(1), owned, owned, given[None])


def test_the_filter_learns_a_velocity_and_coasts_on_it():
    state = motion.allocate(1)
    for t in range(16):
        disc = (np.hypot(X - 5 - 3 * t, Y - 10) < 4) & (t < 12)
        state = step(state, disc[..., None].astype(np.float32), np.array(t == 0))
    np.testing.assert_allclose(state.centre[0], (50, 10), atol=1)
    assert state.area[0] == pytest.approx(45)


@pytest.mark.parametrize("seed", range(4))
def test_favouring_only_moves_probability_between_labels(seed):
    rng = np.random.default_rng(seed)
    labels = rng.dirichlet([0.05] * 4, X.shape).astype(np.float32)
    area = np.array([0, *rng.uniform(1, 60, 2)])  # The first object has not been given.
    shape = area[:, None, None] * np.eye(2) / 6
    state = motion.Motion(rng.uniform(0, 20, (3, 2, 2)), rng.random((3, 2, 2)), shape, area)
    favoured = jax.jit(motion.favour)(state, rng.random(3) * (seed % 2), labels)
    np.testing.assert_allclose(favoured.sum(-1), 1, atol=1e-5)
    assert favoured.min() >= 0 and (favoured[..., 0] > labels[..., 0] - 1e-5).all()
    assert favoured[:, 50:, 1:].sum() < 0.8 * labels[:, 50:, 1:].sum()
