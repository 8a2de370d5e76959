import numpy as np
import pytest

from dmp_jax.export.tracks import Tracks
from dmp_jax.media.video import open_video
from dmp_jax.tracking.result import Result
from tests.support import scene, write_video


@pytest.fixture(scope="session")
def clip():
    return scene(6)


@pytest.fixture
def make_tracks(tmp_path, clip):
    """Tracks of the demo scene, or of another video. A mask that is None leaves a gap."""

    def make(masks=clip[1], path=None, names=None, confidence=lambda t: 0.9):
        video = open_video(path or write_video(tmp_path / "clip.mp4", clip[0]))
        names = names or {1: "rock", 2: "kite: #2"}

        def tracked():
            for frame, mask in zip(video.frames(), masks, strict=False):
                if mask is not None:
                    sure = {k: confidence(frame.number) * (k in mask) for k in names}
                    no_points = (), np.zeros((0, 2)), np.zeros(0, bool), np.zeros(0)
                    yield frame, Result(frame.number, mask, sure, *no_points)

        return Tracks(video, names, tracked)

    return make
