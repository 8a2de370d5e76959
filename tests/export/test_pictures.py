from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from dmp_jax.export import edges
from dmp_jax.export.formats import Options
from dmp_jax.jobs.exporting import export
from dmp_jax.media.video import open_video
from tests.support import iou, write_frames

TIMES = [500, 540, 580, 700, 740, 780, 820, 900, 940, 980]  # Milliseconds.
BEEP = 740


def decoded(path, pixels="rgba"):
    """The pictures, by FFmpeg or Pillow. Only libvpx decodes the alpha of VP9."""
    if path.is_dir():
        images = (Image.open(x).convert("RGBA") for x in sorted(path.glob("*.png")))
        return np.stack([*images])
    with av.open(path) as file:
        stream = file.streams.video[0]
        codec = av.CodecContext.create("libvpx-vp9", "r") if path.suffix == ".webm" else stream
        frames = (frame for packet in file.demux(stream) for frame in codec.decode(packet))
        return np.stack([frame.to_ndarray(format=pixels) for frame in frames])


def write_talkie(path, sound, layout, sound_start):
    """Uneven frames in full-range BT.709, and two sound tracks that beep at one of them."""
    with av.open(path, "w") as file:
        file.metadata["location"] = "+48.8583+002.2945/"
        video = file.add_stream("libx264", 25, {"bf": "0"}, width=64, height=48)
        codec = video.codec_context
        codec.time_base, codec.color_range = Fraction(1, 1000), 2
        codec.colorspace = codec.color_primaries = codec.color_trc = 1
        tracks = [file.add_stream(sound, 44100, layout=layout) for _ in range(2)]
        for time in TIMES:
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), (200, 90, 30), np.uint8))
            frame = frame.reformat(format="yuv420p", dst_colorspace=1, dst_color_range=2)
            frame.pts, frame.time_base = time, codec.time_base
            file.mux(video.encode(frame))
        file.mux(video.encode())
        t = sound_start / 1000 + np.arange(44100) / 44100
        wave = 0.5 * np.sin(6000 * t, dtype=np.float32) * (t >= BEEP / 1000)
        for track in tracks:
            samples = av.AudioFrame.from_ndarray(
                np.tile(wave, (av.AudioLayout(layout).nb_channels, 1)), "fltp", layout
            )
            samples.rate, samples.time_base = 44100, Fraction(1, 44100)
            samples.pts = sound_start * 441 // 10
            file.mux([*track.encode(samples), *track.encode()])
    return path


@pytest.mark.parametrize("name", ["a.mov", "a.webm", "frames.v2"])
def test_alpha_shows_the_objects_and_holds_nothing_else(make_tracks, clip, name, tmp_path):
    frames, masks = (x[:, :143, :255].copy() for x in clip)
    if name == "frames.v2":
        (tmp_path / name).mkdir()
    export(make_tracks(masks, write_frames(tmp_path / "in", frames)), "alpha", tmp_path / name)
    for rgba, rgb, mask in zip(decoded(tmp_path / name), frames, masks, strict=True):
        alpha, far = rgba[..., 3], cv2.dilate(mask, np.ones((17, 17))) == 0
        assert iou(alpha > 127, mask > 0) >= 0.95
        assert ((alpha > 30) & (alpha < 225)).sum() > 100
        assert abs(rgba[..., :3] - rgb.astype(int))[alpha > 250].mean() < 8
        assert np.percentile(rgba[far], 99.9) <= 3 * (name == "a.webm")


@pytest.mark.parametrize("name", ["m.mov", "m.mp4", "m.webm", "m"])
def test_a_matte_equals_the_picked_masks(make_tracks, clip, name, tmp_path):
    export(make_tracks(), "matte", tmp_path / name, Options(objects=(2,)))
    grey = decoded(tmp_path / name)[..., 0]
    assert iou(grey > 127, clip[1] == 2) >= 0.95
    assert (np.median(grey[clip[1] == 2]), np.median(grey)) == (255, 0)


@pytest.mark.parametrize("grow", [-12, -3, 0, 3, 12])
def test_grow_feather_and_invert_move_the_edge_as_far_as_they_say(make_tracks, grow, tmp_path):
    mask = np.pad(np.ones((60, 60), np.uint8), 30)
    flat = write_frames(tmp_path / "in", np.full((3, 120, 120, 3), 99, np.uint8))
    options = Options(grow=grow, feather=10, invert=True)
    lines = export(make_tracks([mask, None, mask], flat), "matte", tmp_path / "m", options)
    first, gap, _ = decoded(tmp_path / "m")[..., 0]
    assert (first[60] < 128).sum() == pytest.approx(60 + 2 * grow, abs=2)
    assert 8 <= ((first[60, :60] > 5) & (first[60, :60] < 250)).sum() <= 12
    assert not gap.any() and "Nothing was tracked in frame 1." in lines


