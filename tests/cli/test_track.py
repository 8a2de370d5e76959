import csv
import http.server
import os
import re
import signal
import subprocess
import sys
import threading
import time

import cv2
import numpy as np
import pytest

from dmp_jax.media.indexed import read_ids, write_mask
from dmp_jax.media.video import open_video
from dmp_jax.prompts.boxes import box_around
from tests.support import SMALL_FLAGS, iou, scene, write_frames, write_video

FRAMES, TRUTH = scene(6)


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "clip.mp4", FRAMES, [0, 40, 80, 200, 240, 500])
    write_mask(tmp_path / "mask.png", TRUTH[0] * 3)
    return ["track", "clip.mp4", "--mask", "mask.png", "--out", "out", *SMALL_FLAGS]


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_video_gives_masks_an_overlay_and_a_table(cli, job, tmp_path):
    status, _, err = cli(*job)
    assert status == 0 and "preset fast on" in err and "6/6" in err
    out = tmp_path / "out"
    assert listing(out) == ["dmp-manifest.json", "masks", "objects.csv", "overlay.mp4"]
    assert listing(out / "masks") == [f"{t:05d}.png" for t in range(6)]
    last = read_ids(out / "masks/00005.png")
    assert iou(last == 6, TRUTH[5] == 2) > 0.75

    header, *rows = csv.reader((out / "objects.csv").read_text().splitlines())
    assert ",".join(header) == "frame,id,x0,y0,x1,y1,area,confidence,time,cx,cy,name"
    assert len(rows) == 12
    y, x = np.nonzero(last == 6)
    assert list(map(int, rows[-1][:7])) == [5, 6, x.min(), y.min(), x.max(), y.max(), len(x)]

    overlay = list(open_video(out / "overlay.mp4").frames())
    assert [frame.time * 1000 for frame in overlay] == [0, 40, 80, 200, 240, 500]
    change = abs(overlay[5].rgb.astype(int) - FRAMES[5]).mean(-1)
    assert change[last > 0].mean() > 3 * change[last == 0].mean()


def test_the_frames_in_which_an_object_is_lost_are_named(cli, job, tmp_path):
    write_video(tmp_path / "clip.mp4", [*FRAMES[:3], *np.full_like(FRAMES[:2], 90), *FRAMES[3:]])
    status, out, _ = cli(*job)
    assert status == 0 and out.splitlines()[1:] == [
        f"Object {k} is lost in frames 3-4." for k in (3, 6)
    ]


def test_a_setting_that_the_preset_does_not_read_is_named(job):
    done = run_alone([*job, "--eviction=fifo", "--end=1"])
    assert done.returncode == 0 and "eviction: no effect unless the preset is paper" in done.stderr


def test_a_range_of_a_folder_keeps_its_names(cli, job, tmp_path):
    for path in write_frames(tmp_path / "frames", FRAMES).glob("0*"):
        path.rename(path.with_stem(f"cam_{int(path.stem) + 7}"))
    write_mask(tmp_path / "mask.png", TRUTH[2])
    assert cli("track", "frames", *job[2:], "--start", 2, "--end", 5)[0] == 0
    assert listing(tmp_path / "out/masks") == ["cam_10.png", "cam_11.png", "cam_9.png"]
    assert (tmp_path / "out/objects.csv").read_text().splitlines()[1].startswith("2,1,")


@pytest.mark.parametrize("source", ["clip.mp4", "frames"])
def test_a_mask_in_mid_video_is_tracked_both_ways(cli, job, source, tmp_path):
    write_frames(tmp_path / "frames", FRAMES)
    write_mask(tmp_path / "mask.png", TRUTH[4])
    assert cli("track", source, *job[2:], "--frame=4", "--start=1", "--cutouts")[0] == 0
    for t in range(1, 6):
        mask = read_ids(tmp_path / f"out/masks/{t:05d}.png")
        assert iou(mask == 1, TRUTH[t] == 1) > 0.75
        cutout = np.asarray(cv2.imread(f"out/cutouts/{t:05d}.png", cv2.IMREAD_UNCHANGED))
        assert (cutout[mask > 0, 3] == 255).all() and not cutout[mask == 0].any()
    rows = (tmp_path / "out/objects.csv").read_text().splitlines()[1:]
    assert [row[:3] for row in rows] == [f"{t},{k}" for t in range(1, 6) for k in (1, 2)]


