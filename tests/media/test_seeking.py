import itertools
from fractions import Fraction

import av
import numpy as np
import pytest

from dmp_jax import InputError, InputWarning, read_frames
from dmp_jax.media import container, video
from dmp_jax.media.video import open_video

COUNT = 130
H264 = "keyint=24:scenecut=0:bframes=3:b-adapt=0"
KINDS = {
    "closed.mp4": ("libx264", {"x264-params": H264}),
    "open.mkv": ("libx264", {"x264-params": f"{H264}:open-gop=1"}),
    "broadcast.ts": ("libx264", {"x264-params": H264}),
    "hevc.mov": ("libx265", {"x265-params": "keyint=24:log-level=none", "preset": "ultrafast"}),
    "vp9.webm": ("libvpx-vp9", {"g": "24", "deadline": "realtime"}),
    "plain.avi": ("mpeg4", {"g": "24"}),
}


def write(path, codec, options, first=0):
    rng = np.random.default_rng(0)
    scene = rng.integers(0, 255, (12, 16 + COUNT, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, 25, options, width=64, height=48, pix_fmt="yuv420p")
        for t in range(COUNT):
            picture = av.VideoFrame.from_ndarray(scene[:, 2 * t : 2 * t + 64].copy(), "rgb24")
            uneven = 3 * (t // 50) * (path.suffix != ".avi")
            picture.pts, picture.time_base = first + t + uneven, Fraction(1, 25)
            file.mux(stream.encode(picture))
        file.mux(stream.encode())
    return path


def assert_same(found, expected):
    for a, b in zip(found, expected, strict=True):
        assert a._replace(rgb=0) == b._replace(rgb=0)
        np.testing.assert_array_equal(a.rgb, b.rgb)


@pytest.mark.parametrize(("name", "first"), [*((x, 0) for x in KINDS), ("closed.mp4", -7)])
def test_any_range_equals_that_of_one_pass_and_needs_none(tmp_path, monkeypatch, name, first):
    path = write(tmp_path / name, *KINDS[name], first)  # Times below 0 make an edit list.
    whole, decode = list(open_video(path).frames()), container.decode
    assert open_video(path).length() == len(whole) == COUNT + first

    def from_the_beginning(path, rate, tick, start, end):
        assert start <= 24
        return decode(path, rate, tick, start, end)

    monkeypatch.setattr(container, "decode", from_the_beginning)
    rng = np.random.default_rng(0)
    for start in (17, 23, 24, 25, 47, 48, len(whole) - 1, *rng.integers(len(whole), size=8)):
        end = int(start + rng.integers(1, 40))
        assert_same(open_video(path).frames(int(start), end), whole[start:end])
    assert_same(open_video(path).frames(30), whole[30:])
    assert_same(open_video(path).backwards(5, 100), whole[5:100][::-1])
    with pytest.raises(InputError, match="has no frame 500"):
        next(read_frames(path, 500))


def test_files_whose_packets_do_not_settle_the_numbers_are_counted(tmp_path):
    reordered = write(tmp_path / "b.avi", "mpeg4", {"g": "24", "bf": "2"})
    whole = list(open_video(reordered).frames())
    assert open_video(reordered).length() == len(whole)
    assert_same(open_video(reordered).frames(100, 110), whole[100:110])

    damaged = write(tmp_path / "open.mkv", *KINDS["open.mkv"])
    data = bytearray(damaged.read_bytes())
    data[len(data) // 3 : len(data) // 3 + 2000] = bytes(2000)
    damaged.write_bytes(data)
    with pytest.warns(InputWarning, match="damaged"):
        whole = list(open_video(damaged).frames())
        assert_same(open_video(damaged).frames(110), whole[110:])


def test_frames_far_from_an_intra_frame_go_backwards_in_linear_time(tmp_path, monkeypatch):
    path = write(tmp_path / "long.mp4", "libx264", {"x264-params": "keyint=infinite:scenecut=0"})
    whole, shown, calls = list(read_frames(path)), video.Video.frames, itertools.count()
    monkeypatch.setattr(video, "_BYTES_HELD", 1)
    monkeypatch.setattr(video.Video, "frames", lambda *x: (next(calls), shown(*x))[1])
    frames = list(open_video(path).backwards(0, COUNT))
    assert [frame.number for frame in frames] == list(range(COUNT))[::-1] and next(calls) == 2
    nearest = [abs(np.int16(whole) - frame.rgb).mean((1, 2, 3)).argmin() for frame in frames[::20]]
    assert nearest == list(range(COUNT))[::-20]
