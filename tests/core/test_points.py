import cv2
import jax
import numpy as np
import pytest

from dmp_jax.core.points import alignment, patches, recognition, search, ties
from dmp_jax.media import pyramid
from tests.support import unit_noise


def test_patches_turn_and_scale_with_their_point_at_every_level():
    assert patches.RATIO == pyramid.RATIO
    y, x = np.indices((251, 240), np.uint8)
    frame = pyramid.build(np.dstack([x, y, 0 * x]), 4)
    pose = np.float32([[120.25, 130.5, np.pi / 2, np.log(1.5)], [0, 9, 0, 0]]).T
    seen = jax.jit(patches.sample, static_argnums=3)(*frame, pose, 3)
    across, down = 1.5 * (patches.offsets(3) * patches.spacings())[..., 0]
    np.testing.assert_allclose(seen[:2, ..., 0], [120.25 - down, 130.5 + across], atol=1)
    assert seen[3, :, 1, :, 1].tolist() == [[0, 255, 255]] * 4


def test_alignment_recovers_a_shift_a_turn_and_a_scale_in_other_light():
    noise = np.random.default_rng(0).integers(0, 200, (12, 12, 3), np.uint8)
    rgb = cv2.resize(noise, (300, 300), interpolation=cv2.INTER_CUBIC).clip(0, 230)
    truth = np.float32([[150], [140], [0.7], [0.1]])

    @jax.jit
    def step(pose, before, now):
        remembered = patches.sample(*before, truth, patches.SIDE)[:, None]
        compared = alignment.compare(remembered, patches.sample(*now, pose, patches.SIDE))
        return patches.moved(pose, alignment.solve(compared, 1.0, np.full((4, 1), 1e-3)))

    pose = truth + np.float32([[2], [-1.5], [0.05], [-0.03]])
    for _ in range(30):
        pose = step(pose, pyramid.build(rgb, 4), pyramid.build(rgb + 6, 4))
    np.testing.assert_allclose(pose * alignment.LEVER, truth * alignment.LEVER, atol=0.1)


def test_correlation_equals_the_plain_sum():
    rng, side = np.random.default_rng(0), search.TEMPLATE
    templates = unit_noise(rng, 3, 2, 4, side, side, 5)
    window = unit_noise(rng, 3, 4, *[search.GRID + side - 1] * 2, 5)
    views = np.lib.stride_tricks.sliding_window_view(window, (side, side), (2, 3))
    expected = np.einsum("cmlijp,clyxpij->mlyxp", templates, views)
    np.testing.assert_allclose(jax.jit(search.correlate)(templates, window), expected, atol=1e-4)
    # It is linear in each input, so a gradient is right if its product with any input is.
    dy = rng.normal(size=expected.shape).astype(np.float32)
    back = jax.jit(lambda *x: jax.vjp(search.correlate, *x)[1](dy))
    by_template, _ = back(0 * templates, window)
    _, by_window = back(templates, 0 * window)
    found = (by_template * templates).sum(), (by_window * window).sum()
    np.testing.assert_allclose(found, (dy * expected).sum(), rtol=1e-3)


def test_the_search_reads_back_the_shift_that_it_is_taught():
    shifts = np.float32([[0.3, -4.5], [8.1, 9], [-20, 24.5], [50, -60]]).T
    found, _ = jax.jit(lambda x: search.best(search.around(x)))(shifts)
    np.testing.assert_allclose(found, shifts, atol=1e-3)


@pytest.mark.parametrize(
    ("xy", "variance", "visible", "expected"),
    [
        ((4.2, 5.1), 1e-3, 1, (4.2, 5.1)),  # It is surely placed.
        ((7, 6), 9, 0, (4, 5)),  # It is lost, and the nearer of two look-alikes wins.
        ((21, 13), 9, 0, (25, 14)),
    ],
)
def test_features_move_a_point_only_as_far_as_it_is_in_doubt(xy, variance, visible, expected):
    features = unit_noise(np.random.default_rng(0), 20, 30, 64)
    features[14, 25] = anchor = features[5, 4]
    rows = (np.float32([x]) for x in (xy, variance, visible, 0, anchor, anchor))
    after, likeness = jax.jit(recognition.correct)(features, recognition.Belief(*rows))
    np.testing.assert_allclose(after.xy[0], expected, atol=0.05)
    assert likeness[0] > 0.9 and after.variance[0] <= np.float32(variance)


@pytest.mark.parametrize("seed", range(3))
def test_a_point_in_doubt_goes_with_the_neighbours_that_it_has_moved_with(seed):
    """The point and its neighbours 0 and 1 are on a body that turns. Neighbour 2 stands still."""
    rng, pull = np.random.default_rng(seed), jax.jit(ties.pull)
    start = rng.uniform(-20, 20, (4, 2)) @ (1, 1j)

    def places(t, slip=0, variance=0.1):
        z = np.append(start[:3] * np.exp(0.2j * t) + 9 * t, start[3]) + np.array([slip, 0, 0, 0])
        pose = np.float32([z.real, z.imag, [0.2 * t] * 3 + [0], [0] * 4]).T
        near = ties.Place(pose[None, 1:], np.full((1, 3), 0.1, np.float32))
        return ties.Place(pose[:1], np.float32([variance])), near

    held = ties.tie(*places(0))
    for t in range(1, 9):
        pose, held = pull(*places(t), held)
    truth = places(8)[0].pose
    np.testing.assert_allclose(pose, truth, atol=0.05)
    assert held.slack[0, 2] > 10 * held.slack[0, :2].max()
    np.testing.assert_allclose(pull(*places(8, 30, 900), held)[0], truth, atol=3)
    np.testing.assert_allclose(pull(*places(8, 30), held)[0], places(8, 30)[0].pose, atol=0.5)