def test_a_folder_of_masks_starts_objects_late(cli, refused, job, tmp_path):
    (tmp_path / "marks").mkdir()
    write_mask(tmp_path / "marks/0.png", TRUTH[0] * (TRUTH[0] == 1))
    write_mask(tmp_path / "marks/00003.png", np.uint8(9) * (TRUTH[3, :, :-1] == 2))
    assert cli(*job, "--mask=marks")[0] == 0
    early, late = (read_ids(tmp_path / f"out/masks/{t:05d}.png") for t in (2, 5))
    assert set(np.unique(early)) == {0, 1}
    assert min(iou(late == 1, TRUTH[5] == 1), iou(late == 9, TRUTH[5] == 2)) > 0.75
    write_mask(tmp_path / "marks/best.png", TRUTH[0])
    refused("best.png is not named as any frame", *job, "--mask=marks", "--overwrite")


def test_boxes_stand_in_for_a_mask(cli, refused, job, tmp_path):
    del job[2:4]
    for box, cause in (
        ("1,2,3", "four numbers"),
        ("nan,0,9,9", "ends before it begins"),
        ("50,50,20,20", "two corners, not a size"),
        ("200,100,300,120", "outside the frame of 256x144"),
        ("0,0,256,144", "too little background"),
    ):
        refused(cause, *job, "--box", box)
    boxes = [f"--box={','.join(map(str, box_around(TRUTH[2] == k)))}" for k in (2, 1)]
    assert cli(*job, *boxes, "--frame=2")[0] == 0
    for t in (0, 5):
        mask = read_ids(tmp_path / f"out/masks/{t:05d}.png")
        assert min(iou(mask == 3 - k, TRUTH[t] == k) for k in (1, 2)) > 0.7


def test_a_resumed_run_equals_one_pass(cli, refused, job, tmp_path):
    (tmp_path / "p.csv").write_text("frame,id,x,y\n1,a,50,100\n4,b,200,40\n")
    job += ["--points=p.csv", "--start=1"]
    resume = *job, "--resume=first/state.safetensors"
    assert cli(*job)[0] == cli(*job, "--end=3", "--save_state", "--out=first")[0] == 0
    assert cli(*resume, "--out=second")[0] == 0
    for name in ("objects.csv", "points.csv"):
        whole, first, second = (
            (tmp_path / out / name).read_text().splitlines() for out in ("out", "first", "second")
        )
        assert whole == first + second[1:]
    assert listing(tmp_path / "second/masks") == ["00003.png", "00004.png", "00005.png"]

    write_video(tmp_path / "other.mp4", FRAMES[:, ::-1])
    refused("from another video", "track", "other.mp4", *resume[2:], "--out=third")
    refused("long_slots was 3, now 9", *resume, "--long_slots=9", "--out=third")
    refused("would replace", *resume, "--out=first", "--overwrite", "--save_state")
    assert cli(*resume, "--out=first", "--overwrite")[0] == 0
    assert (tmp_path / "first/points.csv").read_text().splitlines() == whole


def test_a_bad_frame_leaves_what_was_done(cli, job, tmp_path):
    (write_frames(tmp_path / "frames", FRAMES) / "00004.png").write_text("junk")
    status, _, err = cli("track", "frames", *job[2:])
    assert status == 1
    assert re.search(r"00004\.png is not a readable image; .*unfinished$", err.splitlines()[-1])
    assert listing(tmp_path / "out") == ["unfinished"]
    assert len(list(open_video(tmp_path / "out/unfinished/overlay.mp4").frames())) == 4


def test_a_truncated_video_is_named_and_leaves_what_was_done(cli, job, tmp_path):
    path = write_video(tmp_path / "clip.mp4", scene(24)[0])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    status, _, err = cli(*job)
    count = re.search(r"is truncated: it breaks off after (\d+) frames; .*unfinished$", err)[1]
    assert status == 1 and len(listing(tmp_path / "out/unfinished/masks")) == int(count) > 5


