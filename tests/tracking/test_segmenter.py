import json
from pathlib import Path

import cv2
import jax
import numpy as np
import pytest

from dmp_jax import InputError, Tracker
from dmp_jax.common.config import SAM_TINY
from dmp_jax.encoders.sam import checkpoint, mask_decoder
from dmp_jax.encoders.sam.hiera import ImageEncoder
from dmp_jax.media.indexed import read_ids
from dmp_jax.prompts.boxes import box_around
from dmp_jax.prompts.clicks import parse_clicks
from tests.support import SMALL, SMALL_FLAGS, iou, scene, write_video

FRAMES, TRUTH = scene(3)
CENTRES = {k: tuple(np.argwhere(TRUTH[0] == k).mean(0)[::-1].round().tolist()) for k in (1, 2)}

pytestmark = pytest.mark.xdist_group("sam")


@pytest.fixture
def tracker(hub):
    return Tracker("fast", segmenter="sam", sam=hub(SAM_TINY), **SMALL)


def test_sam_gives_the_published_outputs(hub):
    """From `Sam2Model` in transformers: every 4001st logit of its three masks, and their scores."""
    known = json.loads((Path(__file__).parent / "sam_outputs.json").read_text())
    y, x, c = np.indices((1024, 1024, 3))
    picture = (np.sin(0.01 * x * (c + 1) + 3e-5 * y * y) + np.cos(0.02 * y - c)).astype("f4")
    earlier = 8 * np.sign(50 - np.hypot(*(np.indices((256, 256)) - 128)))
    sam = checkpoint.load(hub(SAM_TINY))
    image = jax.jit(ImageEncoder(sam.shape, "float32").apply)(sam.encoder, picture)
    decode = jax.jit(mask_decoder.MaskDecoder("float32").apply)
    xy = (np.array([(400, 500), (100, 100), (200, 200), (700, 800), (0, 0), (0, 0)]) + 0.5) / 1024
    for name, kinds in (("all", [1, 0, 2, 3, 4, 5]), ("click", [1, 4, 5, 5, 5, 5])):
        prompt = mask_decoder.Prompt(xy, np.array(kinds), earlier, name == "all")
        masks, quality = decode(sam.decoder, image, prompt)
        found = [*masks[..., 1:].ravel()[::4001], *quality[1:]]
        np.testing.assert_allclose(found, known[name], atol=5e-3)


def test_clicks_and_boxes_start_objects_and_mend_them(tracker):
    first = tracker.step(FRAMES[0], clicks=[[CENTRES[1]]], boxes=[box_around(TRUTH[0] == 2)])
    assert min(iou(first.mask == 3 - k, TRUTH[0] == k) for k in (1, 2)) > 0.93
    tracker.reset()
    tracker.step(FRAMES[0], mask=TRUTH[0] > 0)
    mended = tracker.step(FRAMES[0], clicks={1: [CENTRES[1], (*CENTRES[2], 0)]})
    assert iou(mended.mask == 1, TRUTH[0] == 1) > 0.9 and tracker.frame == 2


def test_a_click_keeps_what_was_painted_elsewhere(tracker):
    painted = TRUTH[0] == 1
    painted[5:9, 5:60] = True
    found = tracker.segment(FRAMES[0], [CENTRES[2]], mask=painted)
    assert found[painted].all() and iou(found > painted, TRUTH[0] == 2) > 0.9


@pytest.mark.parametrize("segmenter", ["sam", "features"])
def test_a_small_object_in_a_large_frame_is_kept(hub, segmenter):
    frame, truth = cv2.resize(FRAMES[0], (1920, 1080)), np.zeros((1080, 1920), np.uint8)
    truth = cv2.circle(truth, (1500, 800), 6, 1, -1) > 0
    frame[truth] = (240, 240, 250)
    tracker = Tracker("fast", segmenter=segmenter, sam=hub(SAM_TINY), **SMALL)
    assert iou(tracker.segment(frame, box=box_around(truth)), truth) > 0.75
    assert tracker.segment(frame, box=(9, 9, 10, 10)).any()
    if segmenter == "sam":
        assert iou(tracker.segment(frame, [(1500, 800)]), truth) > 0.75


@pytest.mark.parametrize(
    ("clicks", "cause"),
    [
        ({1: [(5, 5, 0)]}, "needs a box, or a click on it"),
        ({1: []}, "at least one"),
        ({1: [(500, 5)]}, "outside the frame"),
        ({1: [(5, 5, 2)]}, "third number"),
        ({1: (5, 5)}, "a list of"),
        ({0: [(5, 5)]}, "from 1 to 255"),
        (7, "must map"),
    ],
)
def test_bad_clicks_are_refused(tracker, clicks, cause):
    with pytest.raises(InputError, match=cause):
        tracker.step(FRAMES[0], clicks=clicks)
    assert tracker.frame == 0


def test_clicks_on_the_command_line(cli, refused, hub, tmp_path):
    assert parse_clicks("1,2.5+3,4 -5, 6") == [(1, 2.5, True), (3, 4, True), (5, 6, False)]
    job = "track", write_video(tmp_path / "a.mp4", FRAMES), "--out", tmp_path / "out", *SMALL_FLAGS
    refused("then +X,Y to add", *job, "--click=1,2,3")
    refused("clicks need --segmenter sam", *job, "--click=1,2")
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    refused("is not a SAM 2.1 model", *job, "--click=1,2", "--segmenter=sam", "--sam", tmp_path)
    assert not (tmp_path / "out").exists()
    clicks = [f"--click={x:g},{y:g}-120,10" for x, y in CENTRES.values()]
    assert cli(*job, *clicks, "--segmenter=sam", "--sam", hub(SAM_TINY))[0] == 0
    last = read_ids(tmp_path / "out/masks/00002.png")
    assert min(iou(last == k, TRUTH[2] == k) for k in (1, 2)) > 0.8
