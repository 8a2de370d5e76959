import csv
import math
import shutil

import numpy as np
import pytest
import scipy.ndimage

from dmp_jax.evaluation import davis
from dmp_jax.evaluation.metrics import j_and_f, summarise


@pytest.mark.parametrize("name", ["davis", "davis-240p"])
def test_scores_equal_the_official_toolkit_s(shared, name, tmp_path):
    got = {}
    for sequence in davis.open_split(shared / name, "val"):
        masks = sorted(sequence.annotations.iterdir())
        for t, mask in enumerate(masks):
            shutil.copyfile(masks[max(t - 3, 0)], tmp_path / mask.name)
        got |= {s.name: (*s.j, *s.f) for s in davis.score(sequence, tmp_path)}
    with (shared / name / "lag3_official_scores.csv").open() as file:
        rows = list(csv.reader(file))[1:]
    assert list(got) == [row[0] for row in rows]
    np.testing.assert_allclose(list(got.values()), np.float64([r[1:] for r in rows]), atol=1e-4)


def slow_f(a, b):
    def boundary(mask):
        height, width = mask.shape
        return np.array(
            [
                (y, x)
                for y, x in np.ndindex(height, width)
                if (mask[y : y + 2, x : x + 2] != mask[y, x]).any()
            ]
        )

    gaps = np.linalg.norm(boundary(a)[:, None] - boundary(b), axis=-1)
    close = gaps <= math.ceil(0.008 * math.hypot(*a.shape))
    precision, recall = close.any(1).mean(), close.any(0).mean()
    return 2 * precision * recall / (precision + recall)


@pytest.mark.parametrize("seed", range(4))
def test_metrics_match_a_slow_version_also_at_the_border(seed):
    noise = np.random.default_rng(seed).normal(size=(2, 90, 120))
    a, b = scipy.ndimage.gaussian_filter(noise, (0.8, 6, 6)) > 0.02
    a[: 20 * (seed % 2)] = b[: 20 * (seed % 2)] = False
    assert j_and_f(a, b) == pytest.approx(((a & b).sum() / (a | b).sum(), slow_f(a, b)))


def test_empty_masks():
    empty, some = np.zeros((9, 9), bool), np.eye(9, dtype=bool)
    assert [j_and_f(empty, empty), j_and_f(empty, some), j_and_f(some, empty)] == [
        (1, 1),
        (0, 0),
        (0, 0),
    ]


def test_decay_is_right_past_256_frames():
    assert summarise(np.linspace(1, 0, 1001)) == pytest.approx((0.5, 500 / 1001, 0.75))
