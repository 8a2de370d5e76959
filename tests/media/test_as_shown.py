"""Files that are read as a player or a viewer shows them, whatever they store."""

import contextlib
import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from dmp_jax.common.errors import InputError, InputWarning
from dmp_jax.media.movie import VideoWriter
from dmp_jax.media.video import open_video, read_frames
from tests.support import write_video

FRAMES = np.random.default_rng(0).integers(20, 236, (24, 4, 6, 3), np.uint8)
FRAMES = FRAMES.repeat(16, 1).repeat(16, 2)
RAMPS = [np.tile(np.linspace(0, top, 32), (8, 1)) for top in (0.5, 1)]


def encode(path, frames=FRAMES, codec="libx264", options=None, times=None, **attributes):
    with av.open(str(path), "w") as file:
        size = {"height": len(frames[0]), "width": frames[0].shape[1]}
        stream = file.add_stream(codec, 25, options or {}, **size)
        if times:
            attributes |= {"time_base": Fraction(1, 1000), "framerate": Fraction(1000)}
        for name, value in attributes.items():
            setattr(stream.codec_context, name, value)
        for t, rgb in enumerate(frames):
            picture = av.VideoFrame.from_ndarray(rgb)
            picture.pts = times[t] if times else t
            file.mux(stream.encode(picture))
        file.mux(stream.encode())
    return path


def gap(a, b):
    return abs(a.astype(int) - b).mean()


@pytest.mark.parametrize(("dtype", "top"), [("uint16", 4095), ("float32", 0.01), ("int16", -900)])
@pytest.mark.parametrize("stack", [False, True])
def test_the_range_in_use_fills_8_bits_alike_in_every_frame(dtype, top, stack, tmp_path):
    images = [(ramp * abs(top) + min(top, 0)).astype(dtype) for ramp in RAMPS]
    images[0][4, 9] = 60000 if dtype == "uint16" else images[0][4, 9]  # A hot pixel.
    if stack:
        cv2.imwritemulti(str(tmp_path / "stack.tif"), images)
    for t, image in enumerate([] if stack else images):
        cv2.imwrite(str(tmp_path / f"{t}.tif"), image)
    frames = list(read_frames(tmp_path / "stack.tif" if stack else tmp_path))
    np.testing.assert_allclose(
        [rgb[0, :, 1] for rgb in frames], [255 * x[0] for x in RAMPS], atol=1
    )


def test_every_page_of_a_stack_is_a_frame(tmp_path):
    first, *rest = map(Image.fromarray, FRAMES)
    first.save(tmp_path / "stack.TIF", save_all=True, append_images=rest)
    video = open_video(tmp_path / "stack.TIF")
    np.testing.assert_array_equal([frame.rgb for frame in video.frames(3, 20)], FRAMES[3:20])
    assert [frame.number for frame in video.backwards(1, 4)] == [3, 2, 1]
    with pytest.raises(InputError, match="is a stack of frames"):
        open_video(tmp_path)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_cover_picture_is_not_the_video(suffix, tmp_path):
    with av.open(str(tmp_path / f"clip.{suffix}"), "w") as file:
        for_cover = file.add_stream("mjpeg", 25, width=96, height=64, pix_fmt="yuvj420p")
        for_video = file.add_stream("libx264", 25, width=96, height=64)
        for stream, frames in ((for_cover, FRAMES[:1]), (for_video, FRAMES)):
            for rgb in frames:
                file.mux(stream.encode(av.VideoFrame.from_ndarray(rgb)))
            file.mux(stream.encode())
    assert len(list(read_frames(tmp_path / f"clip.{suffix}"))) == 24


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((-1, 0, 0, -1), lambda rgb: np.rot90(rgb, 2)),
        ((0, -1, 1, 0), np.rot90),
        ((0, 1, -1, 0), lambda rgb: np.rot90(rgb, -1)),
        ((0, 1, 1, 0), lambda rgb: rgb.swapaxes(0, 1)),
    ],
)
def test_the_display_matrix_turns_and_flips(matrix, shown, tmp_path):
    def packed(a, b, c, d):
        return struct.pack(">9i", a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)

    path = write_video(tmp_path / "clip.mp4", FRAMES[:2])
    head, tail = path.read_bytes().split(b"tkhd")
    path.write_bytes(head + b"tkhd" + tail.replace(packed(1, 0, 0, 1), packed(*matrix), 1))
    assert gap(next(read_frames(path)), shown(FRAMES[0])) < 8


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("lost", [0, 10, 23])
def test_damage_is_named_and_later_frames_keep_their_numbers_and_times(suffix, lost, tmp_path):
    path = encode(tmp_path / f"clip.{suffix}", options={"g": "1"})
    with av.open(str(path)) as file:
        packet = list(file.demux())[lost]
        place, size = packet.pos, packet.size
    with path.open("r+b") as file:
        # In Matroska, frame 10 loses its block's header as well, so that no decoder sees it.
        file.seek(place + (0 if suffix == "mp4" else -2 if lost == 10 else 4))
        file.write(bytes(size))
    with pytest.warns(InputWarning, match=rf"damaged at frames? {lost}\b"):
        frames = list(open_video(path).frames())
    assert [frame.time * 25 for frame in frames] == list(range(24 - (lost == 23)))
    assert gap(frames[22].rgb, FRAMES[22]) < 8