def test_an_outline_that_chatters_comes_out_steadier_and_nearer_the_truth():
    rng = np.random.default_rng(0)
    rgb = cv2.GaussianBlur(rng.integers(80, 160, (200, 200, 3), np.uint8), (0, 0), 1.5)
    distance = np.hypot(*np.indices((200, 200)) - 100)
    rgb[distance < 50] += 25
    before, masks, alphas = None, [], []
    for t in range(12):
        wobble = cv2.resize(rng.normal(0, 0.8, (20, 20)), (200, 200))
        frame, mask = (np.roll(x, 2 * t, 1) for x in (rgb, distance + wobble < 50))
        before = frame, edges.soft(frame, mask, before)
        masks.append(np.roll(mask * 1.0, -2 * t, 1))
        alphas.append(np.roll(before[1] / 255, -2 * t, 1))
    assert abs(np.diff(alphas, axis=0)).sum() < 0.4 * abs(np.diff(masks, axis=0)).sum()
    assert (
        np.square(alphas - 1.0 * (distance < 50)).sum()
        < np.square(masks - 1.0 * (distance < 50)).sum()
    )


@pytest.mark.parametrize(
    ("to", "name", "source", "sound_start", "first"),
    [
        ("alpha", "a.mov", ("in.mp4", "aac", "stereo"), 0, 0),
        ("alpha", "a.webm", ("in.mkv", "ac3", "5.1(side)"), 650, 0),
        ("blur", "b.mp4", ("in.mov", "pcm_s16le", "mono"), 200, 2),
        ("matte", "m.mp4", ("in.mkv", "flac", "stereo"), 650, 1),
    ],
)
def test_video_keeps_timing_colours_and_sound(
    make_tracks, to, name, source, sound_start, first, tmp_path
):
    path = write_talkie(tmp_path / source[0], *source[1:], sound_start)
    mask = np.pad(np.ones((20, 20), np.uint8), ((14, 14), (22, 22)))
    masks = [None if t < first or t == 5 else mask for t in range(len(TIMES))]
    export(make_tracks(masks, path), to, out := tmp_path / name)
    frames = list(open_video(out).frames())
    times = [1000 * (frame.time - frames[0].time) for frame in frames]
    assert times == [time - TIMES[first] for time in TIMES[first:]]
    assert frames[0].tags == (1, name != "a.mov", 1, 1)
    colour = (255,) * 3 if to == "matte" else (200, 90, 30)
    np.testing.assert_allclose(frames[0].rgb[24, 32], colour, atol=4)
    assert b"48.8583" not in out.read_bytes()
    for index in range(2):
        with av.open(out) as file:
            assert "location" not in str(file.metadata).lower()
            pieces = list(file.decode(audio=index))
        mono = av.AudioResampler("flt", "mono")
        wave = np.concatenate([x.to_ndarray()[0] for y in pieces for x in mono.resample(y)])
        clock = pieces[0].time - frames[0].time + np.arange(len(wave)) / pieces[0].rate
        assert 1000 * clock[(abs(wave) > 0.2).argmax()] == pytest.approx(
            BEEP - TIMES[first], abs=10
        )
        assert 1000 * clock[-1] == pytest.approx(times[-1] + 40, abs=40)
    export(make_tracks(masks, path), to, out, Options(sound=False), overwrite=True)
    with av.open(out) as file:
        assert not file.streams.audio


def noisy(tmp_path, frames):
    noise = np.random.default_rng(0).integers(256, size=(frames, 96, 240, 3), dtype=np.uint8)
    return noise, write_frames(tmp_path / "in", noise)


def detail(rgba):
    return abs(np.diff(rgba[..., 1].astype(int), axis=-1, append=rgba[..., -1:, 1]))


def test_blur_covers_holes_margins_gaps_and_slips_and_names_them(make_tracks, tmp_path):
    noise, path = noisy(tmp_path, 14)
    truth = [
        cv2.circle(np.zeros((96, 240), np.uint8), (30 + 12 * t, 48), 20, 1, -1) for t in range(14)
    ]
    masks = [cv2.erode(x, np.ones((5, 5))) for x in truth]
    masks[1] = cv2.circle(masks[1], (42, 48), 10, 0, -1)
    masks[3:6] = 0 * np.array(masks[3:6])
    masks[8][40:], masks[10], masks[12] = 0, np.roll(masks[10], 25, 0), None
    tracks = make_tracks(masks, path, {1: ""}, lambda t: 0.4 if t == 10 else 0.9)
    lines = export(tracks, "blur", tmp_path / "b")
    assert lines[1] == "Nothing was tracked in frame 12."
    assert lines[-1] == "Object 1 is lost in frames 3-5; doubtful in frame 10."
    blurred = decoded(tmp_path / "b")
    assert detail(blurred)[np.array(truth) > 0].max() <= 4 and detail(blurred[12]).max() <= 6
    np.testing.assert_array_equal(blurred[0, :, 70:, :3], noise[0, :, 70:])


def test_an_inverted_blur_leaves_only_the_mask_sharp(make_tracks, tmp_path):
    noise, path = noisy(tmp_path, 1)
    mask = cv2.circle(np.zeros((96, 240), np.uint8), (99, 48), 30, 1, 20)
    export(make_tracks([mask], path), "blur", tmp_path / "b", Options(invert=True))
    (blurred,) = decoded(tmp_path / "b")
    core = cv2.erode(mask, np.ones((11, 11))) > 0
    assert abs(blurred[..., :3] - noise[0].astype(int))[core].max() <= 1
    assert detail(blurred)[cv2.dilate(mask, np.ones((3, 3))) == 0].max() <= 6
