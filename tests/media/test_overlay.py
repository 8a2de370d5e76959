import numpy as np
import pytest

from dmp_jax.media.overlay import draw


@pytest.mark.parametrize("seed", range(10))
def test_labels_show_and_hide_no_small_object_or_point(seed):
    rng = np.random.default_rng(seed)
    rgb, mask = np.full((240, 320, 3), 90, np.uint8), np.zeros((240, 320), np.uint8)
    for number, (y, x) in enumerate(rng.integers(0, (236, 316), (12, 2)), 1):
        mask[y : y + 4, x : x + 4] = number
    nowhere = np.zeros((0, 2)), np.zeros(0, bool)
    assert (draw(rgb, mask, *nowhere, {1: "Käfer"})[mask > 0] == 90).all()
    xy, visible = rng.uniform(0, (319, 239), (12, 2)), np.ones(12, bool)
    plain, named = (
        draw(rgb, mask, xy, visible),
        draw(rgb, mask, xy, visible, {}, list("abcdefghijkl")),
    )
    changed = (plain != named).any(-1)
    assert changed.sum() > 24 * 20 and not changed[mask > 0].any()
    assert not changed[tuple(xy.round().astype(int).T[::-1])].any()