def test_an_avi_keeps_its_count_of_frames_past_damage(tmp_path):
    data = encode(path := tmp_path / "a.avi", codec="mjpeg", pix_fmt="yuvj420p").read_bytes()
    half, hole = len(data) // 2, len(data) // 6
    path.write_bytes(data[:half] + bytes(hole) + data[half + hole :])
    with pytest.warns(InputWarning, match="damaged at frame"):
        frames = list(read_frames(path))
    assert len(frames) == 24 and gap(frames[22], FRAMES[22]) < 8


@pytest.mark.parametrize("suffix", ["mkv", "mp4"])
def test_uneven_times_are_not_damage(suffix, tmp_path):
    times = [0, 40, 80, 400, 440, 900]
    frames = open_video(
        encode(tmp_path / f"a.{suffix}", FRAMES[:6], options={"bf": "0"}, times=times)
    ).frames()
    assert [frame.time * 1000 for frame in frames] == times


def test_a_recording_without_a_rate_has_that_of_its_times(tmp_path):
    times = [33 * t + t % 3 for t in range(24)]
    video = open_video(encode(tmp_path / "a.webm", codec="libvpx", times=times))
    assert 29 < video.rate < 31


def test_b_frames_in_an_avi_come_at_even_times(tmp_path):
    frames = [np.roll(FRAMES[0], t, 1) for t in range(12)]
    path = encode(tmp_path / "a.avi", frames, options={"bf": "3", "b_strategy": "0"})
    assert set(np.diff([frame.time for frame in open_video(path).frames()])) == {Fraction(1, 25)}


@pytest.mark.parametrize(
    ("width", "tags", "matrix"),
    [
        (1280, {}, 1),
        (64, {}, 6),
        (1280, {"colorspace": 6}, 6),
        (64, {"colorspace": 9, "color_primaries": 9, "color_trc": 18}, 9),
        (64, {"colorspace": 1, "color_range": 2}, 1),
    ],
)
def test_colours_follow_the_tags_or_the_size_and_are_written_alike(width, tags, matrix, tmp_path):
    red, blue = {1: (0.2126, 0.0722), 6: (0.299, 0.114), 9: (0.2627, 0.0593)}[matrix]
    r, g, b = colour = np.array([40, 200, 60])
    y = red * r + (1 - red - blue) * g + blue * b
    yuv = np.array([y, (b - y) / (2 - 2 * blue), (r - y) / (2 - 2 * red)])
    scale, black = (1, 0) if "color_range" in tags else (np.array([219, 224, 224]) / 255, 16)
    yuv = yuv * scale + np.array([black, 128, 128])
    planes = np.repeat(yuv.round().astype(np.uint8), np.array([4, 1, 1]) * 4 * width).reshape(
        -1, width
    )
    with av.open(str(tmp_path / "a.mp4"), "w") as file:
        stream = file.add_stream("libx264", 25, width=width, height=16)
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        file.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")) + stream.encode())
    (frame,) = (video := open_video(tmp_path / "a.mp4")).frames()
    with contextlib.closing(VideoWriter(tmp_path / "b.mp4", frame, video.rate, video.tick)) as out:
        out.write(frame.rgb, frame.time)
    assert gap(frame.rgb, colour) < 2 and gap(next(read_frames(tmp_path / "b.mp4")), colour) < 3
    with av.open(str(tmp_path / "b.mp4")) as file:
        for name, value in (tags | {"colorspace": matrix}).items():
            assert getattr(file.streams[0].codec_context, name) == value
