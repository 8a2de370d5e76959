import numpy as np
import pytest

from dmp_jax.media.indexed import write_mask
from tests.jobs import stand_in
from tests.support import write_video


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Tracks 8 grey frames of 48x32 with the stand-in. Object 1 is on the left, or on the right."""
    monkeypatch.chdir(tmp_path)
    stand_in.install(monkeypatch.setattr)
    write_video(tmp_path / "clip.mp4", [np.full((32, 48, 3), 100 + t, np.uint8) for t in range(8)])
    left = np.pad(np.ones((16, 16), np.uint8), ((8, 8), (4, 28)))
    write_mask(tmp_path / "left.png", left)
    write_mask(tmp_path / "right.png", left[:, ::-1].copy())
    (tmp_path / "p.csv").write_text("x,y\n5,5\n")
    return ["track", "clip.mp4", "--out=out"]
