import cv2
import jax
import jax.numpy as jnp
import numpy as np

from dmp_jax.core.windowed import cues, flow, histograms, readout
from dmp_jax.core.windowed.readout import Features, Metric
from tests.core import reference
from tests.support import unit_noise


def test_votes_are_equations_1_and_2_on_both_networks_features():
    rng = np.random.default_rng(0)
    cells, tokens = unit_noise(rng, 2, 6, 6, 3), unit_noise(rng, 2, 3, 3, 4)
    labels = rng.random((6, 6), np.float32)
    keys, query = Features(cells[0], tokens[0]), readout.as_query(Features(cells[1], tokens[1]))
    weights = readout.affinity(Metric(0.6, "float32"), keys, query)
    spread = [tokens[0].repeat(2, 0).repeat(2, 1), reference.unit(cv2.resize(tokens[1], (6, 6)))]
    joined = np.concatenate([0.4**0.5 * cells, 0.6**0.5 * np.stack(spread)], -1)
    top, bottom = reference.readout(joined[1], joined[:1], labels[None], 1, 6, readout.TEMPERATURE)
    got = readout.share_of(readout.votes(weights, labels)[:2])
    np.testing.assert_allclose(got, (top / bottom)[..., 0], atol=1e-4)


def test_of_two_equal_matches_the_local_vote_takes_the_near_one():
    cells = unit_noise(np.random.default_rng(0), 10, 10, 64)
    cells[:, 5:], labels = cells[:, :5], np.tile(np.float32(np.arange(10) < 5), (10, 1))
    moved = Features(np.roll(cells, 1, 0), None)
    weights = readout.affinity(Metric(0.0, "float32"), Features(cells, None), moved)
    np.testing.assert_allclose(readout.share_of(readout.votes(weights, labels)[:2]), 0.5, atol=1e-3)
    local, offsets = readout.local_votes(weights, labels)
    np.testing.assert_allclose(readout.share_of(local)[1:], labels[1:], atol=1e-3)
    np.testing.assert_allclose(
        offsets[:, 1:], np.broadcast_to([[[0]], [[-1]]], (2, 9, 10)), atol=0.01
    )


def test_flow_is_refined_to_a_fraction_of_a_pixel():
    before = cv2.resize(np.random.default_rng(0).random((12, 12, 3), np.float32), (48, 48))
    now = cv2.warpAffine(before, np.float32([[1, 0, -5.3], [0, 1, 0.6]]), (48, 48))
    guess = np.stack([np.ones((12, 12), np.float32), np.zeros((12, 12), np.float32)])
    found = np.asarray(jax.jit(flow.refine)(now, before, guess))[:, 8:-12, 8:-12]
    assert np.median(np.hypot(found[0] - 5.3, found[1] + 0.6)) < 0.2


def test_a_colour_speaks_for_the_side_that_shows_it_and_an_unseen_one_for_neither():
    red, green, blue = histograms.colour_bins(jnp.array([[0, 1, 1.0], [0, -1, 1], [0, 0, -1]]))
    table = histograms.posterior(jnp.array([[red, green]] * 9), jnp.array([[1.0, 0]] * 9), 3)
    assert table[red] > 0.9 and table[green] < -0.9 and table[blue] == 0


def test_squares_go_into_channels_and_back():
    x = np.arange(48).reshape(4, 6, 2)
    np.testing.assert_array_equal(cues.space_to_depth(x)[1, 2], x[2:, 4:].ravel())
    np.testing.assert_array_equal(cues.depth_to_space(cues.space_to_depth(x)), x)