def test_every_awkward_file_tracks(cli, shared, tmp_path):
    for path in sorted(set((shared / "awkward").iterdir()) - set(shared.glob("awkward/*.png"))):
        height, width, _ = next(open_video(path).frames()).rgb.shape
        mask = np.zeros((height, width), np.uint8)
        mask[height // 4 : -height // 4, width // 4 : -width // 4] = 1
        write_mask(tmp_path / "mask.png", mask)
        out = tmp_path / path.name
        flags = "--preset=fast", "--short_side=96", "--end=3", "--out", out
        assert cli("track", path, "--mask", tmp_path / "mask.png", *flags)[0] == 0
        assert iou(read_ids(out / "masks/00001.png") == 1, mask == 1) > 0.5, path


def test_bad_input_gets_one_line_and_writes_nothing(refused, job, tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "junk.mp4").write_text("not a video")
    (tmp_path / "nothing").mkdir()
    write_mask(tmp_path / "small.png", TRUTH[0, ::2, ::2])
    write_mask(tmp_path / "blank.png", TRUTH[0] * 0)
    for video, cause in (
        ("gone.mp4", "gone.mp4 does not exist"),
        ("empty.mp4", "is empty"),
        ("junk.mp4", "not a readable video"),
        ("nothing", "holds no images"),
    ):
        refused(cause, "track", video, *job[2:])
    for flags, cause in (
        ("--mask=small.png", "the mask is 128x72, but the frames are 256x144"),
        ("--mask=blank.png", "marks no object"),
        ("--mask=junk.mp4", "not a readable mask"),
        ("--start=6", "has no frame 6"),
        ("--start=3 --end=3", "must be greater"),
        ("--preset=best", "preset"),
        ("--temperature=0", "temperature must be at least"),
        ("--eviction=random", "one of fifo, fid"),
        ("--weights=junk.mp4", "cannot read the weights"),
        ("--out=mask.png", "is a file"),
        ("--colour", "colour"),
        ("extra", "unexpected 'extra'"),
    ):
        refused(cause, *job, *flags.split())
    refused("--mask or --box is required", "track", "clip.mp4", "--out", "out")
    refused("unknown command", "follow")
    assert not (tmp_path / "out").exists()


def run_alone(words, **environment):
    command = [sys.executable, "-m", "dmp_jax", *words]
    merged = {k: v for k, v in (os.environ | environment).items() if v is not None}
    return subprocess.run(command, env=merged, capture_output=True, text=True, timeout=300)


def test_a_hub_that_does_not_answer_gives_one_line(job, tmp_path):
    class HangsUp(http.server.BaseHTTPRequestHandler):
        def handle(self):
            calls.append(1)

    calls = []
    with http.server.HTTPServer(("127.0.0.1", 0), HangsUp) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        done = run_alone(
            [*job, "--preset=accurate"], HF_ENDPOINT=endpoint, HF_HUB_CACHE=str(tmp_path / "hub")
        )
        server.shutdown()
    assert done.returncode == 1 and not (tmp_path / "out").exists()
    assert len(done.stderr.splitlines()) == 1 and "--preset fast" in done.stderr
    assert "model hub" in done.stderr and len(calls) <= 2


def test_the_next_run_finds_the_step_in_the_persistent_cache_and_needs_no_hub(job, tmp_path):
    environment = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "JAX_COMPILATION_CACHE_DIR": None}
    environment |= {
        "JAX_LOG_COMPILES": "1",
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
    }
    first, second = (run_alone([*job, "--overwrite"], **environment) for _ in range(2))
    assert (first.returncode, second.returncode) == (0, 0)
    for half in ("_see", "_decode"):
        assert first.stderr.count(f"Finished XLA compilation of jit({half})") == 1
        hit = f"Persistent compilation cache hit for 'jit_{half}'"
        assert hit not in first.stderr and hit in second.stderr


@pytest.mark.parametrize(("cause", "status"), [("interrupted", 130), ("File too large", 1)])
def test_ctrl_c_or_a_full_disk_ends_in_one_line_and_keeps_the_masks(
    cli, job, cause, status, tmp_path
):
    cli(*job, "--out=warm")  # The child must have no compilation to store.
    write_video(tmp_path / "clip.mp4", [*FRAMES, *FRAMES[::-1]] * 40)
    limit = "" if status == 130 else "ulimit -f 64;"
    command = ["sh", "-c", f'{limit} exec "$@"', "sh", sys.executable, "-m", "dmp_jax", *job]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        while child.poll() is None and not (tmp_path / "out/unfinished/masks/00003.png").exists():
            time.sleep(0.05)
        if status == 130:
            child.send_signal(signal.SIGINT)
        err = child.stderr.read()
    assert child.returncode == status and "Traceback" not in err
    assert re.fullmatch(f"dmp: .*{cause}.*; what was done is in .*", err.splitlines()[-1])
    masks = [read_ids(path) for path in (tmp_path / "out/unfinished/masks").iterdir()]
    assert len(masks) > 3 and all(mask.any() for mask in masks)


def test_help_does_not_import_jax():
    done = run_alone(["track", "--help"], PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0 and "--mask" in done.stdout
    assert done.stdout.index("Examples:") < done.stdout.index("Most videos need none:")
    assert not re.search(r"\| +(jax|cv2|numpy)$", done.stderr, re.MULTILINE)


def test_the_demo_tracks_its_own_clip(cli, tmp_path):
    (tmp_path / "points.csv").write_text("mine")
    status, out, _ = cli("demo", "--out", tmp_path, "--frames", 24)
    assert status == 0 and float(re.search(r"J&F ([\d.]+)", out)[1]) > 75
    assert len(list(open_video(tmp_path / "overlay.mp4").frames())) == 24
    assert (tmp_path / "points.csv").read_text() == "mine"
