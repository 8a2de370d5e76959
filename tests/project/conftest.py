import contextlib

import numpy as np
import pytest

from dmp_jax import Project
from tests.support import write_video


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Of 12 grey frames of 48x32."""
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "clip.mp4", [np.full((32, 48, 3), 100 + t, np.uint8) for t in range(12)])
    with contextlib.closing(Project.create("work", "clip.mp4", "fast")) as opened:
        yield opened
