import collections
import contextlib
import itertools
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from dmp_jax.common.errors import InputError
from dmp_jax.common.threads import read_ahead, write_behind
from dmp_jax.media.movie import VideoWriter
from dmp_jax.media.video import open_video, read_frames
from tests.support import scene, write_frames, write_video


def test_a_folder_is_read_in_natural_order_whatever_the_formats(tmp_path):
    for name, kind, level in (
        ("cam_10.JPG", "JPEG", 30),
        ("cam_2.jpg", "PNG", 20),
        ("Cam_1.png", "PNG", 10),
    ):
        Image.new("L", (8, 6), level).save(tmp_path / name, kind)
    (tmp_path / "notes.txt").write_text("x")
    (tmp_path / "._cam_2.jpg").write_text("x")
    frames = [(f.name, f.rgb.shape, f.rgb.max()) for f in open_video(tmp_path).frames()]
    assert frames == [("Cam_1", (6, 8, 3), 10), ("cam_2", (6, 8, 3), 20), ("cam_10", (6, 8, 3), 30)]


def test_faults_in_a_folder_name_the_frame(tmp_path):
    write_frames(tmp_path, [np.zeros((6, 8, 3), np.uint8), np.zeros((8, 6, 3), np.uint8)])
    with pytest.raises(InputError, match=r"frame 00001 .* is 6x8, but earlier frames are 8x6"):
        list(read_frames(tmp_path))
    (tmp_path / "00001.png").write_bytes(b"")
    with pytest.raises(InputError, match=r"00001\.png is not a readable image"):
        list(read_frames(tmp_path))
    (tmp_path / "00001.jpg").write_bytes(b"")
    with pytest.raises(InputError, match="two frames of one name"):
        open_video(tmp_path)


def test_uneven_times_odd_sizes_and_colours_survive_writing(tmp_path):
    frames = scene(5)[0][:, :71, :99]
    path = write_video(tmp_path / "a:b.mp4", frames, [500, 540, 700, 710, 1500])
    back = list(open_video(path).frames())
    assert [f.time * 1000 for f in back] == [0, 40, 200, 210, 1000]
    assert abs(back[3].rgb[:71, :99].astype(int) - frames[3]).mean() < 6
    assert [f.name for f in open_video(path).frames(2, 4)] == ["00002", "00003"]
    with av.open(str(path)) as file:
        codec = file.streams[0].codec_context
        assert (codec.name, codec.format.name) == ("h264", "yuv420p")


def test_awkward_files_read_as_opencv_shows_them_and_keep_their_timing(shared, tmp_path):
    paths = [path for path in sorted((shared / "awkward").iterdir()) if path.suffix != ".png"]
    assert paths
    for path in paths:
        video = open_video(path)
        frames = list(itertools.islice(whole := video.frames(), 6))
        collections.deque(whole, 0)  # None is taken for truncated.
        read, bgr = cv2.VideoCapture(str(path)).read()
        if read:  # Some builds of OpenCV lack AV1.
            assert abs(frames[0].rgb.astype(int) - bgr[..., ::-1]).mean() < 6, path
        with contextlib.closing(
            VideoWriter(tmp_path / "o.mp4", frames[0], video.rate, video.tick)
        ) as out:
            for frame in frames:
                out.write(frame.rgb, frame.time)
        times = [f.time for f in open_video(tmp_path / "o.mp4").frames()]
        assert times == [f.time - frames[0].time for f in frames], path


@pytest.mark.parametrize("suffix", ["mkv", "avi", "mp4"])
def test_a_truncated_file_does_not_pass_for_a_short_one(suffix, tmp_path):
    path = tmp_path / f"clip.{suffix}"
    options = {"movflags": "faststart"} if suffix == "mp4" else {}
    with av.open(str(path), "w", options=options) as file:
        stream = file.add_stream("mpeg4", 10, width=256, height=144)
        for frame in scene(20)[0]:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        file.mux(stream.encode())
    assert len(list(read_frames(path))) == 20
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="is truncated"):
        list(read_frames(path))


def test_a_folder_plays_at_the_given_rate(tmp_path):
    video = open_video(write_frames(tmp_path, scene(3)[0]), Fraction(10))
    assert [frame.time for frame in video.frames(1)] == [Fraction(1, 10), Fraction(2, 10)]


def test_the_threads_keep_order_stay_bounded_and_pass_errors_on():
    made, written = [], []
    items = read_ahead(made.append(i) or i for i in range(100))
    assert [next(items), next(items)] == [0, 1]
    items.close()
    assert len(made) < 10
    with pytest.raises(ZeroDivisionError), write_behind(lambda x: written.append(6 // x)) as submit:
        for x in (1, 2, 3, 0):
            submit(x)
    assert written == [6, 3, 2]


def test_tags_need_not_be_utf_8(tmp_path):
    path = write_video(tmp_path / "clip.mp4", scene(2)[0])
    latin = path.read_bytes().replace(b"VideoHandler", "VidéoHandler".encode("latin-1"))
    assert latin != path.read_bytes()
    path.write_bytes(latin)
    assert len(list(read_frames(path))) == 2
