import jax
import numpy as np
import pytest

from dmp_jax.core.windowed import merging, placement
from dmp_jax.tracking.result import Patch

FRAME = np.float32([1920, 1080])


@pytest.mark.parametrize("seed", range(5))
def test_a_window_holds_its_object_and_stays_in_the_frame(seed):
    rng, mask = np.random.default_rng(seed), np.zeros((1080, 1920), np.float32)
    size = np.exp(rng.uniform(0, np.log(FRAME))).astype(int)
    x, y = corner = rng.integers(FRAME - size + 1)
    mask[y : y + size[1], x : x + size[0]] = 1
    low, high = jax.jit(lambda: placement.forecast(placement.start(mask), FRAME))()
    assert (low >= 0).all() and (low <= corner + 1e-3).all()
    assert (high <= FRAME + 1e-3).all() and (high >= corner + size - 1e-3).all()


def test_the_search_for_a_small_object_tours_the_whole_frame():
    mask, covered = np.zeros((2, 1080, 1920), np.float32)
    mask[500:506, 900:906] = 1
    for attempt in range(1, 7):
        (x0, y0), (x1, y1) = np.round(
            placement.survey(placement.start(mask), attempt, FRAME)
        ).astype(int)
        covered[y0:y1, x0:x1] = 1
        assert x1 - x0 < 700
    assert covered.all()


def margins(logits, windows, yields=(False, False)):
    logits = np.float32(logits)[:, None, None] * np.ones((8, 8), np.float32)
    everyone = np.float32(windows), logits, np.array(yields)
    return np.stack([merging.margin(x, index, *everyone) for index, x in enumerate(logits)])


def test_objects_compete_only_where_their_windows_overlap():
    windows = [[(0, 0), (8, 8)], [(4, 0), (12, 8)]]
    first, second = margins([2, 3], windows)
    np.testing.assert_allclose(first[:, :4], 2, atol=1e-3)
    assert (first[:, 4:] < 0).all() and (second > 0).all()
    labels = merging.paste(jax.numpy.stack([first, second]), jax.numpy.float32(windows), (8, 14))
    assert labels[0].tolist() == [1] * 4 + [2] * 8 + [0] * 2


def test_two_unsure_objects_leave_no_gap_and_one_that_yields_loses():
    same = [[(0, 0), (8, 8)]] * 2
    assert np.sign(margins([-0.2, -0.3], same)[:, 0, 0]).tolist() == [1, -1]
    assert np.sign(margins([-3, -4], same)[:, 0, 0]).tolist() == [-1, -1]
    assert np.sign(margins([9, 2], same, (True, False))[:, 0, 0]).tolist() == [-1, 1]


def test_the_host_enlarges_a_window_as_the_core_does():
    logits = np.random.default_rng(0).normal(size=(8, 8)).astype(np.float32)
    window = np.float32([(3.3, 5.8), (40.2, 29.1)])
    place, ours = Patch(window, logits).enlarged((30, 50))
    theirs = np.array(merging.moved(logits, window, placement.whole((30, 50)), (30, 50)))
    np.testing.assert_allclose(ours, theirs[place], atol=0.1)
    theirs[place] = -merging.CERTAIN
    assert (theirs == -merging.CERTAIN).all()
