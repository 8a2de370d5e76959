"""Drives the real page in Chromium. `DMP_COMMAND` names an installed `dmp` to serve it."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from dmp_jax import Project
from dmp_jax.common.config import SAM_TINY
from dmp_jax.jobs.findings import Target
from dmp_jax.prompts.boxes import box_around
from tests.conftest import absent
from tests.support import SMALL_FLAGS, iou, scene, write_video

FRAMES, TRUTH = scene(8)
COMMAND = [x] if (x := os.environ.get("DMP_COMMAND")) else [sys.executable, "-m", "dmp_jax"]
NAME = "<img src=x onerror=alert(1)>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        absent("needs Chromium on the PATH")
    expect.set_options(timeout=180_000)
    with sync_playwright() as playwright:
        opened = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        opened.set_default_timeout(180_000)
        faults = []
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("dialog", lambda dialog: faults.append(dialog.message))
        opened.on("request", lambda x: "//127.0.0.1:" in x.url or faults.append(x.url))
        yield opened
        assert not faults


@contextlib.contextmanager
def studio(page, folder, *words):
    command = [*COMMAND, "studio", "--nobrowser", *words]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(next(x[0] for line in server.stdout if (x := re.search(r"http\S+", line))))
            yield server
        finally:
            server.kill()


def on_screen(page, x, y):
    corner = page.locator("#stage").bounding_box()
    script = "async (at) => (await import('./stage.js')).toScreen(at)"
    return np.add(page.evaluate(script, [x, y]), (corner["x"], corner["y"])).tolist()


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=3)
    page.mouse.up()


@contextlib.contextmanager
def saved(page):
    with page.expect_response("**/api/edit") as answer:
        yield
    assert answer.value.ok, answer.value.text()
    page.evaluate("new Promise(requestAnimationFrame)")
    expect(page.locator("#saved")).to_have_text("Saved")


def go(page, frame):
    page.fill("#frame", str(frame))
    page.keyboard.press("Enter")
    expect(page.locator("#stage")).to_have_attribute("data-frame", str(frame))


def track(page):
    page.get_by_role("button", name="Track").click()
    expect(page.locator("#status")).to_contain_text("ark again where it is wrong")


def matte(page):
    """What the canvas shows in the matte view, at each pixel of the video."""
    page.get_by_role("button", name="Matte").click()
    script = """async () => {
      const { canvas, toScreen } = await import('./stage.js');
      await new Promise(requestAnimationFrame);
      const { width, height } = canvas;
      const { data } = canvas.getContext('2d').getImageData(0, 0, width, height);
      return Array.from({ length: 144 * 256 }, (_, i) => {
        const [x, y] = toScreen([i % 256, Math.floor(i / 256)]).map(Math.floor);
        return data[4 * (y * width + x)] > 127 ? 1 : 0;
      }).join('');
    }"""
    return (np.frombuffer(page.evaluate(script).encode(), np.uint8) == ord("1")).reshape(144, 256)


def test_open_mark_track_correct_undo_kill_reopen_and_download(page, hub, tmp_path):
    hub(SAM_TINY)
    video = write_video(tmp_path / "in" / "clip.mp4", FRAMES)
    with studio(page, tmp_path, *SMALL_FLAGS):
        page.set_input_files("#file", video)
        go(page, 2)
        with saved(page):
            page.mouse.click(*on_screen(page, *np.argwhere(TRUTH[2] == 1).mean(0)[::-1]))
        page.keyboard.press("n")
        with saved(page):
            drag(page, *np.reshape(box_around(TRUTH[2] == 2), (2, 2)).tolist())
        with saved(page):
            page.get_by_label("Name").nth(1).fill(NAME)
            page.keyboard.press("Enter")
        page.keyboard.press("p")
        with saved(page):
            page.mouse.click(*on_screen(page, 100, 120))
        (tmp_path / "more.csv").write_text("id,x,y\nrock,200,130\n")
        page.set_input_files("#marks", tmp_path / "more.csv")
        expect(page.get_by_label("Name").nth(3)).to_have_value("rock")
        track(page)
        for frame in (0, 7):
            go(page, frame)
            assert iou(matte(page), TRUTH[frame] > 0) > 0.8

        go(page, 5)
        page.keyboard.press("1")
        page.keyboard.press("b")
        with saved(page):
            drag(page, (20, 20), (60, 20))
        assert matte(page)[20, 40]
        expect(page.get_by_role("button", name="Track")).to_be_enabled()
        with saved(page):
            page.keyboard.press("Control+z")
        assert not matte(page)[20, 40]
        expect(page.get_by_role("button", name="Track")).to_be_disabled()
        with saved(page):
            page.keyboard.press("Control+Shift+z")
        page.keyboard.press("e")
        with saved(page):
            drag(page, (15, 20), (40, 20))
    expect(page.get_by_role("alert")).to_contain_text("Your work is saved")

    with contextlib.closing(Project(tmp_path / "clip.dmp", read_only=True)) as project:
        assert list(project.item(Target("object", 1)).keyframes) == [2, 5]
        assert project.item(Target("point", 1)).keyframes[2].xy == pytest.approx(
            (100, 120), abs=0.5
        )
    with studio(page, tmp_path, "--project=clip.dmp") as server:
        expect(page.get_by_label("Name").nth(1)).to_have_value(NAME)
        go(page, 0)
        assert iou(matte(page), TRUTH[0] > 0) > 0.8
        page.keyboard.press("PageDown")
        page.keyboard.press("PageDown")
        expect(page.locator("#stage")).to_have_attribute("data-frame", "5")
        drawn = matte(page)
        assert drawn[20, 55] and not drawn[20, 30]
        page.get_by_role("button", name="Download…").click()
        expect(page.locator("#picks")).to_contain_text(NAME)
        page.get_by_label("Masks, tables").check()
        with page.expect_download() as download:
            page.locator("#export").get_by_role("button", name="Download").click()
        with zipfile.ZipFile(download.value.path()) as archive:
            masks = [
                np.array(Image.open(archive.open(f"clip-results/masks/{t:05d}.png")))
                for t in range(8)
            ]
            assert archive.read("clip-results/points.csv").count(b"\n") == 17
        np.testing.assert_array_equal(masks[5] > 0, drawn)
        assert min(iou(masks[t] == k, TRUTH[t] == k) for t in range(8) for k in (1, 2)) > 0.7
        server.terminate()
        assert server.wait() == 0
