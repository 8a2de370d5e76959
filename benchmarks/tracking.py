"""`dmp track`, `Tracker` and `dmp evaluate`. Commands are timed files to files, with start-up."""

import itertools
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import clip
import jax
import numpy as np
from absl import flags
from peer_trackers import dense_recipe, sam2
from PIL import Image
from timing import race, report

from dmp_jax import PRESETS, Model, Output, Tracker, init, load_model, read_frames, step
from dmp_jax.data import demo
from dmp_jax.evaluation import davis
from dmp_jax.media.indexed import write_mask

LONG = flags.DEFINE_integer("long", 200, "Frames in the clip of the headline figures.")
SHORT = flags.DEFINE_integer("short", 20, "Frames in the clips of the other figures.", 6)
CHOSEN = flags.DEFINE_list("presets", list(PRESETS), "Presets for the parts but `headline`.")
DENSE = "dense recipe"


def headline(folder: Path) -> None:
    """The two main presets at 480p, and how time grows with length."""
    video, frames = folder / "clip.mp4", LONG.value
    mask = clip.write_clip(video, frames, 480)

    def per_frame(preset: str, objects: int, frames: int = frames) -> float:
        prompt = clip.sectors(mask, objects)
        clip.track(video, prompt, f"--preset={preset}", "--end=1")  # Fills the compilation cache.
        return clip.track(video, prompt, f"--preset={preset}", f"--end={frames}").seconds / frames

    for length in (frames // 2, frames):
        report(f"fast, {length} frames", per_frame("fast", 1, length), dense_recipe(480, 1), DENSE)
    for objects in (1, 5):
        theirs = sam2(list(itertools.islice(read_frames(video), 8)), clip.sectors(mask, objects))
        report(f"accurate, {objects} objects", per_frame("accurate", objects), theirs, "SAM 2.1")


def on_device(folder: Path) -> None:
    """The jitted core alone: one object at 480p, with the frames already on the device."""
    mask = clip.sectors(clip.write_clip(video := folder / "clip.mp4", LONG.value // 2, 480), 1)
    frames = jax.device_put(np.stack(list(read_frames(video))))

    @jax.jit
    def follow(model: Model, frames: jax.Array, mask: jax.Array) -> Output:
        state = init(model, frames[0], mask, objects=1)
        return jax.lax.scan(partial(step, model), state, frames[1:])[1]

    rivals = {x: partial(follow, load_model(x), frames, mask) for x in CHOSEN.value}
    for preset, seconds in race(rivals, rounds=1).items():
        print(f"{preset}: {len(frames) / seconds:.1f} frames a second")


def _cases(folder: Path) -> Iterator[tuple[str, Path, np.ndarray, float]]:
    """Each input's name, video and prompt, and the peer's time."""
    for height in (240, 480, 1080):
        video = folder / f"{height}.mp4"
        mask = clip.write_clip(video, SHORT.value, height)
        for objects in (1, 30) if height == 480 else (1,):
            prompt, theirs = clip.sectors(mask, objects), dense_recipe(height, objects)
            yield f"{height}p, {objects} objects", video, prompt, theirs
        for count in (15, 2000) if height == 480 else ():
            prompt = np.random.default_rng(0).uniform(0, height - 1, (count, 2))
            yield f"{height}p, {count} points", video, prompt, dense_recipe(height, points=count)


def inputs(folder: Path) -> None:
    """Each preset on small and large inputs, through both interfaces."""
    trackers = {preset: Tracker(preset) for preset in CHOSEN.value}
    for name, video, prompt, theirs in _cases(folder):
        frames = list(read_frames(video))
        for preset, tracker in trackers.items():
            kind = "mask" if prompt.dtype == np.uint8 else "points"
            ticks = [time.perf_counter() for _ in tracker.track(frames[:8], **{kind: prompt})]
            report(f"Tracker, {preset}, {name}", np.diff(ticks[2:]).mean(), theirs, DENSE)
            ours = clip.track(video, prompt, f"--preset={preset}").seconds / len(frames)
            report(f"dmp track, {len(frames)} frames, {preset}, {name}", ours, theirs, DENSE)


def starts(folder: Path) -> None:
    """The time to a first result, without and with the compilation cache."""
    print(f"dmp --help: {clip.run('dmp_jax', '--help').seconds:.2f} s")
    mask = clip.write_clip(video := folder / "clip.mp4", 1, 480)
    for preset in CHOSEN.value:
        cache = {"JAX_COMPILATION_CACHE_DIR": str(folder / preset)}
        first, second = (clip.track(video, mask, f"--preset={preset}", **cache) for _ in range(2))
        print(f"{preset}: first start {first.seconds:.1f} s, second {second.seconds:.1f} s")


def evaluation(folder: Path) -> None:
    """Tracking and scoring, and scoring alone, on one sequence with two objects."""
    frames, truth = (folder / x / "480p/scene" for x in ("JPEGImages", "Annotations"))
    for path in (frames, truth, split := folder / "ImageSets/2017"):
        path.mkdir(parents=True)
    (split / "val.txt").write_text("scene\n")
    for t, (rgb, mask) in enumerate(demo.render(count := 60, 480, seed=7)):
        Image.fromarray(rgb).save(frames / f"{t:05d}.jpg")
        write_mask(truth / f"{t:05d}.png", mask)
    command = "evaluate", "davis", "--root", folder, "--preset=fast", "--out", folder / "out"
    ours = min(clip.run("dmp_jax", *command, "--overwrite").seconds for _ in range(2))
    report(f"dmp evaluate, fast, {count} frames", ours / count, dense_recipe(480, 2), DENSE)
    (sequence,), begin = davis.open_split(folder, "val"), time.process_time()
    scored = len(davis.score(sequence, folder / "out/masks/scene")) * len(sequence.scored)
    print(
        f"scoring: {1e3 * (time.process_time() - begin) / scored:.1f} ms of CPU an object and frame"
    )
