"""Times the studio's page in Chromium, from the gesture to the drawn answer, in a long 1080p video.

The first click in a frame is timed without the head start that hovering gives, in turns with SAM
2.1 in `transformers`. Needs torch, torchvision, transformers, playwright and psutil.
"""

import contextlib
import itertools
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
import torch
import transformers
from absl import app, flags, logging
from playwright.sync_api import Page, sync_playwright

from dmp_jax import read_frames
from dmp_jax.common.config import SAM_TINY
from dmp_jax.data import demo

SOURCE = flags.DEFINE_string("video", None, "Footage to enlarge and repeat, if not the demo clip.")
FRAMES = flags.DEFINE_list("frames", ["1000", "10000"], "The lengths to try: multiples of 250.")
GROUP = 250  # From one intra frame to the next. It is the default of x264; cameras use far fewer.

TIMED = """async ([kind, value]) => {
  const [{ go }, { edit }] = await Promise.all([import("./frames.js"), import("./sync.js")]);
  const began = performance.now();
  await (kind === "go" ? go(value) : edit(value));
  await new Promise(requestAnimationFrame);
  return performance.now() - began;
}"""


def write_group(path: Path) -> None:
    """One group of pictures, with B-frames, at 8 Mbit/s."""
    source = read_frames(SOURCE.value) if SOURCE.value else (x for x, _ in demo.render(50, 720))
    frames = list(itertools.islice(source, GROUP))
    options = {"preset": "veryfast", "b": "8M", "x264-params": f"keyint={GROUP}:scenecut=0"}
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 25, options, width=1920, height=1080)
        for rgb in itertools.islice(itertools.cycle(frames + frames[::-1]), GROUP):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(cv2.resize(rgb, (1920, 1080)))))
        file.mux(stream.encode())


def repeat(group: Path, path: Path, frames: int) -> None:
    """Copies the group's packets until the video is long enough."""
    with av.open(str(path), "w") as file:
        for turn in range(frames // GROUP):
            with av.open(str(group)) as source:
                own = source.streams.video[0]
                stream = file.streams[0] if turn else file.add_stream_from_template(own)
                for packet in (x for x in source.demux(own) if x.size):
                    shift = int(turn * GROUP / 25 / packet.time_base)
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = stream
                    file.mux(packet)


@contextlib.contextmanager
def studio(video: Path) -> Iterator[tuple[Page, psutil.Process]]:
    """The page, once the networks are loaded, and the server's process."""
    command = [sys.executable, "-m", "dmp_jax", "studio", video.name, "--nobrowser"]
    with (
        subprocess.Popen(command, cwd=video.parent, stdout=subprocess.PIPE, text=True) as server,
        contextlib.ExitStack() as stack,
    ):
        stack.callback(server.terminate)
        address = next(x[0] for line in server.stdout if (x := re.search(r"http\S+", line)))
        chromium = stack.enter_context(sync_playwright()).chromium
        page = chromium.launch(executable_path=shutil.which("chromium")).new_page()
        with page.expect_response("**/aim", timeout=300_000):
            page.goto(address)
        yield page, psutil.Process(server.pid)


def state(page: Page) -> dict:
    """What the server says."""
    return page.request.get(f"{page.url}api/state").json()


def summary(what: str, times: list[float]) -> None:
    """Prints the median and the worst."""
    print(f"  {what}: median {np.median(times):.0f} ms, worst {max(times):.0f} ms", flush=True)


def move(page: Page, length: int, when: str) -> None:
    """Jumps to random frames, and steps both ways from each."""
    jumps, steps = [], []
    for frame in np.random.default_rng(len(when)).integers(10, length - 10, 12).tolist():
        jumps.append(page.evaluate(TIMED, ["go", frame]))
        for offset in (1, 2, 1, 0, -1, -2):
            time.sleep(0.1)
            steps.append(page.evaluate(TIMED, ["go", frame + offset]))
        time.sleep(0.5)
    summary(f"jump, {when}", jumps)
    summary(f"step, {when}", steps)


def peer() -> Callable[[np.ndarray], float]:
    """Gives the milliseconds from a decoded frame and a click to the mask."""
    model = transformers.Sam2Model.from_pretrained(SAM_TINY).eval()
    processor = transformers.Sam2Processor.from_pretrained(SAM_TINY)

    @torch.inference_mode()
    def click(rgb: np.ndarray) -> float:
        began = time.perf_counter()
        given = processor(rgb, input_points=[[[[960, 540]]]], return_tensors="pt")
        processor.post_process_masks(model(**given).pred_masks, given["original_sizes"])
        return 1e3 * (time.perf_counter() - began)

    click(np.zeros((1080, 1920, 3), np.uint8))
    return click


def click(page: Page, video: Path, theirs: Callable[[np.ndarray], float]) -> None:
    """Makes an object with four clicks in each of several frames, and keeps only the last."""
    first, later, peers = [], [], []
    for frame in (125, 100, 75, 50, 25):
        if first:
            page.evaluate(TIMED, ["edit", {"action": "remove"}])
        page.evaluate(TIMED, ["go", frame])
        page.wait_for_selector("#stage[data-sharp=true]")
        for index, at in enumerate([(960, 540), (1000, 600), (700, 400), (900, 700)]):
            edit = {"action": "click", "frame": frame, "at": at, "inside": index != 2}
            (later if index else first).append(page.evaluate(TIMED, ["edit", edit]))
            time.sleep(0.3)
        peers.append(theirs(next(read_frames(video, frame))))
    summary("first click", first)
    summary(f"transformers ({np.median(peers) / np.median(first):.2f}x ours)", peers)
    summary("later click", later)


def main(_: list[str]) -> None:
    """Prints the times, and the server's memory at the end, for each length."""
    logging.set_verbosity(logging.WARNING)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    theirs = peer()
    with tempfile.TemporaryDirectory() as scratch:
        write_group(group := Path(scratch, "group.mp4"))
        for length in map(int, FRAMES.value):
            repeat(group, video := Path(scratch, f"{length}.mp4"), length)
            print(f"{length} frames")
            began = time.perf_counter()
            with studio(video) as (page, server):
                move(page, length, "before the previews are made")
                while state(page)["prepared"] < 1:
                    time.sleep(1)
                print(f"  previews made after {time.perf_counter() - began:.0f} s")
                move(page, length, "at rest")
                click(page, video, theirs)
                page.keyboard.press("Enter")
                while (state(page)["tracked"] or 0) < 30:
                    time.sleep(1)
                move(page, length, "while tracking")
                assert state(page)["running"]
                print(f"  memory: {server.memory_info().rss / 2**20:.0f} MiB", flush=True)


if __name__ == "__main__":
    app.run(main)
