"""`dmp demo`."""

import re
from pathlib import Path

from absl import flags

from dmp_jax.cli import tracker_flags
from dmp_jax.common.commands import options
from dmp_jax.common.commands.dispatch import Command


def _define(values: flags.FlagValues) -> None:
    options.define_output(values, "demo")
    flags.DEFINE_integer(
        "frames", 48, "The length of the clip, in frames.", 3, 1000, flag_values=values
    )
    tracker_flags.define(values, "fast")


def _writes(name: str) -> bool:
    pattern = r"overlay\.mp4|objects\.csv|(masks|demo_clip(/frames|/masks)?)(/\d{5}\.(png|jpg))?"
    return bool(re.fullmatch(pattern, name))


def _unlisted(out: Path) -> list[Path]:
    from dmp_jax.export import earlier

    tracked = earlier.unlisted(out)
    clip = ("demo_clip/frames/{}.jpg", "demo_clip/masks/{}.png")
    return tracked + [out / name.format(path.stem) for path in tracked for name in clip]


def _run(values: flags.FlagValues) -> None:
    from PIL import Image

    from dmp_jax.common.staging import Destination
    from dmp_jax.data import demo
    from dmp_jax.evaluation import davis
    from dmp_jax.export import writer
    from dmp_jax.jobs.folder import source_of
    from dmp_jax.jobs.pipeline import track_video
    from dmp_jax.media.indexed import write_mask

    out = Path(values.out)
    names = ("demo_clip", *writer.NAMES)
    destination = Destination(out, names, values.overwrite, _unlisted, writes=_writes)
    destination.check()
    tracker = tracker_flags.make_tracker(values)
    source: dict[str, str] = {}  # Known once the clip is rendered; `dmp export` needs it.
    with destination.staged({"source": source, **tracker_flags.record(values, tracker)}) as folder:
        tracker_flags.announce(values)
        frames, truth = folder / "demo_clip/frames", folder / "demo_clip/masks"
        frames.mkdir(parents=True)
        truth.mkdir()
        for number, (rgb, mask) in enumerate(demo.render(values.frames)):
            Image.fromarray(rgb).save(frames / f"{number:05d}.jpg", quality=95)
            write_mask(truth / f"{number:05d}.png", mask)
        clip = davis.open_sequence("demo", frames, truth)
        source |= source_of(clip.video) | {"path": str((out / "demo_clip/frames").resolve())}
        track_video(tracker, clip.video, clip.prompts(), folder)
        score = davis.overall(davis.score(clip, folder / "masks"))["J&F-Mean"]
    print(f"J&F {100 * score:.1f} against the true masks. Watch {out / 'overlay.mp4'}")


COMMAND = Command(
    "Render a short clip, track it and score the result.", "demo [--out DIR]", _define, _run
)
