"""Peak memory of `dmp track` at 200 frames and at 2,000. Other flags after `--` go to it."""

import tempfile
from pathlib import Path

import clip
from absl import app, flags

HEIGHT = flags.DEFINE_integer("height", 240, "The height of the clip, and of its tracking.")


def main(arguments: list[str]) -> None:
    """Prints both peaks and their ratio."""
    settings = ["--preset=fast", f"--short_side={HEIGHT.value}", *arguments[1:]]
    with tempfile.TemporaryDirectory() as scratch:
        mask = clip.write_clip(video := Path(scratch, "clip.mp4"), 2000, HEIGHT.value)
        # The first run compiles, which would set the peak of the short one.
        _, short, long = (
            clip.track(video, mask, *settings, f"--end={n}").mebibytes for n in (1, 200, 2000)
        )
    print(f"200 frames: {short:.0f} MiB; 2,000 frames: {long:.0f} MiB; {long / short:.3f}x")


if __name__ == "__main__":
    app.run(main)
