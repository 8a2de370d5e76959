"""Times each export against tracking, and a batch of short clips against one long clip.

    python benchmarks/jobs.py [--parts exports,batch] [--frames 100]

Every command runs in a process of its own, so start-up counts on both sides.
"""

import os
import shutil
import tempfile
from pathlib import Path

import av
import clip
import numpy as np
from absl import app, flags

from dmp_jax.export.formats import FORMATS

FRAMES = flags.DEFINE_integer("frames", 100, "The length of the clip at 1080p.")
CLIP_FRAMES = flags.DEFINE_integer("clip_frames", 12, "The length of each of the 20 short clips.")
PARTS = flags.DEFINE_list("parts", ["exports", "batch"], "What to time.")
FAST = "--preset=fast"


def _add_sound(silent: Path, path: Path) -> None:
    with av.open(silent) as source, av.open(path, "w") as out:
        video = out.add_stream_from_template(source.streams.video[0])
        track = out.add_stream("aac", 48000, layout="stereo")
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = video
            out.mux(packet)
        noise = np.random.default_rng(0).normal(0, 0.1, (2, 48 * source.duration // 1000))
        sound = av.AudioFrame.from_ndarray(noise.astype(np.float32), "fltp", "stereo")
        sound.rate, sound.pts = 48000, 0
        out.mux([*track.encode(sound), *track.encode()])


def exports(folder: Path) -> None:
    """One object is the least that can be tracked, and so the hardest case for the ratio."""
    mask = clip.write_clip(folder / "silent.mp4", FRAMES.value, 1080) == 1
    _add_sound(folder / "silent.mp4", video := folder / "clip.mp4")
    points = np.argwhere(mask)[:: mask.sum() // 4, ::-1].astype(float)
    for needs, prompt in (("objects", mask.view(np.uint8)), ("points", points)):
        clip.track(video, prompt, FAST, "--end=3")  # Compiles.
        tracking = clip.track(video, prompt, FAST)
        print(f"Tracking {needs}: {tracking.seconds:.1f} s", flush=True)
        for kind in (kind for kind in FORMATS.values() if kind.needs[0] == needs):
            for suffix in kind.suffixes[: 1 if kind.name == "trails" else None]:
                out = folder / f"{kind.name}{suffix}"
                cost = clip.run(
                    "dmp_jax", "export", folder / "out", "--to", kind.name, "--out", out
                )
                share = cost.seconds / tracking.seconds
                print(f"  {out.name}: {cost.seconds:.1f} s, {share:.2f}x")


def batch(folder: Path) -> None:
    """The long clip plays the short one forwards and backwards, so both show the same pictures."""
    short = CLIP_FRAMES.value
    mask = (clip.write_clip(folder / "short.mp4", short, 480) == 1).view(np.uint8)
    clip.write_clip(folder / "long.mp4", 20 * short, 480, period=short)
    clip.track(folder / "short.mp4", mask, FAST)  # Compiles, and writes mask.png.
    rows = "".join(f"short.mp4,mask.png,{k}\n" for k in range(20))
    (folder / "jobs.csv").write_text(f"video,mask,out\n{rows}")
    words = "batch", folder / "jobs.csv", FAST, "--out", folder / "all"
    clip.run("dmp_jax", *words, "--shard=1/20")
    shutil.rmtree(folder / "all")
    many, one = (
        clip.run("dmp_jax", *words).seconds,
        clip.track(folder / "long.mp4", mask, FAST).seconds,
    )
    print(
        f"20 clips of {short} frames: {many:.1f} s; one of them all: {one:.1f} s; {many / one:.2f}x"
    )


def main(_: list[str]) -> None:
    """Prints the figures."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{scratch}/xla")
        for part in (part for part in (exports, batch) if part.__name__ in PARTS.value):
            Path(scratch, part.__name__).mkdir()
            part(Path(scratch, part.__name__))


if __name__ == "__main__":
    app.run(main)
