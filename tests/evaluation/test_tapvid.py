import pickle

import numpy as np
import pytest

from dmp_jax.evaluation.tapvid import Truth, scores
from tests.support import scene


def test_scores_against_hand_worked_values():
    visible = np.array([[1, 1, 1, 0], [0, 1, 1, 1], [0, 0, 0, 0]], bool).T
    guesses = np.zeros((4, 3, 3))
    # Of the five that count: right; 2 px off; hidden but called visible; then for the late track,
    # 10 px off; and right but called hidden. The queries and the frames before them do not count.
    guesses[:, 0] = [(99, 0, 0), (0, 0.5, 1), (2, 0, 1), (0, 0, 1)]
    guesses[:, 1] = [(99, 0, 1), (99, 0, 0), (6, 8, 1), (0, 0, 0)]
    guesses[:, 2] = 1
    jaccard = np.mean([1 / 7, 1 / 7, 2 / 6, 2 / 6, 3 / 5])
    delta = np.mean([2, 2, 3, 3, 4]) / 4
    found = scores(guesses, Truth(np.zeros((4, 3, 2)), visible))
    assert found == pytest.approx([100 * jaccard, 100 * delta, 60])


@pytest.fixture
def arrays():
    """A picture that moves right by 4 pixels a frame. One track starts late, and one never."""
    video = np.stack([np.roll(scene(1)[0][0], 4 * t, 1) for t in range(4)])
    start = np.array([[46 / 256, 104 / 144], [50 / 256, 96 / 144], [0.5, 0.5]])
    points = start[:, None] + np.arange(4)[:, None] * (4 / 256, 0)
    return {"video": video, "points": points, "occluded": np.arange(4) < [[1], [2], [9]]}


def test_the_command_tracks_each_query_from_its_first_visible_frame(cli, arrays, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays)
    job = "evaluate", "tapvid", "--root", tmp_path, "--out", tmp_path / "out", "--overwrite"
    perfect = "AJ 100.0, delta 100.0, OA 100.0\n"
    assert cli(*job, "--preset=paper", "--short_side=192")[1] == perfect
    stored = np.load(tmp_path / "out/points/a/tracks.npy")
    np.testing.assert_allclose(stored[1, 0], (49.5, 104 * 256 / 144 - 0.5, 1), atol=1e-3)
    assert cli(*job, "--predictions", tmp_path / "out/points")[1] == perfect
    assert "a,100.0" in (tmp_path / "out/per-sequence_results-first.csv").read_text()


def test_what_is_not_tapvid_is_refused_and_never_unpickled(refused, arrays, tmp_path):
    job = "evaluate", "tapvid", "--root", tmp_path, "--out", tmp_path / "out", "--preset=paper"
    refused("no folder of .npz", *job)
    for change, cause in (
        ({"points": 256 * arrays["points"]}, "from 0 to 1"),
        ({"points": arrays["points"].swapaxes(0, 1)}, "[N, T, 2]"),
        ({"points": arrays["points"].astype(object)}, "pickle"),
        ({"occluded": np.ones((3, 4), bool)}, "visible in two frames"),
    ):
        np.savez(tmp_path / "a.npz", **arrays | change)
        refused(cause, *job)
    np.savez(tmp_path / "a.npz", video=arrays["video"])
    refused("no array 'points'", *job)
    (tmp_path / "a.npz").write_bytes(pickle.dumps(arrays))
    refused("pickle", *job)
    refused("first mode only", *job, "--split=strided")
