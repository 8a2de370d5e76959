from functools import partial

import jax
import numpy as np
import pytest

from pathtracker_jax.cli.main import main
from pathtracker_jax.condition import Condition
from pathtracker_jax.stimuli import generate, paths
from pathtracker_jax.stimuli.render import render, to_pixels


def steps_and_turns(path, frames, speed):
    keys = jax.random.split(jax.random.key(0), 4000)
    xy = np.asarray(jax.jit(jax.vmap(partial(path, frames=frames, speed=speed)))(keys))
    steps = np.diff(xy[..., 0] + 1j * xy[..., 1].astype(float))
    return xy, abs(steps), np.degrees(abs(np.angle(steps[:, 1:] / steps[:, :-1])))


@pytest.mark.parametrize("name", ["T32_D1", "T64_D15"])
def test_the_renderer_reproduces_the_authors_videos(shared, name):
    stored = np.load(shared / f"pathtracker/authors_gen_{name}.npz")
    pixels = stored["pixels"][..., ::-1].astype(np.int32)
    videos = jax.jit(jax.vmap(partial(render, encoding="engineered")))(pixels, stored["labels"])
    assert (np.asarray(videos) == stored["videos"]).all()


@pytest.mark.parametrize(
    ("speed", "step", "still", "sharp"),
    [(1, 0.30, 0.646, 0.106), (2, 0.60, 0.358, 0.18), (4, 1.20, 0.051, 0.36)],
)
def test_steps_have_the_statistics_of_the_authors_generator(speed, step, still, sharp):
    xy, steps, turns = steps_and_turns(paths.authors, 64, speed)
    assert steps.mean() == pytest.approx(step, rel=0.03)
    assert (np.diff(to_pixels(xy), axis=1) == 0).all(-1).mean() == pytest.approx(still, abs=0.01)
    assert (turns > 20).mean() == pytest.approx(sharp, abs=0.015)


@pytest.mark.parametrize("speed", [1, 4])
def test_prose_paths_keep_the_paper_s_limits_and_fill_the_frame(speed):
    xy, steps, turns = steps_and_turns(paths.prose, 400, speed)
    np.testing.assert_allclose(steps, speed / 2, atol=1e-3)
    assert turns.max() < 20.05 and xy.min() < 0.1 and xy.max() > 26.9


@pytest.mark.parametrize("motion", ["authors", "prose"])
def test_a_video_depends_only_on_seed_split_and_number(motion):
    condition = Condition(16, 3, motion=motion)
    videos, labels, trajectories = map(np.asarray, generate(condition, 5, np.arange(4)))
    np.testing.assert_array_equal(generate(condition, 5, np.array([3, 1])).videos, videos[[3, 1]])
    for other in (
        generate(condition, 6, np.arange(4)),
        generate(condition, 5, np.arange(4), "test"),
    ):
        assert all((a != b).any() for a, b in zip(other.videos, videos, strict=True))
    assert labels.tolist() == [1, 0, 1, 0]
    for video, label, dots in zip(videos, labels, trajectories, strict=True):
        assert (video[np.arange(16), dots[0, :, 1], dots[0, :, 0]] == 255).all()
        y, x = np.nonzero((video == (0, 0, 255)).all(-1).any(0))
        assert [x.min() + 1, y.min() + 1] == dots[1 - label, -1].tolist()


def test_the_command_writes_the_generator_s_videos_and_refuses_what_it_cannot(tmp_path, capsys):
    job = [
        "generate",
        "--frames=300",
        "--distractors=2",
        "--count=21",
        "--seed=3",
        f"--out={tmp_path}/a.npz",
    ]
    assert main(job) == 0
    for words, cause in (
        ([], "--overwrite"),
        (["--speed=fast", "--overwrite"], "at most 163 frames"),
        (["--distractors=0"], "between 1 and"),
    ):
        capsys.readouterr()
        assert main(job + words) == 1 and cause in capsys.readouterr().err
    stored, expected = np.load(tmp_path / "a.npz"), generate(Condition(300, 2), 3, np.arange(21))
    assert sorted(stored) == sorted(expected._fields) and len(list(tmp_path.iterdir())) == 1
    for name, array in expected._asdict().items():
        np.testing.assert_array_equal(stored[name], array)
